"""Which node to build on, and with which operator."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, takewhile

from research._util.text import brief
from research.climb.journal import TUNE, Action, Node, State
from research.errors import UsageError


@dataclass(frozen=True)
class Selection:
    target_id: str
    inspiration_ids: tuple[str, ...] = ()
    combine: bool = False
    """True if the nodes are to be merged, and not just shown to the agent."""


class SelectorPolicy:
    """Chooses the node to build on. Override `select`, which is asked once repairs and drafts are done."""

    num_drafts = 3
    debug_depth = 2

    def __init__(self, *, num_drafts: int | None = None, debug_depth: int | None = None) -> None:
        if num_drafts is not None:
            self.num_drafts = num_drafts
        if debug_depth is not None:
            self.debug_depth = debug_depth

    def select(self, state: State) -> Selection | Node | str | None:
        """Return a node or its id, or `None` for a new draft."""
        return state.ranked[0] if state.ranked else None

    def schedule(self, state: State) -> Selection | None:
        if broken := self._repairable(state):
            return Selection(broken.id)
        roots = [node for node in state.children(None) if node.status != "unwritten"]
        drafts = len(roots) + sum(action.target_id is None for action in state.in_flight)
        if drafts < self.num_drafts and "draft" in state.operators.values():
            return None
        chosen = self.select(state)
        chosen = chosen.id if isinstance(chosen, Node) else chosen
        if not isinstance(chosen, Selection | str | None):
            raise UsageError(
                f"{type(self).__name__}.select returned {brief(repr(chosen))}. Return a node, a Selection or None."
            )
        return Selection(chosen) if isinstance(chosen, str) else chosen

    def _repairable(self, state: State) -> Node | None:
        busy = {action.target_id for action in state.in_flight}
        for node in reversed(state.nodes if state.operators else ()):
            if node.is_broken and node.operator != TUNE and not (node.id in busy or state.children(node.id)):
                failures = list(takewhile(lambda older: older.is_broken, state.ancestry(node)))
                if len(failures) <= self.debug_depth:
                    return node
        return None


class Best(SelectorPolicy):
    """Selects the most promising node, and merges it with rivals after each `patience` children."""

    patience = 8

    def select(self, state: State) -> Selection | None:
        if not state.ranked:
            return None
        best, tries = state.ranked[0], len(state.children(state.ranked[0].id))
        if tries and tries % self.patience == 0 and (rivals := niches(state, 3)[1:]):
            return Selection(best.id, tuple(rival.id for rival in rivals), combine=True)
        return Selection(best.id)


class Diverse(SelectorPolicy):
    """Keeps the best of several unlike kinds of program alive. Each gets half the attempts of the next better."""

    kinds = 5

    def select(self, state: State) -> Selection | None:
        if not (elites := niches(state, self.kinds)):
            return None
        chance = state.chance()
        (chosen,) = chance.choices(elites, [0.5**rank for rank in range(len(elites))])
        others = [elite.id for elite in elites if elite is not chosen]
        return Selection(chosen.id, tuple(chance.sample(others, min(1, len(others)))))


@lru_cache(maxsize=4096)
def _shingles(source: str) -> frozenset[tuple[str, ...]]:
    words = re.findall(r"[A-Za-z_]\w*", source)
    return frozenset(pairwise(words)) or frozenset([tuple(words)])


def niches(state: State, most: int, likeness: float = 0.6) -> list[Node]:
    """Return the best node of each kind, best first. Programs are of a kind if they share most pairs of words."""
    elites: list[Node] = []
    for node in state.ranked:
        own = _shingles(node.source)
        if all(len(own & _shingles(e.source)) < likeness * len(own | _shingles(e.source)) for e in elites):
            elites.append(node)
            if len(elites) == most:
                break
    return elites


class OperatorPolicy(ABC):
    @abstractmethod
    def propose(self, state: State, selection: Selection | None) -> Action | None:
        """Return the next action. `None` waits for those in flight or, if there are none, ends the search."""


class Greedy(OperatorPolicy):
    """Drafts without a node, debugs a broken one, tunes a new program `tunings` times, and else improves."""

    tunings = 6

    def __init__(self, *, tunings: int | None = None) -> None:
        if tunings is not None:
            self.tunings = tunings

    def propose(self, state: State, selection: Selection | None) -> Action | None:
        if selection is None:
            return self._of_kind(state, "draft", None)
        node = state.node(selection.target_id)
        if node.is_broken:
            return self._of_kind(state, "debug", selection) or self._of_kind(state, "improve", selection)
        tuned = len(state.tunings(node)) - 1 + sum(action.operator == TUNE for action in state.in_flight)
        if node.space and (tuned < self.tunings or not state.operators):
            return Action(TUNE, node.id)
        merged = self._of_kind(state, "combine", selection) if selection.combine else None
        return merged or self._of_kind(state, "improve", selection) or self._of_kind(state, "draft", None)

    @staticmethod
    def _of_kind(state: State, kind: str, selection: Selection | None) -> Action | None:
        """Return an action by the least used operator of this kind, if there is one."""
        if not (names := [name for name, own in state.operators.items() if own == kind]):
            return None
        name = names[0]
        if len(names) > 1:
            name = min(names, key=lambda name: sum(node.operator == name for node in state.nodes))
        return Action(name, selection.target_id, selection.inspiration_ids) if selection else Action(name)
