"""The real work on a node: gating its files, and turning its runs into scores."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol, TypeAlias

from research import limits
from research._util.base_model import digest
from research._util.files import scratch
from research._util.text import brief, printable, some
from research.climb.journal import Node
from research.climb.pinned_problem import PinnedProblem
from research.climb.scorer import Scorer
from research.errors import Rejected
from research.execution.run import RunSpec, SandboxResult, Slot
from research.experiment import gate
from research.experiment.samples import SampleLayout, with_dicts
from research.workspace import layers, trees
from research.workspace.layers import File

Send: TypeAlias = Callable[[RunSpec], SandboxResult]
Rows: TypeAlias = list[dict[str, Any]]
"""One evaluation, as it is stored: a row for each scenario."""


class Evaluator(Protocol):
    """What a search needs of a `SandboxEvaluator`."""

    def check(self, files: Mapping[str, File | None]) -> None: ...

    def run(
        self, node: Node, slot: Slot, send: Send, *, final: bool, seconds: float = math.inf
    ) -> list[SandboxResult]: ...

    def score(self, results: Sequence[SandboxResult], *, final: bool) -> Rows: ...

    def layout(self, rows: Rows, *, final: bool) -> SampleLayout: ...


@dataclass
class SandboxEvaluator:
    pinned: PinnedProblem
    scorer: Scorer | None
    final_scorer: Scorer | None
    reaches_files: bool | None = None
    """Whether any run so far has read a file that the search may change. `None` if that is not known."""

    def check(self, files: Mapping[str, File | None]) -> None:
        """Raises `Rejected`."""
        pinned, question = self.pinned, self.pinned.question
        if sum(len(file.content) for file in files.values() if file) > limits.SOLUTION_BYTES:
            raise Rejected(f"its files are over {limits.SOLUTION_BYTES // limits.MIB} MiB")
        side = question.baseline.model_copy(update={"workspace": pinned.workspace(files)})
        gate.check_proposal(question.model_copy(update={"treatment": side}))

    def run(
        self, node: Node, slot: Slot, send: Send, *, final: bool, seconds: float = math.inf
    ) -> list[SandboxResult]:
        pinned = self.pinned
        question = pinned.final if final else pinned.question
        watched = tuple(dict.fromkeys((*question.baseline.watched, *node.files)))
        is_watched = pinned.problem.workspace and len(watched) < limits.WATCHED_FILES
        side = question.baseline.model_copy(
            update={"workspace": pinned.workspace(node.files), "watched": watched if is_watched else ()}
        )
        script = {
            "procedure": "research.climb.outputs:produce",
            "arguments": {"outputs": pinned.problem.outputs},
        }
        results: list[SandboxResult] = []
        deadline = time.monotonic() + seconds
        for scenario in question.hypothesis.scenarios:
            timeout = min(scenario.timeout, max(1, deadline - time.monotonic()))
            spec = question.run_spec(
                side,
                name=f"{node.id} ({node.operator}), {scenario.id}, {'confirm' if final else 'search'} {slot.round}",
                subject=digest([side.workspace, final]),
                slot=slot,
                scenario=scenario.model_copy(update={"timeout": timeout}),
                metrics=tuple(metric.name for metric in question.hypothesis.metrics),
                watch_command=not self.reaches_files,
                **(script if self.scorer else {}),
            )
            result = send(spec)
            if result.read is not None and not self.reaches_files:
                self.reaches_files = bool(result.read)
            if timeout < scenario.timeout and (result.error or "").startswith("timed out"):
                result = _failed(result, "was still running when the search's time ended")
            results.append(result)
            if result.status != "ok":
                break
        return results

    def score(self, results: Sequence[SandboxResult], *, final: bool) -> Rows:
        scenarios = (self.pinned.final if final else self.pinned.question).hypothesis.scenarios
        scorer = self.final_scorer if final else self.scorer
        return [
            row(self._scored(result, scorer) if scorer and result.status == "ok" else result, scenario.id)
            for result, scenario in zip(results, scenarios, strict=False)
        ]

    def _scored(self, result: SandboxResult, scorer: Scorer) -> SandboxResult:
        names = [name.removeprefix("./") for name in result.files]
        missing = [
            path
            for path in self.pinned.problem.outputs
            if not any(f"{n}/".startswith(f"{path}/") for n in names)
        ]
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
        metric = self.pinned.hypothesis.metrics[0].name
        if isinstance(score, dict):
            return result.model_copy(update={"cases": {metric: {printable(c): v for c, v in score.items()}}})
        return result.model_copy(update={"metrics": {metric: score}})

    def layout(self, rows: Rows, *, final: bool) -> SampleLayout:
        question = self.pinned.final if final else self.pinned.question
        return SampleLayout.of(question.hypothesis, [by_scenario(rows)])


def _failed(result: SandboxResult, error: str) -> SandboxResult:
    return result.model_copy(update={"status": "failed", "error": error})


def row(result: SandboxResult, scenario: str) -> dict[str, Any]:
    """Maps are lists of pairs, as they are when they come back from the store."""
    data = result.model_dump(exclude={"files", "notes"})
    pairs = {name: list(data[name].items()) for name in ("metrics", "cases", "benchmarks", "unreadable")}
    return data | pairs | {"scenario": scenario, "started_at": datetime.fromtimestamp(result.started_at, UTC)}


def by_scenario(rows: Rows) -> dict[str, dict[str, Any]]:
    return {each["scenario"]: with_dicts(each) for each in rows}


def labelled(rows: Rows, node: Node, slot: Slot, stage: str, **more: object) -> Rows:
    place = slot.model_dump(include={"round", "position", "seed"})
    labels: Mapping[str, object] = {
        "hypothesis_id": node.id,
        "arm": "treatment",
        "stage": stage,
        **place,
        **more,
    }
    return [{**row, **labels} for row in rows]
