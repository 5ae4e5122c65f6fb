"""What one search leaves for the next, in the project's persistent memory."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from research._util.text import brief
from research.climb.journal import Node, State
from research.climb.problem import Problem
from research.climb.result import ClimbResult

_RECALLED = 8
_KEPT = 3
_TAG = "climb"


def recall(path: Path, problem: Problem) -> list[str]:
    """Return this problem's newest lessons, then those of similar problems."""
    from research.agent import PersistentMemory

    memory = PersistentMemory(path)
    own = memory.recall(limit=_RECALLED, tags=[_TAG, problem.id])
    alike = memory.recall(brief(f"{problem.name} {problem.description}", 1000), _RECALLED, _TAG)
    return [brief(text, 1500) for text in dict.fromkeys(note.text for note in (*own, *alike))][:_RECALLED]


def keep(path: Path, problem: Problem, state: State, result: ClimbResult) -> None:
    from research.agent import PersistentMemory

    memory = PersistentMemory(path)
    for lesson in _lessons(state, result):
        memory.store(f"In {problem.name} ({brief(problem.description, 80)}): {lesson}", [_TAG, problem.id])


def _what(state: State, node: Node) -> str:
    before = set(state.node(node.parent_id).source.splitlines()) if node.parent_id else set()
    added = " / ".join(
        line.strip() for line in node.source.splitlines() if line.strip() and line not in before
    )
    return brief(node.note or added, 300)


def _lessons(state: State, result: ClimbResult) -> Iterator[str]:
    """Yield the commonest failures, and the steps to the best program. No held-out score is passed on."""
    errors = Counter(brief(node.error or "", 200) for node in state.nodes if node.is_broken or node.is_barred)
    for error, times in errors.most_common(_KEPT):
        yield f"{times} failed. {error}"
    if result.best_id:
        steps = [node for node in state.ancestry(state.node(result.best_id)) if node.status == "ok"]
        shown = [*steps[: _KEPT - 1], *steps[_KEPT - 1 :][-1:]]  # The last few steps, and the first.
        claim = "this was confirmed to help" if result.verdict == "winner" else "this was not shown to help"
        yield f"{claim}: {'; then '.join(_what(state, node) for node in reversed(shown))}"
