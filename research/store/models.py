"""What the flows return. docs/reference/results.md describes each field."""

from typing import Literal, TypeAlias

from research._util.base_model import Frozen
from research.verdicts import VerdictName


class Estimate(Frozen):
    """Treatment minus baseline, in the metric's own unit and sign. Undefined numbers are `None`."""

    n_reps: int = 0
    mean_treatment: float | None = None
    mean_baseline: float | None = None
    mean_diff: float | None = None
    ci_lower: float | None = None
    ci_upper: float | None = None
    bootstrap_ci: tuple[float, float] | None = None
    cohens_d: float | None = None
    p_value: float | None = None
    scale: Literal["ratio", "rate", "percent", "share", "difference"] | None = None
    """How the arms were compared. Formats 1 and 2 did not record it."""
    ratio: float | None = None
    """Treatment over baseline on the scale `ratio`. Over several scenarios, it is the geometric mean."""
    ratio_lower: float | None = None
    ratio_upper: float | None = None


class MetricEffect(Estimate):
    scenario: str
    metric: str
    direction: Literal["higher-is-better", "lower-is-better"]
    role: Literal["primary", "guardrail", "shown"]


class Provenance(Frozen):
    run_id: str
    """The sweep that decided the verdict."""
    measured_in: tuple[str, ...] = ()
    """The sweeps that hold its runs."""
    attempt: int | None = None
    seal: str | None = None
    hypothesis_hash: str | None = None
    workspace_hash: str | None = None
    sandbox: str | None = None
    image_digest: str | None = None
    host_fingerprint: str | None = None
    git_commit: str | None = None
    baseline_commit: str | None = None
    treatment_commit: str | None = None
    seed: int
    """Seeds the order of runs, each round's `RESEARCH_SEED`, and the bootstrap."""
    round_seeds: tuple[int, ...] = ()
    harness_version: str
    python_version: str
    scipy_version: str
    prefect_version: str


class Explanation(Frozen):
    """A model's opinion of a verdict."""

    text: str
    confidence: float
    evidence: tuple[str, ...]
    """The model's quotes, as far as they really are in the diff, the variables or the output."""
    gaming: bool
    model: str


class _Headline(Frozen):
    hypothesis_id: str
    verdict: VerdictName
    reason: str
    action: str
    warnings: tuple[str, ...] = ()


class JudgedEstimate(Estimate):
    """The deciding estimate, with what its test found and the runs that it took."""

    q_value: float | None = None
    estimate: Literal["confirmation", "screening"] | None = None
    """Which runs the numbers come from. A screening estimate confirms nothing."""
    gain: float | None = None
    guaranteed_gain: float | None = None
    stall_rate: float | None = None
    """The greatest share of runs that may stall, at 95% confidence, if it won or lost its win to stalls."""
    n_runs: int = 0
    n_errors: int = 0
    n_watched: int | None = None
    """The further runs in which it was watched for stalls. `n_runs` leaves them out."""
    held_out: bool | None = None
    """True if held-out input had a part in the verdict."""
    check_output: str | None = None
    """The end of what a failed check printed."""


class Verdict(JudgedEstimate, _Headline):
    """The answer for one hypothesis. Its numbers are those of the metric that decided."""

    duplicate_of: str | None = None
    description: str = ""
    explanation: Explanation | None = None
    metrics: tuple[MetricEffect, ...] = ()
    provenance: Provenance


class Screening(Frozen):
    """One row of the ranking that `screen` gives."""

    hypothesis_id: str
    mean_delta: float | None
    """The estimated improvement in the first metric: positive is better, whatever its direction."""
    change: str = ""
    """The estimated change in words, such as "2.1x as fast"."""
    n_scenarios: int
    n_errors: int
    n_reps: int
    promising: bool
    """True if `validate` will confirm the hypothesis, or if it is a winner already."""
    verdict: VerdictName
    reason: str


class Comparison(Verdict):
    """The verdict on one revision against another."""

    answer: str
    """`faster`, `slower` (or, of what is no time, `better`, `worse`), `no difference`, `mixed`,
    `suspect`, `incorrect`, `unread` or `unknown`."""
    baseline_commit: str
    treatment_commit: str | None
    """The treatment's commit, or `None` for the working tree."""
    within_tolerance: bool = False
    """True if the treatment is shown worse, but by less than the tolerance."""


ProposalOutcome: TypeAlias = Literal["appended", "duplicate", "rejected", "malformed", "surplus"]


class Proposal(Frozen):
    id: str
    source: str
    """`space`, or `model:` and a lens."""
    outcome: ProposalOutcome
    reason: str
    description: str
    parent: str | None
    duplicate_of: str | None
    repairs: str | None
    """The refused proposal that this one was to mend."""
    written: str
    """The proposal as its source gave it, in JSON."""


class SourceCount(Frozen):
    proposed: int
    duplicates: int
    appended: int


class Proposals(Frozen):
    appended: tuple[str, ...]
    rejected: int
    model: str | None = None
    considered: tuple[Proposal, ...] = ()
    sources: dict[str, SourceCount] = {}
    failures: dict[str, str] = {}
    """Why a lens, or the repair of a proposal, gave nothing."""


class Plan(Frozen):
    """What running a baseline against itself says about the sweep to come."""

    hypotheses: tuple[str, ...]
    scenario: str
    metric: str
    problem: str | None = None
    """Why the baseline could not be measured."""
    n_runs: int = 0
    mean: float | None = None
    noise: float | None = None
    """The standard deviation of a run, without what all runs of its round share."""
    pairing_helps: bool = False
    drift: float | None = None
    """The drift from the first round to the last, if there is evidence of any."""
    n_spikes: int = 0
    smallest_effect: float | None = None
    """The smallest gain that is found nine times in ten, in the metric's unit."""
    smallest_min_effect: float | None = None
    """About the smallest gain that `minEffect` can ask for within `max_reps`."""
    runs: tuple[int, int, int] | None = None
    """Sandbox runs that these hypotheses will probably take: low, typical and high."""
    seconds: tuple[float, float, float] | None = None
    summary: str
