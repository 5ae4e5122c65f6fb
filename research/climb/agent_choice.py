"""The choice of an author from what the user passed as `agent`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from research import coding
from research._util.user_objects import is_reference, load
from research.budget.account import Account
from research.climb.authors import Author, FunctionAuthor, ModelAuthor
from research.climb.coders import Coder
from research.climb.pinned_problem import PinnedProblem
from research.errors import UsageError
from research.llm.choice import chosen_model
from research.spec.project import Project

if TYPE_CHECKING:
    from research.agent import Model

Agent: TypeAlias = "str | Model | Callable[[str, Path], object] | None"


def author(agent: Agent, project: Project, account: Account, pinned: PinnedProblem) -> Author | None:
    """Return the author that `agent` names. The default is the project's model, if it has one."""
    if isinstance(agent, str) and is_reference(agent, project.root):
        agent = load(agent, project.root)
    if callable(agent):
        return FunctionAuthor(agent)
    if isinstance(agent, str) and agent.lower() in coding.NAMES:
        return Coder.locate(agent.lower(), project, account, pinned)
    if isinstance(agent, str | None):
        named = project.model.model_copy(update={"name": agent} if agent else {})
        settings = chosen_model(project.model_copy(update={"model": named}))
        return ModelAuthor(settings, account, pinned) if settings else None
    from research.agent import Model

    if not isinstance(agent, Model):
        raise UsageError(
            f"agent is {agent!r}. Give a model, {', '.join(coding.NAMES)}, or a function (prompt, workdir)."
        )
    return ModelAuthor(project.model, account, pinned, agent)
