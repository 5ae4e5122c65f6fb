"""Converts stored effects to `Change` objects, which put them into words."""

import math
from collections.abc import Sequence
from statistics import fmean

from research.stats.change import Change
from research.stats.metric_kinds import is_speed
from research.stats.model import ScaleName
from research.store.models import Estimate, MetricEffect, Verdict


def deciding(verdict: Verdict) -> list[MetricEffect]:
    return [effect for effect in verdict.metrics if effect.role == "primary"]


def _sign(effect: MetricEffect) -> int:
    return 1 if effect.direction == "higher-is-better" else -1


def _log(ratio: float) -> float:
    return math.log(ratio) if ratio > 0 else -math.inf


def _ends(lower: float | None, upper: float | None) -> tuple[float, float]:
    return -math.inf if lower is None else lower, math.inf if upper is None else upper


def _change(scale: ScaleName, values: Sequence[float], factor: float, of: Sequence[MetricEffect]) -> Change:
    """Build a change from an estimate and its two bounds. `factor` turns these values into gains."""
    value, *ends = (factor * value + 0.0 for value in values)
    speed = all(is_speed(effect.metric, higher_is_better=_sign(effect) > 0) for effect in of)
    return Change(scale, value, min(ends), max(ends), _sign(of[0]), speed)


def _is_positive(estimate: Estimate) -> bool:
    return min(estimate.mean_baseline or 0, estimate.mean_treatment or 0) > 0


def _of_ratio(estimate: Estimate, effects: Sequence[MetricEffect]) -> Change:
    ratios = (estimate.ratio or 1.0, *_ends(estimate.ratio_lower, estimate.ratio_upper))
    return _change("ratio", list(map(_log, ratios)), _sign(effects[0]), effects)


def _of_one(estimate: Estimate, effect: MetricEffect) -> Change | None:
    if estimate.mean_diff is None:
        return None
    if estimate.scale == "ratio":
        return _of_ratio(estimate, [effect])
    differences = (estimate.mean_diff, *_ends(estimate.ci_lower, estimate.ci_upper))
    size, sign = abs(estimate.mean_baseline or 0), _sign(effect)
    if estimate.scale is None and _is_positive(estimate) and estimate.mean_diff > -size:
        # Formats 1 and 2 hold only the difference, whose interval may reach below zero.
        return _change("ratio", [_log(1 + value / size) for value in differences], sign, [effect])
    if estimate.scale in (None, "share") and size:
        return _change("share", differences, sign / size, [effect])
    scale = estimate.scale if estimate.scale in ("rate", "percent") else "difference"
    return _change(scale, differences, sign, [effect])


def of_effect(effect: MetricEffect) -> Change | None:
    return _of_one(effect, effect)


def of_verdict(verdict: Verdict) -> Change | None:
    """Return the change that decided, if its numbers can be trusted."""
    effects = deciding(verdict)
    if verdict.gain is None or verdict.mean_diff is None or not effects:
        return None
    differences = (verdict.mean_diff, *_ends(verdict.ci_lower, verdict.ci_upper))
    if len(effects) == 1:
        if verdict.scale is None and not math.isclose(unit(verdict), abs(verdict.mean_baseline or 0)):
            return _change("difference", differences, _sign(effects[0]), effects)
        return _of_one(verdict, effects[0])
    if verdict.scale == "ratio":
        return _of_ratio(verdict, effects)
    if verdict.scale is None and all(map(_is_positive, effects)):
        # Formats 1 and 2 averaged differences. Their means give the geometric mean, but not its interval.
        gain = fmean(_sign(e) * _log((e.mean_treatment or 0) / (e.mean_baseline or 1)) for e in effects)
        return _change("ratio", (gain, -math.inf, math.inf), 1, effects)
    return _change(verdict.scale or "share", differences, 1, effects)


def unit(verdict: Verdict) -> float:
    """Return the quantity that the verdict's `gain` is a fraction of."""
    if verdict.gain and verdict.mean_diff:
        return abs(verdict.mean_diff / verdict.gain)
    return abs(verdict.mean_baseline or 0) or 1.0


def is_shown_worse(verdict: Verdict) -> bool:
    """True if the deciding metric is shown worse. Any other loser broke a guardrail."""
    lower, upper = _ends(verdict.ci_lower, verdict.ci_upper)
    return (verdict.gain or 0) < 0 and not lower <= 0 <= upper


def interval(verdict: Verdict) -> str:
    change = of_verdict(verdict)
    if change and verdict.scale is None and change.scale == "ratio" and deciding(verdict)[1:]:
        return "not stored"
    return change.interval if change else ""


def words(verdict: Verdict) -> str:
    """Describe the verdict's change for a table cell. A tilde marks a screening estimate."""
    change = of_verdict(verdict)
    if change is None:
        return ""
    return f"~{change.words}" if verdict.estimate == "screening" else change.words
