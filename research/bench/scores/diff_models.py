"""Two benchmarks compared, which is also the JSON of `research runs diff`. Differences are B minus A."""

from typing import Any, Literal, TypeAlias

from research._util.base_model import Frozen
from research.bench.scores.passes import RateEstimate
from research.bench.scores.score_models import AttemptTally

Verdict: TypeAlias = Literal["better", "worse", "not-shown"]


class DiffSide(AttemptTally):
    pass_at_1: float | None
    """Over the tasks that both runs answered."""


class QueryDiff(Frozen):
    name: str
    passes_a: int
    passes_b: int
    p_value: float
    """Fisher's exact test."""


class TaskDiff(Frozen):
    task: str
    dataset: str
    n_a: int
    n_b: int
    a: float | None
    b: float | None
    difference: float | None
    p_value: float | None
    """The smallest of its queries, times their number."""
    p_adjusted: float | None
    """By Holm's method, across tasks."""
    verdict: Verdict | Literal["mixed"]
    queries: tuple[QueryDiff, ...]


class DatasetDiff(Frozen):
    dataset: str
    n_tasks: int
    a: float | None
    b: float | None
    difference: RateEstimate


class McNemar(Frozen):
    """Exact, on tasks. It asks whether more tasks gain than lose, and does not decide."""

    better: int
    worse: int
    tied: int
    p_value: float


class Detectable(Frozen):
    power: float
    gain: float | None
    loss: float | None
    """`None` where no difference, however large, would be found that often."""


class Changed(Frozen):
    path: str
    old: Any
    new: Any


class BenchDiff(Frozen):
    a: DiffSide
    b: DiffSide
    verdict: Verdict
    """Of B. It is decided by the interval of `difference`, with which `p_value` agrees."""
    difference: RateEstimate
    p_value: float
    tainted_as_failures: RateEstimate
    mcnemar: McNemar
    detectable: Detectable
    threshold: float
    alpha: float
    seed: int
    warnings: tuple[str, ...]
    sealed: tuple[Changed, ...]
    datasets: tuple[DatasetDiff, ...]
    tasks: tuple[TaskDiff, ...]
