"""Drives the decision procedure with a function in place of sandboxes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from research.stats.model import Candidate, Measure, Observation, Round, Sample, Settings, Threshold, Value
from research.stats.outcomes import outcomes
from research.stats.schedule import next_rounds
from research.stats.summary import summarise_overall

Draw: TypeAlias = Callable[[int | None, int], Value]


@dataclass(frozen=True, slots=True)
class Simulation:
    verdicts: list[str]
    intervals: list[tuple[float, float]]
    """The interval of each candidate's gain, in the values' unit. It is infinite for one that never ran."""
    ratios: list[tuple[float, float] | None]
    """The interval of its mean over the baseline's, for each candidate that was judged as a ratio."""
    runs: int
    reps: list[int]
    """Each candidate's runs, in screening and confirmation."""
    watch_runs: int = 0
    """The runs of both arms that watched the winners, which `runs` leaves out."""


def drive(
    candidates: Sequence[Candidate],
    settings: Settings,
    run: Callable[[str | None, Round], Sample],
    *,
    seed: int = 0,
    first_index: int = 0,
    max_runs: int | None = None,
) -> tuple[list[Candidate], int]:
    """Run rounds as a flow does until none is left. Return the candidates and the number of runs spent."""
    state = {candidate.id: candidate for candidate in candidates}
    index, runs = first_index, 0
    while rounds := next_rounds(
        list(state.values()),
        settings,
        seed=seed,
        first_index=index,
        runs_left=None if max_runs is None else max_runs - runs,
    ):
        index += len(rounds)
        for planned in rounds:
            samples = [(arm, run(arm, planned)) for arm in planned.arms]
            baseline = tuple(sample for arm, sample in samples if arm is None)
            for arm, sample in samples:
                if arm is not None:
                    level, old = planned.levels.get(arm), state[arm]
                    seen = Observation(planned.index, planned.stage, sample, baseline, level, planned.layout)
                    if planned.stage in ("screen", "confirm"):
                        state[arm] = replace(old, observations=(*old.observations, seen))
                    else:
                        state[arm] = replace(old, follow_ups=(*old.follow_ups, seen))
            runs += len(samples) * max(state[arm].cost for arm in planned.arms if arm is not None)
    return list(state.values()), runs


def simulate(
    draw: Draw,
    n_candidates: int,
    seed: int = 0,
    *,
    max_runs: int | None = None,
    attempt: int = 1,
    min_effect: float | Threshold | None = None,
    higher_is_better: bool = True,
    **settings: Any,
) -> Simulation:
    """Run a sweep in which `draw(candidate, round)` gives each run's value, in run order.

    `None` is the baseline. A value may also be a score per case. `settings` are
    those of `Settings`, and a plain `min_effect` is in the unit of the values.
    """
    if n_candidates < 0:
        raise ValueError(f"n_candidates must not be negative, not {n_candidates!r}")
    chosen = Settings(**settings)
    wanted = min_effect if isinstance(min_effect, Threshold | None) else Threshold(min_effect)
    measures = (Measure("simulated", "value", higher_is_better, min_effect=wanted),)

    watch_runs = 0

    def run(arm: str | None, planned: Round) -> Sample:
        nonlocal watch_runs
        watch_runs += planned.stage == "watch"
        value = draw(None if arm is None else int(arm), planned.index)
        if isinstance(value, Mapping):
            return (value,)
        if not math.isfinite(value):
            raise ValueError(f"draw must return finite numbers, not {value!r}")
        return (float(value),)

    queue = [Candidate(str(number), "simulated", measures, attempt=attempt) for number in range(n_candidates)]
    candidates, runs = drive(queue, chosen, run, seed=seed, max_runs=max_runs)
    results = outcomes(candidates, chosen)
    summaries = [
        result.overall and summarise_overall(candidate, result.overall, result.stage, chosen)
        for candidate, result in zip(candidates, results, strict=True)
    ]
    return Simulation(
        verdicts=[result.outcome for result in results],
        intervals=[
            (s.difference.lower, s.difference.upper) if s else (-math.inf, math.inf) for s in summaries
        ],
        ratios=[s.ratios[1:] if s and s.ratios else None for s in summaries],
        runs=runs - watch_runs,
        watch_runs=watch_runs,
        reps=[len(candidate.observations) for candidate in candidates],
    )
