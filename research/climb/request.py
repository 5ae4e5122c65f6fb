"""What a search is asked to do, from Python or from a command's options and `research.toml`."""

from dataclasses import dataclass
from pathlib import Path

from research._util.user_objects import load
from research.budget.ledger import Amount
from research.climb.authors import Agent
from research.climb.budget import Budget
from research.climb.options import ClimbOptions
from research.climb.problem import Problem, bundled
from research.climb.strategy import Strategy
from research.errors import UsageError
from research.spec.project import Project


@dataclass(frozen=True)
class Request:
    project: Project
    problem: Problem
    budget: Budget
    agent: Agent
    strategy: Strategy
    learning: bool

    @property
    def cap(self) -> Amount:
        """The most that this search may spend. The first of these places that names dollars decides."""
        project = self.project
        caps = (self.budget.cost_usd, project.flags.max_usd, _table(project).max_usd, project.options.max_usd)
        usd = next((usd for usd in caps if usd is not None), None)
        return Amount.at_most(usd, self.budget.tokens, None, None)


def _table(project: Project) -> ClimbOptions:
    return ClimbOptions.model_validate(project.tables.get("climb", {}))


def from_options(given: ClimbOptions) -> Request:
    """Return the request that these options name. The `[climb]` table gives those that are left out."""
    is_folder = given.problem is not None and Path(given.problem).expanduser().is_dir()
    place = {"queue": Path(str(given.problem))} if is_folder else {}
    project = Project.locate(**place | given.shared_values).without_sweep_options()
    table = _table(project)
    options = table.model_copy(update=given.model_dump(exclude_unset=True))
    strategy = load(options.climber, project.root, Strategy) if options.climber else Strategy()
    return Request(
        project=project,
        problem=_problem(None if is_folder else options.problem, options, project),
        budget=Budget(options.max_time, evaluations=options.evaluations, cost_usd=options.max_usd),
        agent=options.agent,
        strategy=strategy,
        learning=options.learning or (strategy.learning and "learning" not in given.model_fields_set),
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
