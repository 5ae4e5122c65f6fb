"""A problem with its inputs pinned. A script is treated as a repository that holds one mutable file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from research._util.base_model import digest
from research._util.home import state_dir
from research.climb import holdout, parameters
from research.climb.identity import identity
from research.climb.problem import SOLUTION, Problem
from research.errors import Rejected, UsageError
from research.experiment import gate, preparation
from research.experiment.pinner import Pinner
from research.experiment.samples import higher_is_better
from research.limits import TUNABLE_BYTES
from research.llm.prompts import prompt
from research.spec.hypothesis import Hypothesis, Shared
from research.spec.problems import explain
from research.spec.project import CONFIG, Project
from research.workspace import layers
from research.workspace.layers import File, Workspace

_LISTED = 20


def _hypothesis(problem: Problem, project: Project, held_out: Mapping[str, Any]) -> Hypothesis:
    keys = problem.keys
    if problem.workspace:
        keys = {
            key: value for key, value in project.defaults.items() if to_snake(key) in Shared.model_fields
        } | keys
    else:
        direction = "higher-is-better" if problem.higher_is_better else "lower-is-better"
        keys = {
            "scenarios": {
                "id": "solution",
                "command": ["python3", SOLUTION],
                "timeout": problem.time_limit_s,
            },
            "metrics": {"name": "score", "direction": direction},
            **keys,
            "workspace": str(state_dir("empty")),
            "mutable": [SOLUTION],
            "protected": [],
        }
    element = {to_snake(key): _plain(value) for key, value in (*keys.items(), *held_out.items())}
    try:
        return Hypothesis.model_validate(
            element | {"id": problem.id, "description": "." * 20, "treatment": {}}
        )
    except ValidationError as error:
        place = f", or in {project.show(project.root / CONFIG)}" * bool(problem.workspace)
        raise UsageError(f"{problem.name}: {explain(error)}. Set it in Problem(...){place}.") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value.resolve()) if isinstance(value, Path) else value


class PinnedProblem:
    def __init__(self, problem: Problem, project: Project) -> None:
        self.problem = problem
        held_out = problem.holdout if isinstance(problem.holdout, Mapping) else {}
        if other := held_out.keys() - {"scenarios", "data"}:
            raise UsageError(f"holdout has the key {min(other)!r}. It takes `scenarios` and `data`.")
        hypotheses = [_hypothesis(problem, project, {}), _hypothesis(problem, project, held_out)]
        hypotheses[1] = hypotheses[1].model_copy(update={"data": hypotheses[0].data | hypotheses[1].data})
        if not hypotheses[0].mutable:
            raise UsageError(
                f"Say what a search may change: set `mutable` in {project.show(project.root / CONFIG)}."
            )
        pinner = Pinner(project, hypotheses)
        pinner.hide(name for hypothesis in hypotheses for name in hypothesis.data.values())
        try:
            questions = [pinner.question(each, 0) for each in hypotheses]
        except Rejected as error:
            raise UsageError(f"{problem.name}: {error}.") from None
        holdout.require_held_out(*questions)
        self.hypothesis = hypotheses[0]
        mutable = self.permitted(questions[0].baseline.workspace.paths())
        self.question, self.final = (
            preparation.for_search(holdout.without_scorers(each, problem), mutable) for each in questions
        )
        self.base = self.question.baseline.workspace
        self.higher_is_better = higher_is_better(self.hypothesis.scenarios[0], self.hypothesis.metrics[0])
        scorers = [identity(problem.score), identity(problem.holdout), problem.outputs, problem.baseline]
        self.seal = digest([self.question.basis, self.final.basis, self.hypothesis.mutable, scorers])
        self.start = self._start()

    def _start(self) -> dict[str, File | None] | None:
        """The files of the baseline's node, if the baseline is a program."""
        if isinstance(self.problem.baseline, str):
            return {SOLUTION: File("file", self.problem.baseline.encode())}
        if not self.problem.workspace:
            return None
        files = {path: self.base.file(path) for path in self.permitted(self.base.paths())}
        small = {path: file for path, file in files.items() if file and len(file.content) < TUNABLE_BYTES}
        return {path: file for path, file in small.items() if parameters.declared({path: file})}

    def permitted(self, paths: list[str]) -> list[str]:
        return gate.permitted(self.hypothesis, (), paths)

    def workspace(self, files: Mapping[str, File | None]) -> Workspace:
        return layers.with_files(self.base, files)

    def contract(self, lessons: list[str]) -> str:
        data = {
            place: sorted(path.name for path in source.iterdir())[:_LISTED] if source.is_dir() else []
            for place, source in self.question.mounts.items()
            if place in self.question.sealed["data"]
        }
        return prompt(
            __package__,
            "contract.md",
            **vars(self),
            mutable=self.hypothesis.mutable,
            data=data,
            lessons=lessons,
        )
