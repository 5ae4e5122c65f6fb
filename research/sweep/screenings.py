"""The ranking that `screen` gives."""

import math
from collections.abc import Sequence

from research.report import gains
from research.store.models import Screening, Verdict
from research.sweep.judge import Judgement


def _descending(value: float | None) -> float:
    return math.inf if value is None else -value


def screenings(judgement: Judgement) -> Sequence[Screening]:
    """Order the hypotheses by estimated gain, which screening uses only to choose what to confirm."""
    return [
        Screening(
            hypothesis_id=verdict.hypothesis_id,
            mean_delta=_improvement(verdict),
            change=gains.words(verdict),
            n_scenarios=len({effect.scenario for effect in verdict.metrics}),
            n_errors=verdict.n_errors,
            n_reps=verdict.n_reps,
            promising=verdict.verdict == "winner" or verdict.hypothesis_id in judgement.promising,
            verdict=verdict.verdict,
            reason=verdict.reason,
        )
        for verdict in sorted(judgement.verdicts, key=lambda verdict: _descending(verdict.gain))
    ]


def _improvement(verdict: Verdict) -> float | None:
    if verdict.gain is None or verdict.mean_diff is None:
        return None
    return math.copysign(verdict.mean_diff, verdict.gain)
