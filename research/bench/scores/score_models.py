"""A benchmark's score, which is the JSON of `research score`."""

from typing import Literal

from research._util.base_model import Frozen
from research.bench.attempts import Status
from research.bench.scores.passes import Interval, RateEstimate


class QueryScore(Frozen):
    name: str
    passes: int
    n: int
    pass_at_1: float | None
    interval: Interval
    """The Wilson interval of the pass rate."""
    mean_reward: float | None


class TaskScore(Frozen):
    task: str
    dataset: str
    n: int
    """The number of attempts that have an answer."""
    statuses: dict[Status, int]
    pass_at_1: float | None
    """The mean pass rate of the task's queries."""
    interval: Interval | None
    """The Wilson interval, if the task has one query. Several are not independent, so each has its own."""
    pass_at_k: dict[int, float | None]
    mean_reward: float | None
    queries: tuple[QueryScore, ...]
    tainted: tuple[int, ...]
    untraced: tuple[int, ...]
    """`tainted` and `untraced` hold the numbers of those attempts."""


class Mean(Frozen):
    n_tasks: int
    n_answered: int
    pass_at_1: RateEstimate
    pass_at_k: dict[int, RateEstimate]
    mean_reward: float | None
    by_query: float | None
    """The pass@1 if each query, rather than each task, weighed the same in its dataset."""


class DatasetScore(Mean):
    dataset: str


class Against(Frozen):
    name: str
    value: float
    dataset: str | None
    """The dataset that is compared, or `None` for the total."""
    difference: float | None
    verdict: Literal["above", "below", "consistent"]
    """The position of the score's interval relative to the constant."""


class Taint(Frozen):
    task: str
    attempt: int
    rule: str
    evidence: str


class AttemptTally(Frozen):
    """The facts about a study that a score and each side of a diff have in common."""

    run_id: str
    name: str
    source: str
    seal: str | None
    attempts_each: int
    statuses: dict[Status, int]
    n_tainted: int
    n_untraced: int
    cost_usd: float | None


class Score(AttemptTally):
    threshold: float
    alpha: float
    seed: int
    complete: bool
    """True if every planned attempt has an answer."""
    total: Mean
    tainted_as_failures: RateEstimate
    against: tuple[Against, ...]
    lost: int
    """The number of transport errors whose attempts were made again."""
    tokens: int | None
    seconds: float | None
    warnings: tuple[str, ...]
    datasets: tuple[DatasetScore, ...]
    tasks: tuple[TaskScore, ...]
    findings: tuple[Taint, ...]
