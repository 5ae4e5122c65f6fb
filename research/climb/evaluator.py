"""The evaluation of a node: its gate, its runs and their scores."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from research import limits
from research._util.base_model import Frozen, digest
from research._util.files import scratch
from research._util.text import brief, printable, sentence, some
from research.climb.journal import Node
from research.climb.pinned_problem import PinnedProblem
from research.climb.scorer import Scorer
from research.errors import Rejected
from research.execution.run import RunSpec, SandboxResult, Slot
from research.experiment import gate, returns, suspicions
from research.experiment.questions import PinnedArm, PinnedBaseline
from research.experiment.samples import with_dicts
from research.workspace import layers, trees

Send: TypeAlias = Callable[[RunSpec], SandboxResult]
Runs: TypeAlias = list[tuple[RunSpec, SandboxResult]]
"""One evaluation before it is scored: a run for each scenario."""
Rows: TypeAlias = list[dict[str, Any]]
"""One evaluation, as it is stored: a row for each scenario."""


class GateResult(Frozen):
    refusal: str | None = None
    """The reason why the program must not run."""
    is_suspect: bool = False


@dataclass
class Evaluator:
    pinned_problem: PinnedProblem
    scorer: Scorer | None
    final_scorer: Scorer | None
    reaches_files: bool | None = None
    """True if any run so far has read a file that the search may change, and `None` if that is not known."""

    def check(self, node: Node) -> GateResult:
        """Refuse a program that is too large, does not parse, changes what it may not, or looks like a cheat."""
        pinned = self.pinned_problem.for_search
        try:
            if sum(len(file.content) for file in node.files.values() if file) > limits.SOLUTION_BYTES:
                raise Rejected(f"its files are over {limits.SOLUTION_BYTES // limits.MIB} MiB")
            workspace = self.pinned_problem.workspace(node.files)
            arm = pinned.baseline.model_copy(update={"workspace": workspace})
            gate.check_program(pinned, arm)
        except Rejected as error:
            return GateResult(refusal=sentence(str(error)))
        # A script's scorer runs outside its sandbox, where nothing that the script does can reach it.
        if self.pinned_problem.problem.workspace and (found := next(suspicions.of_code(pinned, arm), None)):
            return GateResult(refusal=f"{found.reason} {found.action('search again')}", is_suspect=True)
        return GateResult()

    def gate_key(self, node: Node) -> object:
        """Return all that `check` depends on."""
        return [
            sys.version,
            self.pinned_problem.for_search.group,
            self.pinned_problem.design,
            content_hash(node),
        ]

    def arm(self, node: Node, pinned: PinnedBaseline) -> PinnedArm:
        watched = tuple(dict.fromkeys((*pinned.baseline.watched, *node.files)))
        is_watched = self.pinned_problem.problem.workspace and len(watched) < limits.WATCHED_FILES
        workspace = self.pinned_problem.workspace(node.files)
        return pinned.baseline.model_copy(
            update={"workspace": workspace, "watched": watched if is_watched else ()}
        )

    def run(
        self,
        node: Node,
        slot: Slot,
        send: Send,
        *,
        final: bool,
        seconds: float = math.inf,
        padding: Callable[[PinnedArm], PinnedArm] | None = None,
        traced: bool = False,
    ) -> Runs:
        """Run the node's scenarios in turn, until one fails. Together they get at most `seconds`."""
        problem = self.pinned_problem.problem
        pinned = self.pinned_problem.for_confirmation if final else self.pinned_problem.for_search
        arm = padding(self.arm(node, pinned)) if padding else self.arm(node, pinned)
        script = {"procedure": "research.climb.outputs:produce", "arguments": {"outputs": problem.outputs}}
        runs: Runs = []
        deadline = time.monotonic() + seconds
        for scenario in pinned.design.scenarios:
            timeout = min(scenario.timeout, max(1, deadline - time.monotonic()))
            spec = pinned.timed_run(
                arm,
                keeps_output=not padding,
                name=f"{node.id} ({node.operator}), {scenario.id}, {'confirm' if final else 'search'} {slot.round}",
                subject=digest([arm.workspace, final, traced]),
                slot=slot,
                scenario=scenario.model_copy(update={"timeout": timeout}),
                metrics=tuple(metric.name for metric in pinned.design.metrics),
                watch_command=not self.reaches_files,
                **(script if self.scorer else returns.procedure(pinned) if traced else {}),
            )
            result = send(spec)
            if result.read is not None and not self.reaches_files:
                self.reaches_files = bool(result.read)
            if timeout < scenario.timeout and result.timed_out:
                result = _failed(result, "was still running when the search's time ended")
            runs.append((spec, result))
            if result.status != "ok":
                break
        return runs

    def score(self, runs: Runs, *, final: bool, **labels: object) -> Rows:
        """Return the scored runs' rows. `labels` are the columns that place them in the search."""
        scorer = self.final_scorer if final else self.scorer
        return [self._scored(result, scorer).row(spec, spec.slot.series, **labels) for spec, result in runs]

    def _scored(self, result: SandboxResult, scorer: Scorer | None) -> SandboxResult:
        if scorer is None or result.status != "ok":
            return result
        names = [name.removeprefix("./") for name in result.files]
        outputs = self.pinned_problem.problem.outputs
        missing = [path for path in outputs if not any(f"{name}/".startswith(f"{path}/") for name in names)]
        try:
            if missing:
                most = limits.EXPORT_BYTES // limits.MIB
                return _failed(result, f"did not write {some(missing)} as a regular file of up to {most} MiB")
            with scratch() as folder:
                for name, content in result.files.items():
                    with suppress(Rejected, OSError):
                        trees.put(folder / layers.inside(name), "file", content)
                score = scorer(folder)
        except Rejected as error:
            return _failed(result, f"could not be scored: {brief(str(error), 1000)}")
        metric = self.pinned_problem.design.metrics[0].name
        if isinstance(score, dict):
            return result.model_copy(update={"cases": {metric: {printable(c): v for c, v in score.items()}}})
        return result.model_copy(update={"metrics": {metric: score}})


def content_hash(node: Node) -> str:
    return digest({path: file and trees.describe(*file) for path, file in node.files.items()})


def _failed(result: SandboxResult, error: str) -> SandboxResult:
    return result.model_copy(update={"status": "failed", "error": error})


def by_scenario(rows: Rows) -> dict[str, dict[str, Any]]:
    return {each["scenario"]: with_dicts(each) for each in rows}
