"""A verdict's sentence, its table and its plot say the same."""

import json
import random

import pytest

from research import stats
from research.experiment.assessment import Assessment
from research.report import gains
from research.stats.simulation import drive
from research.store.models import Verdict
from research.sweep.report import forest
from research.sweep.report.record import ReportEntry

KINDS = (
    lambda rng, gain: rng.lognormvariate(gain, 0.3),
    lambda rng, gain: rng.lognormvariate(20 * gain, 15),
    lambda rng, gain: rng.gauss(gain, 1),
    lambda rng, gain: rng.gauss(gain - 50, 1),
    lambda rng, gain: float(rng.random() < 0.5 + gain / 3),
    lambda rng, gain: float(rng.choice([0, 0, 1, 7]) * (gain >= 0)),
    lambda rng, gain: {str(case): rng.lognormvariate(gain + case, 0.1) for case in range(7)},
    lambda rng, gain: 3.0 + 3 * gain,
    lambda rng, gain: 0.0,
)


@pytest.mark.parametrize("seed", range(6))
def test_any_values_give_one_account(seed):
    rng, settings = random.Random(seed), stats.Settings(max_reps=9, watch_runs=9)
    for _ in range(12):
        kinds = rng.choices(KINDS, k=rng.choice([1, 1, 2]))
        name = rng.choice(["ms", "accuracy", "x"])
        measures = tuple(stats.Measure(str(n), name, rng.random() < 0.5) for n in range(len(kinds)))
        effects = {str(n): rng.choice([0, 0, 1, -1]) for n in range(rng.choice([1, 6]))}

        def run(arm, _, kinds=kinds, effects=effects):
            return tuple(kind(rng, effects.get(arm, 0)) for kind in kinds)

        candidates, _ = drive([stats.Candidate(name, "g", measures) for name in effects], settings, run)
        for found in stats.conclude(candidates, settings, seed=0).values():
            verdict = Verdict.model_construct(**Assessment.of(found).verdict_fields(""))
            change = gains.of_verdict(verdict)
            json.dumps([dict(effect) for effect in verdict.metrics], allow_nan=False)
            assert str(change) in found.reason
            assert change.low <= change.value <= change.high
            assert change.low > 0 or found.outcome != "winner"
            assert (change.high < 0) == gains.is_shown_worse(verdict) == (found.outcome == "loser")
            assert "nan" not in forest.draw([ReportEntry("h", "h", verdict, None, [], [], False)])[0].svg
