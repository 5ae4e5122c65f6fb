"""The comparison of two benchmarks, which is the JSON of `research runs diff`. Differences are B minus A."""

from typing import Any, Literal, TypeAlias

from research._util.base_model import Frozen
from research.bench.scores.passes import RateEstimate
from research.bench.scores.score_models import AttemptTally

Verdict: TypeAlias = Literal["better", "worse", "not-shown"]
TaskVerdict: TypeAlias = Verdict | Literal["mixed"]


class DiffSide(AttemptTally):
    pass_at_1: float | None
    """The pass rate over the tasks that both studies answered."""


class QueryDiff(Frozen):
    name: str
    passes_a: int
    passes_b: int
    p_value: float
    """The p-value of Fisher's exact test."""


class TaskDiff(Frozen):
    task: str
    dataset: str
    n_a: int
    n_b: int
    a: float | None
    b: float | None
    difference: float | None
    p_value: float | None
    """The smallest p-value of the task's queries, times their number."""
    p_adjusted: float | None
    """The p-value after Holm's correction across tasks."""
    verdict: TaskVerdict
    queries: tuple[QueryDiff, ...]


class DatasetDiff(Frozen):
    dataset: str
    n_tasks: int
    a: float | None
    b: float | None
    difference: RateEstimate


class McNemar(Frozen):
    """McNemar's exact test of whether more tasks gain than lose. It does not decide the verdict."""

    better: int
    worse: int
    tied: int
    p_value: float


class Detectable(Frozen):
    power: float
    gain: float | None
    loss: float | None
    """The smallest gain and loss that are found with this power, or `None` if none is, however large."""


class Changed(Frozen):
    path: str
    old: Any
    new: Any


class BenchDiff(Frozen):
    a: DiffSide
    b: DiffSide
    verdict: Verdict
    """The verdict on B, which the interval of `difference` decides. `p_value` agrees with it."""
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
