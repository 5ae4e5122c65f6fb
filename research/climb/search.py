"""One search: it chooses actions, makes their nodes, and takes in their scores. Any thread may call it."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from research._util.text import brief, sentence
from research.climb import record
from research.climb.budget import Spend
from research.climb.evaluator import Evaluator, Rows, Runs, Send, content_hash
from research.climb.inspector import Inspector
from research.climb.journal import BASELINE, MEASURE, Action, Node, Standing, State, Status
from research.climb.makers import Maker
from research.climb.objective import Objective
from research.climb.pace import Pace, moving_mean
from research.climb.record import Recorder
from research.climb.strategy import Strategy
from research.errors import Cancelled, OverBudget
from research.execution.run import Slot
from research.experiment import checks
from research.experiment.samples import Unusable
from research.stats.rounds import round_seed

_MOST_ALIKE = 3
_FAULTS = {"unwritten": "wrote nothing", "transport-error": "found no working sandbox"}
_MOST_UNSCORED = 30


@dataclass
class Search:
    series: str
    state: State
    strategy: Strategy
    pace: Pace
    maker: Maker
    evaluator: Evaluator
    inspector: Inspector
    objective: Objective
    recorder: Recorder
    confirmations: list[Rows] = field(default_factory=list)
    follow_ups: list[Rows] = field(default_factory=list)
    """The runs that followed the best program's win. They are no evaluations."""
    stalled: str | None = None
    refusal: OverBudget | None = None
    is_closed: bool = False

    def __post_init__(self) -> None:
        self._changed = threading.Condition()
        self._twins: dict[str, str] = {}
        self._slots = 0
        self._unscored: list[Node] = []

    def replay(self, nodes: Sequence[Node], evaluations: Sequence[Rows], standings: list[Standing]) -> None:
        for node in nodes:
            self._twins.setdefault(content_hash(node), node.id)
            self.state.add(node)
            if node.first_round is not None:
                self._slots = max(self._slots, node.first_round + 1)
        for rows in evaluations:
            if rows[0]["group"]:  # It names the best program.
                (self.confirmations if rows[0]["stage"] == "confirm" else self.follow_ups).append(rows)
                continue
            self._slots = max(self._slots, rows[0]["round"] + 1)
            if rows[0]["stage"] == "search":
                self._take(self.state.node(rows[0]["hypothesis_id"]), rows)
            elif rows[0]["stage"] != "attempt":
                self._take_aside(self.state.node(rows[0]["hypothesis_id"]), rows)
        self.state.standings = standings
        self.state.estimate()
        self.pace.began -= max([0, *(node.seconds for node in nodes), *(each.seconds for each in standings)])

    @property
    def evaluations(self) -> int:
        return self.state.evaluations + len(self.confirmations)

    @property
    def spend(self) -> Spend:
        nodes = self.state.nodes
        tokens, cost = sum(node.tokens for node in nodes), sum(node.cost_usd for node in nodes)
        return Spend(evaluations=self.evaluations, tokens=tokens, cost_usd=cost, seconds=self.pace.elapsed)

    @property
    def has_room(self) -> bool:
        if self.is_closed or self.stalled or self.refusal or self.confirmations:
            return False
        return self.pace.allows(self.evaluations, len(self.state.in_flight), noisy=bool(self.state.noise))

    def propose(self) -> Action | None:
        """Return the next action, without changing anything."""
        state = self.state
        with self._changed:
            if not self.has_room:
                return None
            if self.maker.baseline is not None and not (state.nodes and state.nodes[0].status == "ok"):
                if state.in_flight or (state.nodes and state.nodes[0].status != "pending"):
                    return None
                return Action(MEASURE, state.nodes[0].id) if state.nodes else Action(BASELINE)
            left = None if state.in_flight else next((n for n in state.nodes if n.status == "pending"), None)
            if left:
                return Action(MEASURE, left.id)  # It was made before a kill.
            return self.strategy.next_action(state, may_repeat=self.pace.may_repeat)

    def claim(self, action: Action | None = None) -> Action | None:
        """Put this action in flight, or else the next, which may mean waiting. `release` must follow."""
        with self._changed:
            while not (action := action or self.propose()) and self.state.in_flight and not self.is_closed:
                self._changed.wait(1)
            if action:
                self.state.in_flight.append(action)
            return action

    def release(self, action: Action) -> None:
        with self._changed:
            self.state.in_flight.remove(action)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            if not self.is_closed:
                self.is_closed = True
                self.pace.pause()
                self.recorder.flush(now=True)
                self.recorder.write_candidates()

    def _new_round(self) -> int:
        with self._changed:
            self._slots += 1
            return self._slots - 1

    def slot(self, node: Node | None = None) -> Slot:
        """Return a new slot, or the one that is reserved for this node's first run."""
        reserved = node.first_round if node and node.status == "pending" else None
        number = self._new_round() if reserved is None else reserved
        seed = round_seed(
            self.state.seed, 0 if reserved is not None and self.inspector.needs_one_seed else number
        )
        return Slot(series=self.series, round=number, position=0, seed=seed)

    def make(self, action: Action, send: Send) -> tuple[Node, Rows]:
        """Return a new node, which has no id until it is admitted, and the rows of the runs that wrote it."""
        with self._changed:
            write = self.maker.prepare(action, self.state)
        began = time.monotonic()
        made = write(self.slot, self.pace.seconds_to_search(noisy=bool(self.state.noise)), send)
        self.pace.attempt_s = moving_mean(self.pace.attempt_s, time.monotonic() - began)
        return made

    def admit(self, node: Node, rows: Rows) -> None:
        """Give the node an id and store it. It stays `pending` only if it is worth a sandbox."""
        with self._changed:
            self._require_open()
            node.id, node.seconds = f"n{len(self.state.nodes) + 1}", self.pace.elapsed
            twin = (
                node.id if node.status == "unwritten" else self._twins.setdefault(content_hash(node), node.id)
            )
            if twin != node.id:
                node.status, node.error = "duplicate", f"It is the same as {twin}."
            node.first_round = self._new_round() if node.status == "pending" else None
            self.state.add(node)
            self.recorder.add("nodes", [record.node_row(node)])
            self.recorder.add("reps", [row | {"hypothesis_id": node.id} for row in rows])
            self.recorder.flush(now=self.pace.evaluation_s > record.FLUSH_SECONDS)
            if node.status != "pending":
                self._note(node, is_scored=False)

    def _note(self, node: Node, *, is_scored: bool) -> None:
        self._unscored = [] if is_scored else [*self._unscored, node]
        self.stalled = self.stalled or _stall(self._unscored)

    def check(self, node: Node, send: Send) -> None:
        """Run a new node's check. It stays `pending` only if it passes."""
        if node.id not in self.inspector.checked and (rows := self.inspector.check(node, send)):
            self._keep_aside(node, rows)

    def _keep_aside(self, node: Node, rows: Rows) -> None:
        with self._changed:
            self._require_open()
            was_pending = node.status == "pending"
            self._take_aside(node, rows)
            if was_pending and node.status != "pending":
                self._note(node, is_scored=False)
            self.recorder.add("reps", rows)

    def _take_aside(self, node: Node, rows: Rows) -> None:
        """Take in runs that give no score: a check, a trace, or a repeat of the baseline."""
        self.inspector.note(node, rows)
        is_new = node.status == "pending" and rows[0]["stage"] == checks.STAGE
        if is_new and (fault := checks.fault(rows[0], is_baseline=False)):
            name, node.error = fault
            node.output = checks.output(rows[0])
            if name == "incorrect":
                node.error = sentence(f"It fails the check, which {rows[0]['error']}")
            node.status = cast(
                Status, "failed" if name == "incorrect" and node.operator == BASELINE else name
            )

    def run(self, node: Node, send: Send) -> Runs:
        """Run a node. A new program gets only the time that is left; one that has worked is never cut short."""
        left = self.pace.seconds_to_search(noisy=bool(self.state.noise)) + self.pace.evaluation_s
        is_new = not node.scores and node.operator != BASELINE
        seconds = max(1, left) if is_new else math.inf
        return self.evaluator.run(node, self.slot(node), send, final=False, seconds=seconds)

    def score(self, node: Node, runs: Runs, began: float, send: Send) -> None:
        rows = self.evaluator.score(runs, final=False, hypothesis_id=node.id, arm="treatment", stage="search")
        took = time.monotonic() - began
        if node.status == "pending":
            rows[0]["suspicion"] = self.inspector.suspicion(node, rows, send, self._keep_aside)
        with self._changed:
            self._require_open()
            self._take(node, rows)
            self._note(node, is_scored=node.status != "transport-error")
            if node.status == "ok":
                self.pace.evaluation_s = moving_mean(self.pace.evaluation_s, took)
            self.state.estimate()
            self.recorder.add("reps", rows)
            if best := self.state.best:
                standing = Standing(
                    self.evaluations, self.pace.elapsed, best.id, best.val_score or 0, best.uncertainty
                )
                self.state.standings.append(standing)
                self.recorder.add("standings", [standing._asdict()])
            self.recorder.flush(now=self.pace.attempt_s > record.FLUSH_SECONDS)

    def _take(self, node: Node, rows: Rows) -> None:
        """Add an evaluation to its node. A program that fails once is out, however well it did before."""
        self.state.evaluations += 1
        node.output = f"{rows[-1]['stdout_tail']}\n{rows[-1]['stderr_tail']}".strip()
        self.inspector.note(node, rows)
        if suspicion := rows[0].get("suspicion"):
            node.status, node.error = "suspect", suspicion
            return
        try:
            node.scores += (self.objective.score(node.id, rows),)
            node.status = "ok" if node.status == "pending" else node.status
        except Unusable as problem:
            node.status = "transport-error" if problem.in_transport else "failed"
            node.error = brief(str(problem) if problem.in_transport else f"It {problem}", 2000)
            node.val_score = None

    def add_confirmations(self, evaluations: Sequence[Rows]) -> None:
        with self._changed:
            self._require_open()
            for rows in evaluations:
                (self.confirmations if rows[0]["stage"] == "confirm" else self.follow_ups).append(rows)
            self.recorder.add("reps", [row for rows in evaluations for row in rows])
            self.recorder.flush(now=True)

    def flush(self) -> None:
        with self._changed:
            if not self.is_closed:
                self.recorder.flush(now=True)

    def _require_open(self) -> None:
        if self.is_closed:
            raise Cancelled("The search is over.")


def _stall(unscored: Sequence[Node]) -> str | None:
    """Return a reason to end the search after these unscored attempts, before it pays for many more."""
    for status, fault in _FAULTS.items():
        if [node.status for node in unscored[-_MOST_ALIKE:]] == [status] * _MOST_ALIKE:
            return f"{_MOST_ALIKE} attempts in a row {fault}. The last: {unscored[-1].error}"
    if len(unscored) >= _MOST_UNSCORED:
        return f"{_MOST_UNSCORED} attempts in a row gave nothing new to run. The last: {unscored[-1].error}"
    return None
