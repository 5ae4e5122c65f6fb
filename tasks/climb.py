"""The other five tasks, as a climb has them. Its journal is what lets it resume, so none of them is cached."""

from collections.abc import Sequence

from research.tasks.policy import step

from research.climb.confirmation import Confirmation
from research.climb.evaluator import Rows, Send
from research.climb.journal import Action, Node
from research.climb.result import ClimbResult
from research.climb.search import Search
from research.climb.session import SearchSession
from research.execution.run import SandboxResult, Slot


@step("propose", title=lambda action, **_: f"propose: {action.operator} {action.target_id or ''}".strip())
def propose(search: Search, action: Action, send: Send) -> tuple[Node, Rows]:
    """Have the agent or the tuner make a program."""
    return search.make(action, send)


@step("static-gate", title=lambda node, **_: f"static-gate: {node.operator} {node.parent_id or ''}".strip())
def static_gate(search: Search, node: Node, rows: Rows) -> None:
    """Stop bad syntax, a change to a protected file, and a duplicate."""
    search.admit(node, rows)


@step("aggregate", title=lambda node, **_: f"aggregate: the score of {node.id}")
def aggregate(search: Search, node: Node, slot: Slot, results: Sequence[SandboxResult], began: float) -> None:
    """Score a run, and bring all estimates up to date."""
    search.score(node, slot, results, began)


@step("rank", title=lambda **_: "rank: the best node")
def rank(session: SearchSession) -> Confirmation:
    """Choose the one program to confirm."""
    return session.confirmation()


@step("judge", title=lambda **_: "judge: is the best really better?")
def judge(session: SearchSession) -> ClimbResult:
    """Give the verdict from the fresh runs."""
    return session.result(is_over=True)
