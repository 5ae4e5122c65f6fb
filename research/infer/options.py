"""The options of the `infer` flow, and where its results go."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictInt

from research.sandbox import machine
from research.spec.fields import Name, OneOrMany, Seconds, Section, folded
from research.spec.flow_options import MODEL, FlowOptions
from research.spec.hypothesis import Count
from research.spec.option import Option
from research.spec.project import Project, comparisons_folder

_MOST_JOBS = 8


class InferenceSettings(Section):
    """The options that an inference stores, and that a later one can reuse."""

    proposers: Annotated[
        tuple[Annotated[Literal["templates", "model"], BeforeValidator(folded)], ...],
        OneOrMany,
        Option(
            "templates or model. Can be repeated. By default both, or with candidates neither.",
            flags=("--proposer",),
            accepts=Sequence[str],
        ),
    ] = ()
    tests: Annotated[
        tuple[Name, ...],
        OneOrMany,
        Option(
            "The test cases to check in, by name or pattern. Can be repeated. By default, all.",
            flags=("--test",),
            accepts=Sequence[str],
        ),
    ] = ()
    schedules: Annotated[
        Count, Field(lt=2**31), Option("How many to explore in each test case. By default, 3000.")
    ] = 3000
    max_steps: Annotated[
        Count, Field(le=10**7), Option("The checker's limit on the steps of a schedule. By default, 10000.")
    ] = 10_000
    seed: Annotated[
        StrictInt,
        Field(ge=0, lt=2**31),
        Option("Seeds the checker and the choice of mutants. By default, 0."),
    ] = 0
    timeout: Annotated[
        Seconds,
        Option("The checker's limit on one exploration. By default, 10m.", "TIME", accepts=float | str),
    ] = 600.0
    mutants: Annotated[
        StrictInt,
        Field(ge=0, le=1000),
        Option("How many faults to put into the system, to see which invariants catch them. By default, 20."),
    ] = 20
    checker: Annotated[Name, Option("snappea, the default, or p.")] = "snappea"
    image: Annotated[Name | None, Option("The Docker image to run in.")] = None


class InferOptions(InferenceSettings, FlowOptions):
    positional = ("project",)
    shared = (*FlowOptions.shared, *MODEL, "temperature")
    project: Annotated[Path, Option("A P program: a .pproj file, a .p file or a folder.", is_flag=False)] = (
        Path()
    )
    candidates: Annotated[
        Sequence[Path] | Path,
        Option("A JSON file of candidates. Can be repeated.", "FILE", accepts=Sequence[Path] | Path),
    ] = ()
    apply: Annotated[Path | None, Option("A file with a model's answer to --emit-prompt.", "FILE")] = None
    weights: Annotated[
        str | Sequence[float] | None,
        Option(
            "Of importance, distinguishability and visibility. By default, 0.8,0.2,0.",
            "A,B[,C]",
            accepts=str | Sequence[float],
        ),
    ] = None
    as_last: Annotated[
        bool,
        Option(
            "Take the candidates and the bound of the last inference, unless others are given.", is_flag=False
        ),
    ] = False
    without: Annotated[
        Path | None, Option("A file of the P program to leave out, such as an earlier export.", is_flag=False)
    ] = None

    def settings(self, earlier: dict[str, Any]) -> InferenceSettings:
        """Return the given settings, laid over those of an earlier inference."""
        values = earlier | self.model_dump(exclude_unset=True)
        return InferenceSettings(
            **{name: values[name] for name in InferenceSettings.model_fields.keys() & values}
        )

    def locate_beside(self, folder: Path) -> Project:
        """Return the project. Results never go into the P program's folder, unless the user has put them there."""
        given, project = self.shared_values, self.locate()
        results = project.results
        is_inside = isinstance(results, Path) and results.is_relative_to(folder) and not results.exists()
        if is_inside and "results_dir" not in given and not project.options.results_dir:
            given["results_dir"] = comparisons_folder(project.root)
        if "jobs" not in project.options.model_fields_set:  # Nothing is timed, so runs need not take turns.
            given["jobs"] = min(len(machine.cpus()), _MOST_JOBS)
        return Project.locate(**given).without_sweep_options()
