"""What an audit finds."""

from typing import Literal, TypeAlias

from research._util.base_model import Frozen

State: TypeAlias = Literal["clean", "tainted", "untraced"]


class Finding(Frozen):
    rule: str
    evidence: str
    """The evidence, as one printable line."""
    outcome: Literal["ran", "blocked"] | None = None
    """The call's outcome, where `ran` means that no policy is known to have stopped it. A gap has none."""
    step: int | None = None
    subagent: str | None = None
    tool: str | None = None


class AttemptAudit(Frozen):
    task: str
    attempt: int
    state: State
    findings: tuple[Finding, ...] = ()


class Audit(Frozen):
    run_id: str
    clean: int
    tainted: int
    untraced: int
    attempts: tuple[AttemptAudit, ...]
    """The audit of each attempt, in the benchmark's order."""
