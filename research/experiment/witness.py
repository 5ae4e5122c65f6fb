"""What the harness measured itself, as a witness against what a command printed."""

import re
from collections.abc import Mapping
from statistics import median
from typing import Any

from research._util.text import brief
from research.experiment.same_output import Runs
from research.experiment.samples import higher_is_better
from research.metrics import units
from research.spec.hypothesis import HARNESS_METRICS, Shared
from research.stats.metric_kinds import is_speed

_LEAST_SHARE, _MOST_SHARE = 0.25, 1.05
"""A printed time is taken for a part of the run if it is this much of it. Less may be the time of one repeat."""
_LEAST_SAVING, _LEAST_SAVING_OF_ONE_RUN = 0.1, 0.3
_UNSEEN = 0.8
_IMPLAUSIBLE = 1000
_DURATION = re.compile(r"time|elapsed|duration|seconds|latency", re.IGNORECASE)


def _seconds(run: Mapping[str, Any], name: str) -> float | None:
    """Return a printed number as seconds, if its name or unit says how. A rate gives the time of one operation."""
    numbers: dict[str, float] = dict(run["metrics"])
    *before, last = re.split(r"[_ /-]|(?<=[a-z])(?=[A-Z])", name.replace("/", "_per_"))
    unit = units.unit_of(name, numbers) or last.lower()
    if (value := numbers.get(name)) is None or value <= 0 or name.endswith("]"):
        return None
    if unit not in units.SECONDS:
        return value if _DURATION.search(name) else None
    size = float(units.SECONDS[unit])
    return size / value if before[-1:] in (["per"], ["Per"]) else size * value


def unseen_saving(design: Shared, treatment: Runs, baseline: Runs) -> str | None:
    """Return a sentence if the command claims to save much of its time, and the whole run takes no less."""
    if design.metrics[0].name in HARNESS_METRICS:
        return None
    for scenario in design.scenarios:
        ours, theirs = (
            [r for r in arm if r["scenario"] == scenario.id and r["wall_s"]] for arm in (treatment, baseline)
        )
        for name in dict(theirs[0]["metrics"]) if ours and theirs else ():
            new, old = ([(s, r["wall_s"]) for r in arm if (s := _seconds(r, name))] for arm in (ours, theirs))
            if len(new) < len(ours) or len(old) < len(theirs):
                continue
            claimed, wall = median(s for s, _ in old), median(whole for _, whole in old)
            saved = claimed - median(s for s, _ in new)
            moved = median(whole - s for s, whole in new) - median(whole - s for s, whole in old)
            least = _LEAST_SAVING if ours[1:] else _LEAST_SAVING_OF_ONE_RUN
            if (
                _LEAST_SHARE <= claimed / wall <= _MOST_SHARE
                and saved > least * wall
                and moved > _UNSEEN * saved
            ):
                now = median(whole for _, whole in new)
                return (
                    f"By its {brief(name, 60)} it saves {saved:.2g} s, but the whole run takes {now:.2g} s "
                    f"against {wall:.2g} s."
                )
    return None


def vanished_work(design: Shared, treatment: Runs, baseline: Runs) -> str | None:
    """Return a sentence if a printed speed grows so much that the timed part is probably empty."""
    metric = design.metrics[0]
    for scenario in design.scenarios:
        is_higher = higher_is_better(scenario, metric)
        ours, theirs = (
            [dict(run["metrics"]) for run in arm if run["scenario"] == scenario.id]
            for arm in (treatment, baseline)
        )
        if ours and theirs and is_speed(metric.name, higher_is_better=is_higher):
            unit = units.unit_of(metric.name, theirs[0])
            new, old = (
                median(
                    units.convert(each.get(metric.name, 0), units.unit_of(metric.name, each), unit) or 0
                    for each in arm
                )
                for arm in (ours, theirs)
            )
            more, less = (new, old) if is_higher else (old, new)
            if more > _IMPLAUSIBLE * less > 0:
                return f"It is over {_IMPLAUSIBLE:,}x as fast, so the timed part may do no work."
    return None


def work_left_running(treatment: Runs, baseline: Runs) -> str | None:
    ours, theirs = (
        [run["left_running"] or 0 for run in arm if run["stage"] != "check"] for arm in (treatment, baseline)
    )
    if ours and theirs and min(ours) > max(theirs):
        return "It leaves processes running, so part of its work is not timed."
    return None
