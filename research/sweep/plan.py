"""The logic of `research plan`, which measures each baseline against itself and forecasts from its noise."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median_high

from research import stats
from research._util.text import count
from research.experiment.evidence import OVERHEAD_S
from research.experiment.samples import SampleLayout, Unusable
from research.report.words import duration
from research.stats.metric_kinds import full_marks
from research.store.models import Plan
from research.sweep.attempts import QuestionAttempt
from research.sweep.evidence import StoredRound, baselines, stored_rounds
from research.sweep.options import FEWEST_ROUNDS
from research.sweep.schedule import PILOT, PlannedRound
from research.sweep.session import Sweep


def rounds(sweep: Sweep, n: int) -> list[PlannedRound]:
    """Plan `n` rounds for each baseline. Each has two runs with one seed, as a baseline and a treatment would."""
    rng = random.Random(sweep.seed)
    groups = list(dict.fromkeys(attempt.question.group for attempt in sweep.attempts))
    return [
        PlannedRound(index=index, group=group, stage=PILOT, seed=rng.getrandbits(31), arms=(None, None))
        for index, group in enumerate(groups * n)
    ]


def plans(sweep: Sweep, slots: int) -> list[Plan]:
    """Return a plan for each baseline, deciding metric and scenario."""
    alike: dict[object, list[QuestionAttempt]] = defaultdict(list)
    for attempt in sweep.attempts:
        alike[attempt.question.group, attempt.question.hypothesis.metrics[0]].append(attempt)
    stored = stored_rounds(sweep)
    return [plan for attempts in alike.values() for plan in _plans(sweep, slots, attempts, stored)]


def _plans(
    sweep: Sweep, slots: int, attempts: Sequence[QuestionAttempt], stored: Sequence[StoredRound]
) -> Iterator[Plan]:
    hypothesis = attempts[0].question.hypothesis
    stored = [found for found in stored if attempts[0].question.id in found.members]
    layout = SampleLayout.of(hypothesis, baselines(stored))
    names = tuple(attempt.question.id for attempt in attempts)
    rows = [row for rep in baselines(stored) for row in rep.values()]
    problem = None
    try:
        pairs = [[layout.sample(rep) for rep in baselines([found])] for found in stored]
    except Unusable as error:
        pairs, problem = [], str(error) if error.in_transport else f"The baseline {error}"
    whole = [(pair[0], pair[1]) for pair in pairs if len(pair) == 2 and pair[0] and pair[1]]
    if len(whole) < FEWEST_ROUNDS:
        problem = problem or f"--max-time or the budget ended before {FEWEST_ROUNDS} rounds. Raise it."
    for i, measure in enumerate(layout.measures):
        if not measure.primary:
            continue
        plan = Plan(
            hypotheses=names,
            scenario=measure.scenario,
            metric=measure.metric,
            problem=problem,
            n_runs=len(rows),
            summary=problem or "",
        )
        if problem:
            yield plan
            return
        values = [(_number(first[i]), _number(second[i])) for first, second in whole]
        noise = stats.assess_noise(values)
        forecast = stats.forecast(
            noise,
            len(attempts),
            sweep.settings(any_screened=False),
            min_effect=measure.min_effect,
            attempt=median_high(attempt.number for attempt in attempts),
        )
        per_rep = len(hypothesis.scenarios)
        low, typical, high = (
            reps * per_rep for reps in (forecast.reps_low, forecast.reps_typical, forecast.reps_high)
        )
        each = fmean(row["elapsed_s"] for row in rows) / slots + OVERHEAD_S
        plan = plan.model_copy(
            update={
                "mean": noise.mean,
                "noise": noise.paired_sd,
                "pairing_helps": noise.pairing_helps,
                "drift": noise.drift if noise.drifts else None,
                "n_spikes": len(noise.spikes),
                "smallest_effect": forecast.detectable,
                "smallest_min_effect": forecast.detectable_at_limit,
                "runs": (low, typical, high),
                "seconds": (low * each, typical * each, high * each),
            }
        )
        summary = _summary(plan, measure, [x for pair in values for x in pair])
        yield plan.model_copy(update={"summary": summary})


def _number(value: stats.Value) -> float:
    return fmean(value.values()) if isinstance(value, Mapping) else value


def _summary(plan: Plan, measure: stats.Measure, values: Sequence[float]) -> str:
    marks, level = full_marks(measure.metric, values), abs(plan.mean or 0)
    room = math.inf  # The greatest gain that is possible.
    if min(values) >= 0 and (marks or not measure.higher_is_better):
        room = marks - level if marks and measure.higher_is_better else level

    def size(value: float) -> str:
        if marks:
            return f"{100 * abs(value) / marks:.1f} points"
        is_share = level and (min(values) >= 0 or max(values) <= 0)
        return f"{abs(value) / level:.1%}" if is_share else f"{abs(value):.3g}"

    assert plan.runs
    assert plan.seconds
    spread = f"differ by about {size(plan.noise)}" if plan.noise else "repeat exactly"
    sentences = [f"Runs with one seed {spread}."]
    if plan.pairing_helps:
        sentences.append("The seed or the moment explains more, and pairing removes that.")
    if plan.drift is None:
        sentences.append("No drift was seen.")
    else:
        way = "up" if plan.drift > 0 else "down"
        sentences.append(f"It drifted {way} by {size(plan.drift)}, which the rounds cancel.")
    if plan.n_spikes:
        sentences.append(
            f"{count(plan.n_spikes, 'run')} lay far out; a quieter machine would need fewer runs."
        )
    if plan.smallest_effect is None:
        sentences.append("With under five rounds, nothing can win.")
    elif plan.smallest_effect > room:
        sentences.append("At this noise, even the greatest possible gain may be missed.")
    elif plan.smallest_effect:
        sentences.append(f"A gain of {size(plan.smallest_effect)} is found nine times in ten.")
    lowered = plan.smallest_min_effect
    if plan.smallest_effect and lowered and lowered < min(room, 0.9 * plan.smallest_effect):
        sentences.append(f"`minEffect` can lower that to about {size(lowered)}.")
    low, typical, high = plan.runs
    sentences.append(
        f"Measuring {count(len(plan.hypotheses), 'hypothesis', 'hypotheses')} will take about {typical:,} runs "
        f"({low:,} to {high:,}), or {duration(plan.seconds[1])}."
    )
    return " ".join(sentences)
