"""From an evaluation's metrics to the one number that steers a search."""

import math
from collections.abc import Mapping, Sequence

from research import stats
from research.climb.evaluator import Rows, by_scenario
from research.experiment.samples import SampleLayout, Unusable
from research.spec.hypothesis import Shared
from research.stats.metric_kinds import full_marks
from research.stats.series import mean, primaries, score_in, shared_cases

_LEAST_RATIO = 1e-3


class Objective:
    """Scores evaluations. The first that works fixes the benchmarks, the cases and the guardrails' reference."""

    def __init__(self, design: Shared, *, has_holdout: bool) -> None:
        self._design, self.has_holdout = design, has_holdout
        # Without held-out data, the search must not see the cases that will confirm it.
        self._stage: stats.Stage | None = None if has_holdout else "screen"
        self._layout: SampleLayout | None = None
        self._first: list[stats.Sample] = []
        self._first_id = ""

    def unseen(self, sample: stats.Sample) -> stats.Sample:
        """Return the sample without the cases that steered the search."""
        return tuple(
            {case: value[case] for case in shared_cases([value], "confirm")}
            if self._stage and isinstance(value, Mapping)
            else value
            for value in sample
        )

    def score(self, node_id: str, rows: Rows) -> float:
        """Return an evaluation's score, or raise `Unusable` if it failed or broke a guardrail."""
        layout = self._layout or SampleLayout.of(self._design, [by_scenario(rows)])
        sample = layout.sample(by_scenario(rows), self._first[0] if self._first else None)
        assert sample is not None
        self._layout, self._first_id = layout, self._first_id or node_id
        if node_id == self._first_id:
            self._first.append(sample)
        values = [score_in(value, self._stage) for value in sample]
        starts = [[score_in(first[i], self._stage) for first in self._first] for i in range(len(values))]
        for measure, value, start in zip(layout.measures, values, starts, strict=True):
            # Only a clear breach counts here. The confirmation tests it properly.
            slack = 3 * (max(start) - min(start))
            allowed = measure.guardrail.absolute(mean(start)) + slack if measure.guardrail else math.inf
            if measure.sign * (mean(start) - value) > allowed:
                change = f"{value:.4g}, from {mean(start):.4g}"
                raise Unusable(f"broke the guardrail on {measure.metric}: {change}")
        return combined([(layout.measures[i], values[i], starts[i][0]) for i in primaries(layout.measures)])


def combined(scenarios: Sequence[tuple[stats.Measure, float, float]]) -> float:
    """Return one score from each scenario's measure, value and start. Several count alike, and the start scores 1.

    The starts alone choose the scale, so that all the nodes of a search are on the same one.
    """
    if len(scenarios) == 1:
        return scenarios[0][1]
    sign = scenarios[0][0].sign
    marks = {full_marks(measure.metric, [start]) for measure, _, start in scenarios}
    if marks in ({1}, {100}):
        full = marks.pop() or 1
        return 1 + sign * mean([m.sign * (value - start) for m, value, start in scenarios]) / full
    if all(start > 0 for _, _, start in scenarios):
        return math.exp(sign * mean([m.sign * _log(value / start) for m, value, start in scenarios]))
    return 1 + sign * mean([m.sign * (value - start) / (abs(start) or 1) for m, value, start in scenarios])


def _log(ratio: float) -> float:
    """Return a logarithm that goes on falling through zero, so that one scenario at zero does not hide the others."""
    if ratio >= _LEAST_RATIO:
        return math.log(ratio)
    return math.log(_LEAST_RATIO / (2 - ratio / _LEAST_RATIO))
