"""The inputs and outputs of the decision procedure."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Stage: TypeAlias = Literal["screen", "confirm"]
RoundStage: TypeAlias = Stage | Literal["repeat", "rebuild", "watch"]
"""The rounds that follow a win can only take it away. They give no estimate."""
Outcome: TypeAlias = Literal["winner", "loser", "neutral", "screened-out", "insufficient-data"]
ScaleName: TypeAlias = Literal["ratio", "rate", "percent", "share", "difference"]
"""Arms are compared as a ratio; in points of a pass rate out of 1 or of 100; or by their difference, which
is shown as a share of the baseline unless that is about zero."""
Value: TypeAlias = float | Mapping[str, float]
"""One number, or a score per case."""
Sample: TypeAlias = tuple[Value, ...]
"""One rep of one arm: a value for each of the candidate's measures, as the workload reported it."""

MIN_ROUNDS = 5
"""No winner or loser is named on fewer fresh rounds."""


@dataclass(frozen=True, slots=True)
class Threshold:
    """A size in the metric's unit or, if `relative`, a fraction of the baseline's mean."""

    value: float
    relative: bool = False

    def absolute(self, baseline: float) -> float:
        return abs(self.value * baseline if self.relative else self.value)


@dataclass(frozen=True, slots=True)
class Measure:
    """One metric in one scenario. The primary ones, one per scenario, decide together."""

    scenario: str
    metric: str
    higher_is_better: bool = True
    primary: bool = True
    min_effect: Threshold | None = None
    guardrail: Threshold | None = None

    @property
    def sign(self) -> int:
        """The factor, 1 or -1, that turns a difference into a gain and back."""
        return 1 if self.higher_is_better else -1


@dataclass(frozen=True, slots=True)
class Observation:
    """A candidate's part in one round, beside that round's baseline reps in run order."""

    round: int
    stage: RoundStage
    treatment: Sample
    baseline: tuple[Sample, ...]
    level: float | None = None
    """The candidate's entry in `Round.levels`. It is stored, so that resuming cannot renew it."""
    layout: int | None = None


@dataclass(frozen=True, slots=True)
class Candidate:
    """A change and all that has been measured of it in this attempt, oldest first."""

    id: str
    group: str
    """The name of its group. Candidates of one group share baseline runs."""
    measures: tuple[Measure, ...]
    observations: tuple[Observation, ...] = ()
    attempt: int = 1
    cost: int = 1
    """The number of runs in one rep of an arm."""
    stopped: bool = False
    """True if it can take no more runs, as after a crash. Its share of the error rate stays spent."""
    follow_ups: tuple[Observation, ...] = ()
    """The rounds that followed its win."""
    is_compiled: bool = False
    """True if it moves compiled code, so that a small gain can be the luck of one build."""
    round_seconds: float = 0
    """The time that a rep of each arm takes."""
    screened_as: "Candidate | None" = None
    """The candidate as screening saw it, if it is confirmed on held-out input."""

    @property
    def level(self) -> float | None:
        """The chance of a false win that it is allowed, once it has a confirmation round."""
        return self.observations[-1].level if self.observations else None

    @property
    def own_level(self) -> float:
        """Its level without what it inherited from winners."""
        return min((seen.level for seen in self.observations if seen.level), default=0.0)

    def rounds(self, stage: RoundStage) -> list[Observation]:
        return [seen for seen in self.observations + self.follow_ups if seen.stage == stage]


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    alpha: float = 0.05
    reps: int | None = None
    """A fixed number of confirmation rounds."""
    max_reps: int = 100
    top_k: int | None = None
    screening: bool = True
    confirming: bool = True
    watch_runs: int = 60
    """The most rounds in which a winner is watched for stalls."""
    layouts: int = 8
    """The builds of each arm in which a small gain in compiled code must hold."""

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 0.5:
            raise ValueError(f"alpha must lie between 0 and 0.5, not {self.alpha!r}")
        for name in ("reps", "max_reps", "top_k"):
            value = getattr(self, name)
            if value is not None and value < 1:
                raise ValueError(f"{name} must be at least 1, not {value!r}")

    @property
    def last_round(self) -> int:
        """The most confirmation rounds that a candidate gets."""
        return self.reps or self.max_reps


@dataclass(frozen=True, slots=True)
class Round:
    """Reps that run together on one host with one seed."""

    index: int
    group: str
    stage: RoundStage
    seed: int
    arms: tuple[str | None, ...]
    """The candidates' ids in run order. `None` is a rep of the baseline."""
    levels: Mapping[str, float] = field(default_factory=dict)
    layout: int | None = None
    """The number of the padded build that both arms run, in the stage `rebuild`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Effect:
    """Treatment minus baseline for one measure, in the metric's own unit and sign."""

    measure: Measure
    n: int
    mean_treatment: float | None
    mean_baseline: float | None
    mean_diff: float | None
    ci_lower: float | None
    ci_upper: float | None
    bootstrap_ci: tuple[float, float] | None
    cohens_d: float | None
    p_value: float | None
    scale: ScaleName
    ratio: float | None
    """The ratio of treatment to baseline, if the scale is `ratio`."""
    ratio_lower: float | None
    ratio_upper: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Conclusion:
    """The verdict, effects and reason of one candidate."""

    outcome: Outcome
    reason: str
    stage: Stage | None
    """The stage whose rounds give the estimates. A `screen` estimate confirms nothing."""
    overall: Effect | None
    """The effect that decided: the primary measure or, with several scenarios, their combination."""
    effects: tuple[Effect, ...]
    q_value: float | None
    gain: float | None
    """The estimated improvement, scale-free, positive when better."""
    guaranteed_gain: float | None
    """The least improvement that the interval allows, on the scale of `gain`."""
    promising: bool
    """True if screening has sent the candidate to confirmation, or would."""
    n_watched: int = 0
    stall_rate: float | None = None
    """The greatest share of runs that may stall, at 95% confidence, if it won or lost its win to stalls."""
