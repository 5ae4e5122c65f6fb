"""Finds which attempts passed which queries. A score and a diff both start from this."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeAlias, TypeVar

from research._util.base_model import Frozen
from research.bench.attempts import NO_ANSWER, BenchStudy, BenchTask, TaskAttempt
from research.bench.audit import Audit
from research.errors import UsageError
from research.stats.rates_bootstrap import Resampled, resample, stratified_mean

T = TypeVar("T")
N = TypeVar("N", int, float)
Interval: TypeAlias = tuple[float, float]
Keys: TypeAlias = Collection[tuple[str, int]]
ALPHA = 0.05
SEED = 0
_ALPHAS = (0.001, 0.5)


class RateEstimate(Frozen):
    """A mean over tasks, or of datasets' means."""

    value: float | None
    """The mean over the tasks that have an answer."""
    interval: Interval
    """The interval from resampling tasks. It allows for any result of the tasks that have no answer."""
    at_least: float
    at_most: float
    """`at_least` and `at_most` are what `value` would be if those tasks went worst, and best."""


@dataclass(frozen=True)
class Value:
    """One task's value if it is known, and the range that it lies in."""

    known: float | None
    at_least: float = 0.0
    at_most: float = 1.0

    @classmethod
    def of(cls, known: float | None) -> "Value":
        return cls(None) if known is None else cls(known, known, known)


@dataclass(frozen=True)
class Marks:
    """One task's passes. An attempt that failed, or lacks a query's reward, has not passed that query."""

    task: BenchTask
    attempts: Sequence[TaskAttempt]
    answers: Sequence[TaskAttempt]
    passed: Mapping[str, Sequence[bool]]
    """For each query, whether each of `answers` passed it."""

    def rate(self, first: int | None = None) -> float | None:
        n = len(self.answers[:first])
        passes = sum(sum(passed[:first]) for passed in self.passed.values())
        return passes / (n * len(self.passed)) if n else None


def reward(attempt: TaskAttempt, query: str) -> float | None:
    value = attempt.rewards.get(query) if attempt.status == "scored" else None
    return value if value is not None and math.isfinite(value) else None


def queries(*studies: BenchStudy) -> dict[str, list[str]]:
    """Return each task's queries: every reward name that its verifier gave, or else just `reward`."""
    scored: dict[str, set[str]] = defaultdict(set)
    hinted: dict[str, set[str]] = defaultdict(set)
    for attempt in (attempt for study in studies for attempt in study.attempts):
        (scored if attempt.status == "scored" else hinted)[attempt.task].update(attempt.rewards)
    return {task.id: sorted(scored[task.id] or hinted[task.id] or ["reward"]) for task in studies[0].tasks}


def tainted(audit: Audit) -> Keys:
    return {(one.task, one.attempt) for one in audit.attempts if one.state == "tainted"}


def mark(
    study: BenchStudy, names: Mapping[str, Sequence[str]], threshold: float, failing: Keys = ()
) -> list[Marks]:
    """Return each task's passes. The attempts in `failing` count as failures, whatever their status."""
    by_task = defaultdict(list, grouped(study.attempts, lambda attempt: attempt.task))

    def passes(attempt: TaskAttempt, query: str) -> bool:
        value = reward(attempt, query)
        return value is not None and value >= threshold and (attempt.task, attempt.attempt) not in failing

    marks = []
    for task in study.tasks:
        answers = [a for a in by_task[task.id] if a.status not in NO_ANSWER or (a.task, a.attempt) in failing]
        passed = {query: [passes(attempt, query) for attempt in answers] for query in names[task.id]}
        marks.append(Marks(task, by_task[task.id], answers, passed))
    return marks


def grouped(items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items()))


def known_sum(values: Iterable[N | None]) -> N | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def mean_of_known(datasets: Iterable[Iterable[float | None]]) -> float | None:
    known = [[value for value in values if value is not None] for values in datasets]
    return fmean(fmean(values) for values in known if values) if any(known) else None


def estimate(
    datasets: Sequence[Sequence[Value]], alpha: float, floor: float = 0.0
) -> tuple[RateEstimate, Resampled]:
    at_least = [[value.at_least for value in values] for values in datasets]
    at_most = [[value.at_most for value in values] for values in datasets]
    drawn = resample(at_least, at_most, floor=floor, seed=SEED)
    found = RateEstimate(
        value=mean_of_known((value.known for value in values) for values in datasets),
        interval=drawn.interval(alpha),
        at_least=stratified_mean(at_least),
        at_most=stratified_mean(at_most),
    )
    return found, drawn


def check(threshold: float, alpha: float) -> None:
    if not math.isfinite(threshold):
        raise UsageError(f"--threshold must be a finite number, not {threshold}.")
    if not _ALPHAS[0] <= alpha <= _ALPHAS[1]:
        raise UsageError(f"--alpha must be from {_ALPHAS[0]} to {_ALPHAS[1]}, such as 0.05, not {alpha:g}.")
