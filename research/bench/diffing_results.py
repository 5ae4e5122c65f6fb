"""Two benchmarks compared, which is also the JSON of `research runs diff`. Differences are B minus A."""

from typing import Any, Literal, TypeAlias

from research.bench.scoring_results import Tally
from research.bench.scoring_tasks import Estimate
from research.frozen import Frozen

Verdict: TypeAlias = Literal["better", "worse", "not-shown"]


class Side(Tally):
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
    difference: Estimate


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


class Diff(Frozen):
    a: Side
    b: Side
    verdict: Verdict
    """Of B. It is decided by the interval of `difference`, with which `p_value` agrees."""
    difference: Estimate
    p_value: float
    tainted_as_failures: Estimate
    mcnemar: McNemar
    detectable: Detectable
    threshold: float
    alpha: float
    seed: int
    warnings: tuple[str, ...]
    sealed: tuple[Changed, ...]
    datasets: tuple[DatasetDiff, ...]
    tasks: tuple[TaskDiff, ...]
