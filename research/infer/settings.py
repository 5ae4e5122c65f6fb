"""The settings of one inference, and where its results go."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, ValidationError

from research.errors import UsageError
from research.infer.checkers import Bound
from research.sandbox import machine
from research.spec.fields import Name, OneOrMany, Seconds, Section, folded
from research.spec.hypothesis import Count
from research.spec.problems import explain
from research.spec.project import Project, comparisons_folder

_MOST_JOBS = 8


class InferenceSettings(Section):
    proposers: Annotated[
        tuple[Annotated[Literal["templates", "model"], BeforeValidator(folded)], ...], OneOrMany
    ] = ()
    tests: Annotated[tuple[Name, ...], OneOrMany] = ()
    schedules: Annotated[Count, Field(lt=2**31)] = 3000
    max_steps: Annotated[Count, Field(le=10**7)] = 10_000
    seed: Annotated[StrictInt, Field(ge=0, lt=2**31)] = 0
    timeout: Seconds = 600.0
    mutants: Annotated[StrictInt, Field(ge=0, le=1000)] = 20
    checker: Name = "snappea"
    image: Name | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Self:
        """What is `None` or empty is not set."""
        values = {n: v for part in (defaults, given) for n, v in part.items() if v not in (None, (), [])}
        try:
            return cls(**{name: value for name, value in values.items() if name in cls.model_fields})
        except ValidationError as error:
            raise UsageError(explain(error)) from None

    @property
    def bound(self) -> Bound:
        return Bound(schedules=self.schedules, max_steps=self.max_steps, seed=self.seed, seconds=self.timeout)


def locate(folder: Path, results_dir: Path | str | None, **options: Any) -> Project:
    """Results never go into the P project, unless the user has put them there."""
    project = Project.locate(results_dir=results_dir, **options)
    is_inside = (
        isinstance(project.results, Path)
        and project.results.is_relative_to(folder)
        and not project.results.exists()
    )
    if is_inside and not results_dir and not project.options.results_dir:
        project = Project.locate(results_dir=comparisons_folder(project.root), **options)
    return project.without_sweep_options()


def jobs(project: Project) -> int:
    """Nothing is timed here, so runs need not wait for each other."""
    is_set = "jobs" in project.options.model_fields_set
    return project.options.jobs if is_set else min(len(machine.cpus()), _MOST_JOBS)
