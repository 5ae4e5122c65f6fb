"""All that has happened in a search. Policies see this and nothing else, and never a confirmation's scores."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

from research._util.text import brief
from research.climb import parameters
from research.errors import UsageError
from research.stats.lineage import Lineage, LineageStep
from research.stats.series import mean
from research.workspace.layers import File

Status: TypeAlias = Literal[
    "pending", "ok", "failed", "incorrect", "suspect", "rejected", "duplicate", "unwritten", "transport-error"
]
BASELINE, MEASURE, TUNE = "baseline", "measure", "tune"
"""The built-in operators, which need no agent."""
_REFIT_EVERY = 8


@dataclass(frozen=True)
class Action:
    operator: str
    target_id: str | None = None
    inspiration_ids: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        others: object = self.inspiration_ids
        names = (self.operator, self.target_id or "", *others) if isinstance(others, list | tuple) else None
        if not (names and all(isinstance(name, str) for name in names)):
            raise UsageError(
                f"An Action takes an operator's name, a node's id and a tuple of ids, not {brief(repr(self))}."
            )


@dataclass(eq=False)
class Node:
    """One candidate. Only the harness may change it."""

    id: str
    operator: str
    parent_id: str | None = None
    inspiration_ids: tuple[str, ...] = ()
    files: Mapping[str, File | None] = field(default_factory=dict, repr=False)
    """The solution or, in a repository, the files that differ from the baseline or declare parameters."""
    note: str = ""
    """What its author says that it did."""
    status: Status = "pending"
    error: str | None = None
    output: str = field(default="", repr=False)
    """The end of what its last run printed."""
    scores: tuple[float, ...] = ()
    val_score: float | None = None
    """Its score or, under noise, an estimate that discounts luck."""
    uncertainty: float = 0
    """The standard deviation of that estimate."""
    tokens: int = 0
    cost_usd: float = 0
    seconds: float = 0
    """The time at which it was made, from the start of the search."""
    first_round: int | None = field(default=None, repr=False)
    """The round of its first run. It is stored before that run, so a resumed search finds the run in the cache."""

    @property
    def is_broken(self) -> bool:
        return self.status in ("failed", "rejected")

    @property
    def is_barred(self) -> bool:
        """True if nothing may be built on it, not even a repair."""
        return self.status in ("incorrect", "suspect")

    @cached_property
    def source(self) -> str:
        texts = {path: file.content.decode(errors="replace") for path, file in self.files.items() if file}
        return "".join(
            texts.values() if len(texts) < 2 else (f"--- {p}\n{text}\n" for p, text in texts.items())
        )

    @cached_property
    def space(self) -> dict[str, parameters.Parameter]:
        return parameters.declared(self.files)

    @property
    def params(self) -> dict[str, parameters.Value]:
        return {name: parameter.value for name, parameter in self.space.items()}


class NewBest(NamedTuple):
    seconds: float
    id: str
    val_score: float


class Standing(NamedTuple):
    """The best node after some evaluation."""

    evaluations: int
    seconds: float
    id: str
    val_score: float
    uncertainty: float


@dataclass
class State:
    higher_is_better: bool = True
    seed: int = 0
    operators: Mapping[str, str] = field(default_factory=dict)
    """The kind of each operator, by name. There are none without an agent."""
    nodes: list[Node] = field(default_factory=list)
    """All nodes, oldest first."""
    in_flight: list[Action] = field(default_factory=list)
    evaluations: int = 0
    noise: float = 0
    """The standard deviation of a score. It is zero while scores repeat."""
    ranked: Sequence[Node] = ()
    """The nodes that work, the most promising first."""
    standings: list[Standing] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._by_id: dict[str, Node] = {}
        self._children: dict[str | None, list[Node]] = {}
        self._step: tuple[int, LineageStep] | None = None

    def node(self, node_id: str) -> Node:
        if node_id not in self._by_id:
            raise UsageError(f"The search has no node {node_id!r}. Take an id from state.nodes.")
        return self._by_id[node_id]

    def children(self, node_id: str | None) -> Sequence[Node]:
        """Return the node's children or, for `None`, the roots."""
        return self._children.get(node_id, ())

    def ancestry(self, node: Node) -> Iterator[Node]:
        """Yield the node, its parent, and so on."""
        yield node
        while node.parent_id:
            yield (node := self._by_id[node.parent_id])

    def tunings(self, node: Node) -> list[Node]:
        """Return the untuned program that this node comes from, and all of its tunings."""
        family = [next(older for older in self.ancestry(node) if older.operator != TUNE)]
        for member in family:
            family += [child for child in self.children(member.id) if child.operator == TUNE]
        return family

    @property
    def best(self) -> Node | None:
        """The best node. Under noise, nodes with several scores come before those with one."""
        proven = (node for node in self.ranked if len(node.scores) > 1 or not self.noise)
        return next(proven, self.ranked[0] if self.ranked else None)

    @property
    def history(self) -> list[NewBest]:
        firsts = (next(alike) for _, alike in groupby(self.standings, key=lambda standing: standing.id))
        return [NewBest(first.seconds, first.id, first.val_score) for first in firsts]

    def chance(self) -> random.Random:
        """Return a random generator whose seed depends only on the journal."""
        return random.Random(f"{self.seed} {len(self.nodes)} {len(self.in_flight)} {self.evaluations}")

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        self._by_id[node.id] = node
        self._children.setdefault(node.parent_id, []).append(node)

    def estimate(self) -> None:
        """Bring the estimates and the ranking up to date with the scores."""
        sign = 1 if self.higher_is_better else -1
        working = [node for node in self.nodes if node.status == "ok"]
        if any(len(set(node.scores)) > 1 for node in working if len(node.scores) > 1):
            places = {node.id: place for place, node in enumerate(working)}
            for node in self.nodes:  # A repair is a step from the last program that worked.
                if node.id not in places and node.parent_id in places:
                    places[node.id] = places[node.parent_id]
            lineage = Lineage(
                [places.get(node.parent_id or "") for node in working],
                [[sign * score for score in node.scores] for node in working],
            )
            if self._step is None or self._step[0] != self.evaluations // _REFIT_EVERY:
                self._step = self.evaluations // _REFIT_EVERY, lineage.step()
            self.noise = lineage.noise
            for node, belief in zip(working, lineage.beliefs(self._step[1]), strict=True):
                node.val_score, node.uncertainty = sign * belief.mean, belief.sd
        else:
            self.noise = 0
            for node in working:
                node.val_score, node.uncertainty = mean(node.scores), 0
        self.ranked = sorted(working, key=lambda node: -sign * (node.val_score or 0))
