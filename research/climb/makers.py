"""From an action to a node's files: through a tuner, or through an operator and the agent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from research._util.text import brief, sentence, some
from research.climb import parameters
from research.climb.authors import Assignment, Author, Written
from research.climb.evaluator import Rows, Send
from research.climb.journal import BASELINE, TUNE, Action, Node, State
from research.climb.operators import CONTRACT, Attempt, OperatorContext
from research.climb.pinned_problem import PinnedProblem
from research.climb.problem import SOLUTION
from research.climb.strategy import Strategy
from research.climb.tuners import Trial
from research.errors import Rejected, UsageError
from research.execution.run import Slot
from research.workspace.layers import File

Write: TypeAlias = Callable[[Callable[[], Slot], float, Send], tuple[Node, Rows]]
"""The slow part of making a node, done without the journal's lock. It takes a source of slots and the time left."""


@dataclass
class Maker:
    pinned_problem: PinnedProblem
    strategy: Strategy
    author: Author | None
    contract: str

    @property
    def baseline(self) -> Mapping[str, File | None] | None:
        return self.pinned_problem.start

    def prepare(self, action: Action, state: State) -> Write:
        target = state.node(action.target_id) if action.target_id else None
        node = Node("", action.operator, action.target_id, tuple(action.inspiration_ids))
        if action.operator == BASELINE:
            node.files = self.baseline or {}
        elif action.operator == TUNE and target:
            self._tune(node, target, state)
        else:
            inspirations = [state.node(name) for name in action.inspiration_ids]
            context = OperatorContext(self.pinned_problem.problem, state, action, target, inspirations)
            attempt = self.strategy.operator(action.operator).prepare(context)
            if not (isinstance(attempt, Attempt) and isinstance(attempt.prompt, str)):
                raise UsageError(
                    f"The operator {action.operator} returned {brief(repr(attempt))}. Return an Attempt with a prompt."
                )
            return lambda slot, seconds, send: self._write(node, attempt, target, slot(), seconds, send)
        return lambda *_: (node, [])

    def _tune(self, node: Node, target: Node, state: State) -> None:
        sign = 1 if state.higher_is_better else -1
        family = state.tunings(target)
        trials = [
            Trial(each.params, None if each.val_score is None else sign * each.val_score) for each in family
        ]
        tuner = self.strategy.tuner
        asked: object = tuner.ask(target.space, trials, state.chance().getrandbits(32))
        pairs = asked.items() if isinstance(asked, Mapping) else ()
        values = {k: v.item() if isinstance(v, np.generic) else v for k, v in pairs}
        are_valid = all(k in target.space and isinstance(v, parameters.Value) for k, v in values.items())
        if not (values and are_valid):
            raise UsageError(
                f"{type(tuner).__name__}.ask returned {brief(repr(asked))}. Return a dict of numbers, text or "
                f"booleans for {some(target.space)}."
            )
        node.files = parameters.with_values(target.files, values)
        node.note = brief(", ".join(f"{name} = {value!r}" for name, value in node.params.items()), 500)

    def _write(
        self, node: Node, attempt: Attempt, target: Node | None, slot: Slot, seconds: float, send: Send
    ) -> tuple[Node, Rows]:
        if self.author is None:
            raise UsageError(f"The operator {node.operator} needs an agent. Pass agent=, or set [model].")
        text = attempt.prompt if CONTRACT in attempt.prompt else f"{attempt.prompt}\n\n{CONTRACT}"
        blank = self.baseline if self.pinned_problem.problem.workspace else None
        start = target.files if target and attempt.copy_parent else blank or {}
        prompt = text.replace(CONTRACT, self.contract, 1)
        assignment = Assignment(prompt, self.pinned_problem.workspace(start), slot, max(1, seconds), send)
        written = self.author.write(assignment)
        node.note, node.tokens, node.cost_usd = brief(written.note, 1000), written.tokens, written.cost_usd
        try:
            node.files = self._kept(start, written)
        except Rejected as error:
            node.status, node.error = "rejected", sentence(str(error))
        is_empty = self.pinned_problem.problem.score and not node.files.get(SOLUTION)
        if is_empty or (written.error and node.files == start):
            cause = written.error or f"it wrote no {SOLUTION}"
            node.status, node.error = "unwritten", sentence(brief(cause, 1000))
        return node, list(written.rows)

    def _kept(self, start: Mapping[str, File | None], written: Written) -> dict[str, File | None]:
        """Return the node's files. New files outside `mutable` are dropped as scratch; the gate judges the rest."""
        base, listed = self.pinned_problem.base, self.baseline or {}
        permitted = set(self.pinned_problem.permitted(list(written.changes)))
        files = {**start, **{p: f for p, f in written.changes.items() if p in permitted or base.file(p)}}
        self.pinned_problem.workspace(files)  # Raises `Rejected` for a bad path.
        return {path: file for path, file in files.items() if path in listed or file != base.file(path)}
