"""The tasks of a climb, apart from `sandbox-rep`. A climb resumes from its journal, and only the gate is cached."""

from research.climb.confirmation import Confirmation
from research.climb.evaluator import Evaluator, GateResult, Rows, Runs, Send
from research.climb.journal import Action, Node
from research.climb.result import ClimbResult
from research.climb.search import Search
from research.climb.session import SearchSession
from research.tasks.policy import stage, step


@step("propose", title=lambda action, **_: f"propose: {action.operator} {action.target_id or ''}".strip())
def propose(search: Search, action: Action, send: Send) -> tuple[Node, Rows]:
    """Have the agent or the tuner make a program. This is not cached, since an agent answers anew each time."""
    return search.make(action, send)


@stage(
    "static-gate",
    key=lambda evaluator, node: ("static-gate", evaluator.gate_key(node)),
    title=lambda node, **_: f"static-gate: {node.operator} {node.parent_id or ''}".strip(),
)
def static_gate(evaluator: Evaluator, node: Node) -> GateResult:
    """Refuse bad syntax, a cheat, and a change to a file that is protected or not mutable."""
    return evaluator.check(node)


@step("aggregate", title=lambda node, **_: f"aggregate: the score of {node.id}")
def aggregate(search: Search, node: Node, runs: Runs, began: float, send: Send) -> None:
    """Score a run and update all estimates. This is not cached, since the user's scorer may be noisy."""
    search.score(node, runs, began, send)


@step("rank", title=lambda **_: "rank: the best node")
def rank(session: SearchSession) -> Confirmation:
    """Choose the one program to confirm. This is not cached, since it reads the live journal."""
    return session.confirmation()


@step("judge", title=lambda **_: "judge: is the best really better?")
def judge(session: SearchSession) -> ClimbResult:
    """Give the verdict from the fresh runs. This is not cached, since it reads the ledger and the clock."""
    return session.result(is_over=True)
