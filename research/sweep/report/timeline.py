"""The timeline of runs: a small plot for each hypothesis and scenario, with the baseline's runs behind it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

from markupsafe import Markup

from research.metrics import units
from research.report import gains
from research.report.plots import Axis, Plot, Point, Tick
from research.report.words import duration, tick_labels
from research.sweep.report.record import ReportEntry, StoredRun, SweepRecord

MOST_PANELS = 12
MOST_SCENARIOS = 3
MOST_DOTS = 300


@dataclass(frozen=True)
class Panel:
    entry: ReportEntry | None
    """The hypothesis, or `None` for a baseline that ran alone."""
    subject: str
    svg: Markup
    ticks: Sequence[Tick]
    span: str
    n_sweeps: int
    thinned: bool
    n_scenarios: int


@dataclass(frozen=True)
class Timeline:
    panels: Sequence[Panel]
    left_out: int
    """The number of hypotheses that ran and have no panel."""


def draw(record: SweepRecord) -> Timeline:
    ran = [entry for entry in record.entries if any(run.row["status"] == "ok" for run in entry.runs)]
    # The first few of each verdict take turns, so that many winners do not hide every loser.
    kinds = (kind for _, kind in groupby(ran, lambda entry: entry.outcome))
    turns = {
        entry: n // (3 if entry.outcome == "winner" else 1) for kind in kinds for n, entry in enumerate(kind)
    }
    every = (
        panel
        for entry in sorted(ran, key=turns.__getitem__)
        for panel in _panels(entry, entry.runs, entry.baseline)
    )
    if not record.entries:
        groups = record.arms(record.manifest.run_id).values()
        every = (panel for baseline in groups for panel in _panels(None, [], baseline))
    panels = list(islice(every, MOST_PANELS))
    rank = {entry: n for n, entry in enumerate(ran)}
    panels.sort(key=lambda panel: rank[panel.entry] if panel.entry else 0)
    return Timeline(panels, len(set(ran) - {panel.entry for panel in panels}))


def _measures(entry: ReportEntry | None, runs: Sequence[StoredRun]) -> list[tuple[str, str, str]]:
    """Return each scenario, metric and direction to plot: the verdict's, or else those that the runs hold."""
    if entry and entry.verdict and (effects := gains.deciding(entry.verdict)):
        return [(e.scenario, e.metric, e.direction.replace("-", " ")) for e in effects]
    found = {}
    for row in (run.row for run in runs if run.row["status"] == "ok"):
        places = {f"{row['scenario']}/{name}": values for name, values in row["benchmarks"]}
        for scenario, values in (places or {row["scenario"]: row["metrics"] + row["cases"]}).items():
            printed = next((name for name, _ in values), "wall_s")
            found[scenario] = entry.asked.metrics[0] if entry and entry.asked else printed
    return [(scenario, metric, "") for scenario, metric in found.items()]


def _clock(runs: Sequence[StoredRun]) -> tuple[Callable[[StoredRun], float], list[float]]:
    """Return a clock that leaves out the pauses between sweeps, and its time at the end of each sweep."""
    offsets, ends = {}, [0.0]
    for sweep in sorted({run.sweep for run in runs}):
        times = [run.started_at.timestamp() for run in runs if run.sweep == sweep]
        offsets[sweep] = min(times) - ends[-1]
        ends.append(max(times) - offsets[sweep])
    return lambda run: run.started_at.timestamp() - offsets[run.sweep], ends[1:]


def _panels(
    entry: ReportEntry | None, runs: Sequence[StoredRun], baseline: Sequence[StoredRun]
) -> Iterator[Panel]:
    time_of, ends = _clock([*baseline, *runs])
    measures = _measures(entry, runs or baseline)
    for scenario, metric, direction in measures[:MOST_SCENARIOS]:
        printed = [run.unit(scenario, metric) for run in baseline or runs if run.row["status"] == "ok"]
        unit = units.smallest(printed or [""])
        ours, theirs = (
            [(run, (time_of(run), v)) for run in arm if (v := run.value(scenario, metric, unit)) is not None]
            for arm in (runs, baseline)
        )
        if not (ours if entry else theirs):
            continue
        y = Axis.around(value for _, (_, value) in ours + theirs)
        plot, values = Plot(Axis.around([0, ends[-1]], 0.03), y), y.round_values(4)
        plot.rules("grid", "y", values)
        plot.rules("zero rough", "x", ends[:-1])
        for _, (time, value) in _thinned(theirs):
            plot.dot("small baseline", (time, y.clipped(value)))
        for run, (time, value) in _thinned(ours):
            plot.dot(f"arm {entry and entry.outcome}", (time, y.clipped(value)), hollow=run.stage == "screen")
        subject = metric if len(measures) == 1 else f"{metric} in {scenario}"
        yield Panel(
            entry=entry,
            subject=", ".join(filter(None, [subject, direction])),
            svg=plot.svg("The value of each run, in order of time"),
            ticks=[Tick(y.place(v), label) for v, label in zip(values, tick_labels(values), strict=True)],
            span=duration(ends[-1]),
            n_sweeps=len(ends),
            thinned=max(len(ours), len(theirs)) > MOST_DOTS,
            n_scenarios=len(measures),
        )


def _thinned(dots: Sequence[tuple[StoredRun, Point]]) -> Sequence[tuple[StoredRun, Point]]:
    """Thin the dots evenly, but keep the extremes, since a spike is what a reader looks for."""
    if len(dots) <= MOST_DOTS:
        return dots
    extremes = [pick(dots, key=lambda dot: dot[1][1]) for pick in (min, max)]
    return [*dots[:: math.ceil(len(dots) / MOST_DOTS)], *extremes]
