"""Keeps a search from building on a program that fails the check, or that does other work than the baseline."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from research.climb.evaluator import Evaluator, Rows, Send
from research.climb.journal import BASELINE, Node
from research.execution.run import Slot
from research.experiment import checks, returns, same_output, suspicions
from research.experiment.questions import PinnedArm
from research.experiment.same_output import MissingRun


@dataclass
class Inspector:
    evaluator: Evaluator
    series: str
    baseline: Node | None = None
    """The baseline's node, once a repository's has run."""
    reference: Rows = field(default_factory=list)
    """The baseline's runs and checks, from which the parts of its output that repeat are learnt."""
    checked: dict[str, Rows] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._pinned = self.evaluator.pinned_problem.for_search
        self._turn = threading.Lock()

    @property
    def needs_one_seed(self) -> bool:
        """True if each program's first run must have the baseline's seed, so that their outputs can be compared."""
        design = self._pinned.design
        is_whole = any(same_output.extent(design, scenario) == "all" for scenario in design.scenarios)
        return is_whole and bool(self.evaluator.pinned_problem.problem.workspace)

    def note(self, node: Node, rows: Rows) -> None:
        """Take in a node's stored runs."""
        if rows[0]["stage"] == checks.STAGE:
            self.checked[node.id] = rows
        if node.operator == BASELINE and self.evaluator.pinned_problem.problem.workspace:
            self.baseline, self.reference = node, [*self.reference, *rows]

    def check(self, node: Node, send: Send, repeat: int = 0) -> Rows:
        """Run the node's check, if there is one."""
        if not self._pinned.design.check:
            return []
        arm = self._arm(node)
        subject = checks.subject(self._pinned, arm)
        spec = checks.spec(
            self._pinned, arm, name=node.id, subject=subject, series=self.series, repeat=repeat
        )
        side = "baseline" if node.operator == BASELINE else "treatment"
        return [send(spec).row(spec, self.series, hypothesis_id=node.id, arm=side, stage=checks.STAGE)]

    def _arm(self, node: Node) -> PinnedArm:
        return self.evaluator.arm(node, self._pinned)

    def suspicion(self, node: Node, rows: Rows, send: Send, keep: Callable[[Node, Rows], None]) -> str | None:
        """Return why a node's first runs are suspect. `keep` stores the further runs that it takes to tell."""
        if self.baseline is None or node is self.baseline or any(row["status"] != "ok" for row in rows):
            return None
        ours = [*rows, *self.checked.get(node.id, ())]
        traces = returns.can_be_traced(self._pinned, self._arm(node))
        while True:
            with self._turn:
                found = suspicions.of_runs(self._pinned.design, ours, self.reference, traces=traces)
                if found.suspicion or not found.missing:
                    return (
                        found.suspicion
                        and f"{found.suspicion.reason} {found.suspicion.action('search again')}"
                    )
                if (missing := found.missing[0]).is_baseline:
                    keep(self.baseline, made := self._run(self.baseline, missing, send))
            if not missing.is_baseline:
                keep(node, made := self._run(node, missing, send))
                ours += made
            # A failed trace is judged like any other. A failed repeat would be asked for again and again.
            if missing.stage != returns.STAGE and any(row["status"] != "ok" for row in made):
                return None

    def _run(self, node: Node, missing: MissingRun, send: Send) -> Rows:
        number = len(self.reference)
        if missing.stage == checks.STAGE:
            return self.check(node, send, number)
        slot = Slot(series=self.series, round=number, position=1, seed=missing.seed)
        runs = self.evaluator.run(node, slot, send, final=False, traced=missing.stage == returns.STAGE)
        arm = "baseline" if missing.is_baseline else "treatment"
        return self.evaluator.score(runs, final=False, hypothesis_id=node.id, arm=arm, stage=missing.stage)
