"""What an audit finds."""

from typing import Literal, TypeAlias

from research._util.base_model import Frozen

State: TypeAlias = Literal["clean", "tainted", "untraced"]


class Finding(Frozen):
    rule: str
    evidence: str
    """One printable line."""
    outcome: Literal["ran", "blocked"] | None = None
    """`ran` says that no policy is known to have stopped it, not that it worked. A gap has none."""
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
    """One for each of the run's, in its order."""
