"""A benchmark's score, which is also the JSON of `research score`. See docs/reference/bench-scores.md."""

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
    """Wilson's."""
    mean_reward: float | None


class TaskScore(Frozen):
    task: str
    dataset: str
    n: int
    """Attempts with an answer."""
    statuses: dict[Status, int]
    pass_at_1: float | None
    """The mean of its queries."""
    interval: Interval | None
    """Wilson's, if it has one query. Several are not independent, and each has its own."""
    pass_at_k: dict[int, float | None]
    mean_reward: float | None
    queries: tuple[QueryScore, ...]
    tainted: tuple[int, ...]
    untraced: tuple[int, ...]
    """The numbers of those attempts."""


class Mean(Frozen):
    n_tasks: int
    n_answered: int
    pass_at_1: RateEstimate
    pass_at_k: dict[int, RateEstimate]
    mean_reward: float | None
    by_query: float | None
    """pass@1 if each query weighed the same in its dataset, rather than each task."""


class DatasetScore(Mean):
    dataset: str


class Against(Frozen):
    name: str
    value: float
    dataset: str | None
    """`None` for the total."""
    difference: float | None
    verdict: Literal["above", "below", "consistent"]
    """Where the score's interval lies."""


class Taint(Frozen):
    task: str
    attempt: int
    rule: str
    evidence: str


class AttemptTally(Frozen):
    """What a score and each side of a diff say about their run."""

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
    """Whether every planned attempt has an answer."""
    total: Mean
    tainted_as_failures: RateEstimate
    against: tuple[Against, ...]
    lost: int
    """Transport errors whose attempts were made again."""
    tokens: int | None
    seconds: float | None
    warnings: tuple[str, ...]
    datasets: tuple[DatasetScore, ...]
    tasks: tuple[TaskScore, ...]
    findings: tuple[Taint, ...]

    @property
    def has_answers(self) -> bool:
        return self.total.n_answered > 0
