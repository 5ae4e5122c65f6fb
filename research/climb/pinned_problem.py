"""A problem with its inputs pinned. A script is treated as a repository that holds one mutable file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_snake

from research._util.base_model import digest
from research._util.home import state_dir
from research.climb import parameters
from research.climb.hidden_scorers import without_scorers
from research.climb.identity import identity
from research.climb.problem import SOLUTION, Problem
from research.errors import Rejected, UsageError
from research.experiment import gate, preparation
from research.experiment.pinner import Pinner
from research.experiment.samples import higher_is_better
from research.experiment.seal import comparison_inputs
from research.limits import TUNABLE_BYTES
from research.llm.prompts import prompt
from research.spec.hypothesis import Design, Hypothesis, Shared
from research.spec.problems import explaining
from research.spec.project import CONFIG, Project
from research.workspace import layers
from research.workspace.layers import File, Workspace

_LISTED = 20


def _design(problem: Problem, project: Project, held_out: Mapping[str, Any]) -> Design:
    unused = Hypothesis.model_fields.keys() - Shared.model_fields.keys()  # Such as `tags`.
    keys = {key: value for key, value in problem.keys.items() if to_snake(key) not in unused}
    if problem.workspace:
        keys = {k: v for k, v in project.defaults.items() if to_snake(k) in Shared.model_fields} | keys
    else:
        direction = "higher-is-better" if problem.higher_is_better else "lower-is-better"
        scenario = {"id": "solution", "command": ["python3", SOLUTION], "timeout": problem.time_limit_s}
        keys = {
            "scenarios": scenario,
            "metrics": {"name": "score", "direction": direction},
            **keys,
            "workspace": str(state_dir("empty")),
            "mutable": [SOLUTION],
            "protected": [],
        }
    element = {to_snake(key): _plain(value) for key, value in keys.items()}
    element |= {"holdout": _plain(held_out)} if held_out else {}
    place = f", or in {project.show(project.root / CONFIG)}" if problem.workspace else ""
    with explaining(UsageError, f"{problem.name}: ", f". Set it in Problem(...){place}."):
        return Design.model_validate(element)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value.resolve()) if isinstance(value, Path) else value


class PinnedProblem:
    """The baseline is pinned twice, since the confirmation can have held-out scenarios and data."""

    def __init__(self, problem: Problem, project: Project) -> None:
        self.problem = problem
        held_out = problem.holdout if isinstance(problem.holdout, Mapping) else {}
        if other := held_out.keys() - {"scenarios", "data"}:
            raise UsageError(f"holdout has the key {min(other)!r}. It takes `scenarios` and `data`.")
        self.design = _design(problem, project, held_out)
        self.has_holdout = bool(problem.holdout or self.design.holdout)
        if not self.design.mutable:
            raise UsageError(
                f"Say what a search may change: set `mutable` in {project.show(project.root / CONFIG)}."
            )
        try:
            pinned = Pinner(project, [self.design]).baseline(self.design)
        except Rejected as error:
            raise UsageError(f"{problem.name}: {error}.") from None
        baselines = [pinned, pinned.for_confirmation()]
        mutable = self.permitted(baselines[0].baseline.workspace.paths())
        self.for_search, self.for_confirmation = (
            preparation.for_search(without_scorers(each, problem), mutable) for each in baselines
        )
        self.base = self.for_search.baseline.workspace
        self.higher_is_better = higher_is_better(self.design.scenarios[0], self.design.metrics[0])
        inputs = [digest(comparison_inputs(each, each.baseline)) for each in baselines]
        scorers = [identity(problem.score), identity(problem.holdout), problem.outputs, problem.baseline]
        self.seal = digest([*inputs, self.design.mutable, scorers])
        self.start = self._start()

    def _start(self) -> dict[str, File | None] | None:
        """Return the files of the baseline's node, if the baseline is a program."""
        if isinstance(self.problem.baseline, str):
            return {SOLUTION: File("file", self.problem.baseline.encode())}
        if not self.problem.workspace:
            return None
        files = {path: self.base.file(path) for path in self.permitted(self.base.paths())}
        small = {path: file for path, file in files.items() if file and len(file.content) < TUNABLE_BYTES}
        return {path: file for path, file in small.items() if parameters.declared({path: file})}

    def permitted(self, paths: list[str]) -> list[str]:
        """Return those of the paths that a program may change."""
        return gate.permitted(self.design, (), paths)

    def workspace(self, files: Mapping[str, File | None]) -> Workspace:
        return layers.with_files(self.base, files)

    def contract(self, lessons: list[str]) -> str:
        """Return the problem and its rules, as every prompt states them."""
        data = {
            place: sorted(path.name for path in source.iterdir())[:_LISTED] if source.is_dir() else []
            for place, source in self.for_search.mounts.items()
            if place in self.for_search.sealed["data"]
        }
        return prompt(__package__, "contract.md", **vars(self), data=data, lessons=lessons)
