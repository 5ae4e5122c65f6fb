"""Computes an agent's pass rates by query, task and dataset, and their stratified total."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from research._util.text import brief, count, sentence, some
from research.bench.attempts import NO_ANSWER, BenchStudy
from research.bench.audit import Audit, audit
from research.bench.scores import passes
from research.bench.scores.passes import ALPHA, SEED, Marks, RateEstimate, Value, known_sum
from research.bench.scores.score_models import (
    Against,
    DatasetScore,
    Mean,
    QueryScore,
    Score,
    Taint,
    TaskScore,
)
from research.errors import UsageError
from research.stats import rates


def tally(study: BenchStudy, audited: Audit) -> dict[str, Any]:
    """Return the fields of an `AttemptTally`."""
    return {
        "run_id": study.id,
        **{name: getattr(study, name) for name in ("name", "source", "seal", "attempts_each")},
        "statuses": Counter(attempt.status for attempt in study.attempts),
        "n_tainted": audited.tainted,
        "n_untraced": audited.untraced,
        "cost_usd": known_sum(attempt.cost_usd for attempt in study.attempts),
    }


def score(
    study: BenchStudy,
    *,
    k: int | Iterable[int] | None = None,
    against: Mapping[str, float] | None = None,
    threshold: float = 1.0,
    alpha: float = ALPHA,
) -> Score:
    """Score a study. `k` is by default the attempts at each task. `against` holds named rates from 0 to 1."""
    passes.check(threshold, alpha)
    ks, names, audited = _ks(k, study.attempts_each), passes.queries(study), audit(study)
    states: dict[tuple[str, str], list[int]] = defaultdict(list)
    for one in audited.attempts:
        states[one.task, one.state].append(one.attempt)
    tainted = passes.tainted(audited)
    marks = passes.mark(study, names, threshold)
    scores = [_task(one, ks, alpha, states) for one in marks]
    groups = passes.grouped(scores, lambda task: task.dataset)
    total = Mean(**_mean(list(groups.values()), ks, alpha))
    datasets = [DatasetScore(dataset=name, **_mean([own], ks, alpha)) for name, own in groups.items()]
    strict = passes.grouped(passes.mark(study, names, threshold, tainted), lambda one: one.task.dataset)
    strict_values = [[Value.of(one.rate()) for one in own] for own in strict.values()]
    return Score(
        **tally(study, audited),
        threshold=threshold,
        alpha=alpha,
        seed=SEED,
        complete=not any(attempt.status in NO_ANSWER for attempt in study.attempts),
        total=total,
        tainted_as_failures=passes.estimate(strict_values, alpha)[0],
        against=tuple(_against(name, value, total, datasets) for name, value in (against or {}).items()),
        lost=study.lost,
        tokens=known_sum(attempt.tokens for attempt in study.attempts),
        seconds=known_sum(attempt.seconds for attempt in study.attempts),
        warnings=tuple(_warnings(study, marks, ks, threshold)),
        datasets=tuple(datasets),
        tasks=tuple(scores),
        findings=tuple(
            Taint(task=one.task, attempt=one.attempt, rule=finding.rule, evidence=finding.evidence)
            for one in audited.attempts
            if one.state == "tainted"
            for finding in one.findings
        ),
    )


def _ks(k: int | Iterable[int] | None, attempts: int) -> list[int]:
    asked = {k} if isinstance(k, int) else set(k or [attempts])
    if wrong := sorted(one for one in asked if not 1 <= one <= attempts):
        raise UsageError(
            f"pass@{wrong[0]} cannot be estimated from {count(attempts, 'attempt')} at each task. "
            f"Give a -k from 1 to {attempts}, or run more attempts."
        )
    return sorted(asked - {1})


def _task(
    marks: Marks, ks: Sequence[int], alpha: float, states: Mapping[tuple[str, str], Sequence[int]]
) -> TaskScore:
    n = len(marks.answers)
    queries = [
        QueryScore(
            name=name,
            passes=sum(passed),
            n=n,
            pass_at_1=sum(passed) / n if n else None,
            interval=rates.wilson(sum(passed), n, alpha),
            mean_reward=fmean(passes.reward(attempt, name) or 0.0 for attempt in marks.answers)
            if n
            else None,
        )
        for name, passed in marks.passed.items()
    ]
    return TaskScore(
        task=marks.task.id,
        dataset=marks.task.dataset,
        n=n,
        statuses=Counter(attempt.status for attempt in marks.attempts),
        pass_at_1=marks.rate(),
        interval=queries[0].interval if len(queries) == 1 else None,
        pass_at_k={k: _pass_at(queries, k) if n >= k else None for k in ks},
        mean_reward=passes.mean_of_known([[query.mean_reward for query in queries]]),
        queries=tuple(queries),
        tainted=tuple(states.get((marks.task.id, "tainted"), ())),
        untraced=tuple(states.get((marks.task.id, "untraced"), ())),
    )


def _pass_at(queries: Sequence[QueryScore], k: int) -> float:
    return fmean(rates.pass_at_k(query.passes, query.n, k) for query in queries)


def _mean(datasets: Sequence[Sequence[TaskScore]], ks: Sequence[int], alpha: float) -> dict[str, Any]:
    def value(task: TaskScore, k: int) -> Value:
        if task.n >= k or not task.n:
            return Value.of(task.pass_at_k[k] if k > 1 else task.pass_at_1)
        return Value(None, at_least=_pass_at(task.queries, task.n))

    def at(k: int) -> RateEstimate:
        return passes.estimate([[value(task, k) for task in own] for own in datasets], alpha)[0]

    return {
        "n_tasks": sum(map(len, datasets)),
        "n_answered": sum(task.n > 0 for own in datasets for task in own),
        "pass_at_1": at(1),
        "pass_at_k": {k: at(k) for k in ks},
        "mean_reward": passes.mean_of_known((task.mean_reward for task in own) for own in datasets),
        "by_query": passes.mean_of_known(
            (query.pass_at_1 for task in own for query in task.queries) for own in datasets
        ),
    }


def _against(name: str, value: float, total: Mean, datasets: Sequence[DatasetScore]) -> Against:
    if not 0 <= value <= 1:
        hint = f" Write {value:g}% for a percentage." if 1 < value <= 100 else ""
        raise UsageError(f"The constant {brief(name)} must be a pass rate from 0 to 1, not {value:g}.{hint}")
    own = next((dataset for dataset in datasets if dataset.dataset == name), None)
    found = (own or total).pass_at_1
    low, high = found.interval
    return Against(
        name=name,
        value=value,
        dataset=own.dataset if own else None,
        difference=None if found.value is None else found.value - value,
        verdict="above" if low > value else "below" if high < value else "consistent",
    )


def _warnings(
    study: BenchStudy, marks: Sequence[Marks], ks: Sequence[int], threshold: float
) -> Iterator[str]:
    if silent := [one.task.id for one in marks if not one.answers]:
        yield (
            f"No answer for {len(silent):,} of {count(len(marks), 'task')}: {some(silent)}. "
            "The scores are of the others, and the intervals allow for any result of these."
        )
    if ks and (short := [one.task.id for one in marks if 0 < len(one.answers) < ks[-1]]):
        yield f"pass@{ks[-1]} leaves out {count(len(short), 'task')} with fewer answers: {some(short)}."
    if uneven := [one.task.id for one in marks if _lacks_a_reward(one)]:
        yield f"Some attempts lack a reward that their task has, and fail that query: {some(uneven)}."
    failed = (attempt for one in marks for attempt in one.answers if attempt.status != "scored")
    if rewarded := sum(any(value >= threshold for value in a.rewards.values()) for a in failed):
        yield f"Counted as failed despite a passing reward, for a crash or timeout: {count(rewarded, 'attempt')}."
    if broken := {a.task: a.solution_error for a in study.attempts if a.solution_error}:
        task, note = next(iter(broken.items()))
        yield f"The solution fails in {count(len(broken), 'task')}, first in {task}. {sentence(brief(note, 300))}"
    if study.repeat > 1:
        yield f"This is study {study.repeat} of the same seal. The best of several overstates an agent."


def _lacks_a_reward(marks: Marks) -> bool:
    scored = (attempt for attempt in marks.answers if attempt.status == "scored")
    return any(passes.reward(attempt, query) is None for attempt in scored for query in marks.passed)
