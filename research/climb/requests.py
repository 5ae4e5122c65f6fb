"""A search as a command or a deployment asks for it: by names, over the `[climb]` table of `research.toml`."""

from pathlib import Path

from research._util.user_objects import load
from research.climb.budget import Budget
from research.climb.options import ClimbOptions
from research.climb.problem import Problem, bundled
from research.climb.session import Request
from research.climb.strategy import Strategy
from research.errors import UsageError
from research.spec.project import Project


def named(given: ClimbOptions) -> Request:
    is_folder = given.problem is not None and Path(given.problem).expanduser().is_dir()
    place = {"queue": Path(str(given.problem))} if is_folder else {}
    project = Project.locate(**place | given.shared_values).without_sweep_options()
    table = ClimbOptions.model_validate(project.tables.get("climb", {}))
    options = table.model_copy(update=given.model_dump(exclude_unset=True))
    strategy = load(options.climber, project.root, Strategy) if options.climber else Strategy()
    return Request(
        project=project,
        problem=_problem(None if is_folder else options.problem, options, project),
        budget=Budget(options.max_time, evaluations=options.evaluations, cost_usd=options.max_usd),
        agent=options.agent,
        strategy=strategy,
        learning=given.learning
        if "learning" in given.model_fields_set
        else strategy.learning or table.learning,
    )


def _problem(name: str | None, options: ClimbOptions, project: Project) -> Problem:
    if name and (":" in name or name.endswith(".py")):
        found: Problem = load(name, project.root, Problem)
        return found
    if name:
        return Problem(name)
    if "scenarios" not in project.defaults:
        raise UsageError(
            f"Name a problem: a file.py that makes one, or a bundled one ({', '.join(bundled())}). To search in "
            "this project, set `scenarios`, `metrics` and `mutable` in research.toml."
        )
    return Problem(
        project.root.name, workspace=project.root, description=options.description, holdout=options.holdout
    )
