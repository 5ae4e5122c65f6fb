"""A search as a command or a deployment asks for it: by names, over the `[climb]` table of `research.toml`."""

from pathlib import Path
from typing import Any

from research._util.user_objects import load
from research.climb.budget import Budget
from research.climb.problem import Problem, bundled
from research.climb.session import Request
from research.climb.strategy import Strategy
from research.errors import UsageError
from research.spec.project import Project


def named(
    problem: str | None,
    *,
    agent: str | None,
    climber: str | None,
    evaluations: int | None,
    max_time: float | str | None,
    learning: bool | None,
    queue: Path | None,
    **options: Any,
) -> Request:
    is_folder = problem is not None and Path(problem).expanduser().is_dir()
    project = Project.locate(
        queue or (Path(str(problem)) if is_folder else None), **options
    ).without_sweep_options()
    table = project.climb
    strategy = Strategy()
    if reference := climber or table.climber:
        strategy = load(reference, project.root, Strategy)
    budget = Budget(
        max_time or table.max_time, evaluations=evaluations or table.evaluations, cost_usd=table.max_usd
    )
    if project.flags.max_usd is not None:
        budget = budget.model_copy(update={"cost_usd": project.flags.max_usd})
    return Request(
        project=project,
        problem=_problem(None if is_folder else problem or table.problem, project),
        budget=budget,
        agent=agent or table.agent,
        strategy=strategy,
        learning=strategy.learning or table.learning if learning is None else learning,
    )


def _problem(name: str | None, project: Project) -> Problem:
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
    table = project.climb
    return Problem(
        project.root.name, workspace=project.root, description=table.description, holdout=table.holdout
    )
