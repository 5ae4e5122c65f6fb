"""The result of `infer` for each candidate. docs/reference/infer.md describes the fields."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from research._util.base_model import Frozen

Name: TypeAlias = Literal[
    "HOLDS-BOUNDED", "UNKNOWN-VACUITY", "FAILS", "VACUOUS", "INCONCLUSIVE", "COMPILE-ERR"
]
"""The verdicts, in the order of a listing. `HOLDS-PROVEN` is reserved for a prover."""
Classification: TypeAlias = Literal["bug", "spurious", "monitor-bug"]
Share = Annotated[float, Field(ge=0, le=1)]
THEN = "Then: "
"""The start of a counterexample's last line, which holds the checker's message."""


class Explored(Frozen):
    schedules: int
    """The number of schedules of each test case."""
    max_steps: int
    seed: int
    tests: tuple[str, ...]
    left_out: tuple[str, ...]
    """The test cases in which the project fails, or reaches a limit, by itself."""


class Rubric(Frozen):
    generalization: Share
    criticality: Share
    distinguishability: Share
    visibility: Share
    reason: str = ""


class CheckOutcome(Frozen):
    """All that follows from a monitor's code, the project and the bound."""

    verdict: Name
    owner: Literal["sut", "monitor"] | None = None
    detail: str
    bound: Explored | None = None
    counterexample: str | None = None
    failed_at: int | None = None
    """The number of the schedule in which the monitor or the project failed."""
    canaries: int = 0
    canaries_tripped: int = 0
    mutants_caught: tuple[str, ...] = ()
    mutants: int = 0
    rubric: Rubric | None = None
    classification: Classification | None = None
    confidence: float | None = None
    cex_grounding: tuple[str, ...] = ()
    development_action: Literal["add-to-tests", "debug-bug", "drop-spurious", "drop-vacuous"] | None = None
    judged_by: str | None = None
    explanation: str | None = None

    @property
    def holds(self) -> bool:
        return self.verdict == "HOLDS-BOUNDED"


class _Named(Frozen):
    name: str


class Invariant(CheckOutcome, _Named):
    rank: int | None = None
    score: float | None = None
    cluster: int
    duplicate_of: str | None = None
    """The member that stands for its cluster."""
    source: str
    intent: str = ""
    category: str | None = None
    provenance: str | None = None
    observes: tuple[str, ...] = ()
    spec_code: str = ""
    """The monitor's code, as it was checked."""
    canary: str | None = None
    formula: dict[str, Any] = {}
    mended: tuple[str, ...] = ()
    repairs: int = 0
    malformed: bool = False
    seal: str | None = None


class Invariants(Frozen):
    items: list[Invariant]
