"""Who writes a program: a Python function, a model in our own agent runtime, or a coding agent in a sandbox."""

import asyncio
import copy
import inspect
import math
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files as package_files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from research import coding, limits
from research._util.base_model import digest
from research._util.files import scratch
from research._util.threads import concurrently
from research._util.user_objects import is_reference, load
from research.budget.account import Account
from research.climb.evaluator import Send
from research.climb.pinned_problem import PinnedProblem
from research.climb.problem import SOLUTION
from research.coding.charges import charged
from research.errors import OverBudget, UsageError
from research.execution.run import Slot
from research.llm.choice import chosen_model
from research.spec.project import Project
from research.spec.settings import ModelSettings
from research.workspace import layers, selection
from research.workspace.layers import File, Workspace
from research.workspace.snapshot import listing_of

if TYPE_CHECKING:
    from research.agent import Model

Agent: TypeAlias = "str | Model | Callable[[str, Path], object] | None"
_MODEL_SECONDS = 1800
_ATTEMPT_USD = 5.0
"""The most that a coding agent may spend on one attempt."""


class Assignment(NamedTuple):
    prompt: str
    start: Workspace
    slot: Slot
    seconds: float
    """The time that the search has left, which can be infinite."""
    send: Send

    @property
    def model_seconds(self) -> float:
        return min(self.seconds, _MODEL_SECONDS)


class Written(NamedTuple):
    changes: Mapping[str, File | None] = {}
    note: str = ""
    error: str | None = None
    tokens: int = 0
    cost_usd: float = 0
    rows: Sequence[dict[str, Any]] = ()
    """The rows of the sandbox runs that writing it took."""


class Author(ABC):
    name: str

    @abstractmethod
    def write(self, assignment: Assignment) -> Written:
        """Write one program, or raise `OverBudget` if the budget does not let it begin."""


class _Late(Exception):
    """The author is still at work, so its folder cannot be read."""


class _InFolder(Author):
    """An author that edits a copy of the workspace in a temporary folder."""

    def write(self, assignment: Assignment) -> Written:
        with scratch() as folder:
            layers.copy_to(assignment.start, folder)
            try:
                written = self.work(assignment, folder)
            except _Late:
                left = f"the {assignment.seconds:.0f} s that were left"
                return Written(error=f"{self.name} did not finish in {left}")
            return written._replace(changes=_changes(assignment.start, folder))

    @abstractmethod
    def work(self, assignment: Assignment, folder: Path) -> Written: ...


def _changes(start: Workspace, folder: Path) -> dict[str, File | None]:
    """Return the files in the folder that differ from `start`. A new link counts as no file."""
    found = dict(listing_of(folder))
    changes: dict[str, File | None] = {path: None for path in start.paths() if path not in found}
    for path in selection.keep([path for path, entry in found.items() if entry != start.entry(path)], ()):
        if (kind := found[path].partition(":")[0]) != "link":
            with (folder / path).open("rb") as file:
                changes[path] = File(kind, file.read(limits.SOLUTION_BYTES + 1))
    return changes


class FunctionAuthor(_InFolder):
    """A function as the author. It is the user's own code, so it runs on the host."""

    def __init__(self, function: Callable[[str, Path], object]) -> None:
        self._function, self.name = function, getattr(function, "__name__", type(function).__name__)

    def work(self, assignment: Assignment, folder: Path) -> Written:
        """Call the function. It cannot be stopped, so after the deadline the search goes on without it."""
        if math.isinf(deadline := time.monotonic() + assignment.seconds):
            return self._call(assignment.prompt, folder)

        def watch_the_clock() -> None:
            if time.monotonic() > deadline:
                raise _Late

        return concurrently(partial(self._call, assignment.prompt), [folder], meanwhile=watch_the_clock)[0]

    def _call(self, prompt: str, folder: Path) -> Written:
        try:
            note = self._function(prompt, folder)
            if inspect.iscoroutine(note):
                from research.agent.sync import wait

                note = wait(note)
        except OverBudget:
            raise
        except Exception as error:  # noqa: BLE001  One bad attempt must not end the search.
            return Written(error=f"{self.name} raised {type(error).__name__}: {error}")
        return Written(note=note if isinstance(note, str) else "")


@dataclass
class ModelAuthor(_InFolder):
    settings: ModelSettings
    account: Account
    pinned_problem: PinnedProblem
    model: "Model | None" = None
    """A model to use in place of the one that the settings name."""

    def __post_init__(self) -> None:
        self.name = self.model.name if self.model else str(self.settings.name)

    def work(self, assignment: Assignment, folder: Path) -> Written:
        from research.agent import ModelError
        from research.agent.meters import UsageTally
        from research.agent.sync import wait
        from research.agent.toolbox import file_tools
        from research.llm.adviser import Adviser

        system = package_files(__package__).joinpath("prompts/author.md").read_text()
        settings = self.settings.model_copy(update={"name": self.name})
        adviser = Adviser(settings, self.account, self.pinned_problem.design.secrets)
        agent = adviser.agent(system, file_tools(folder, writable=True))
        if self.model:
            agent.model = copy.copy(self.model)
            agent.model.meter = self.account
        tally = UsageTally()
        agent.model = agent.model.counted_in(frozenset([tally]))
        try:
            written = Written(
                note=wait(asyncio.wait_for(agent.run(assignment.prompt), assignment.model_seconds)).text
            )
        except ModelError as error:
            written = Written(error=str(error))
        except TimeoutError:
            written = Written(error=f"{self.name} did not finish in {assignment.model_seconds:.0f} s")
        blocks = re.findall(r"(?ms)^```(?:python|py)?[ \t]*\r?\n(.*?)^```", written.note)
        if blocks and self.pinned_problem.problem.score and not _changes(assignment.start, folder):
            # Small models answer with the program instead of calling a tool.
            (folder / SOLUTION).write_text(max(blocks, key=len), errors="replace")
            written = Written(note=re.sub(r"(?ms)^```.*?^```", "", written.note))
        cost = self.account.price(self.name, tally.usage).usd
        return written._replace(tokens=tally.usage.total_tokens, cost_usd=cost)


@dataclass
class Coder(Author):
    name: str
    agent: coding.CodingAgent
    account: Account
    pinned_problem: PinnedProblem

    def write(self, assignment: Assignment) -> Written:
        pinned = self.pinned_problem.for_search
        base = pinned.run_spec(
            pinned.baseline.model_copy(update={"workspace": assignment.start}),
            name=f"{self.name}, attempt {assignment.slot.round}",
            subject=digest([assignment.prompt, assignment.start]),
            slot=assignment.slot,
            scenario=pinned.design.scenarios[0],
            metrics=(),
        )
        with charged(self.account, self.agent, most_usd=_ATTEMPT_USD) as (cap, settle):
            result = assignment.send(
                self.agent.run_spec(assignment.prompt, base, timeout=assignment.model_seconds, max_usd=cap)
            )
            transcript, changes = coding.read(result)
            spent = settle(transcript)
        error = transcript.error or result.error
        return Written(
            changes=changes,
            note=transcript.text,
            error=error and f"{self.name}: {error}",
            tokens=int(spent.tokens),
            cost_usd=spent.usd,
            rows=[result.row(base, base.slot.series, scenario=self.name, stage="attempt")],
        )


def choose_author(agent: Agent, project: Project, account: Account, pinned: PinnedProblem) -> Author | None:
    """Return the author that `agent` names. The default is the project's model, if it has one."""
    if isinstance(agent, str) and is_reference(agent, project.root):
        agent = load(agent, project.root)
    if callable(agent):
        return FunctionAuthor(agent)
    if isinstance(agent, str) and agent.lower() in coding.NAMES:
        name, flags = agent.lower(), project.model_flags  # `[model]` may name a model that it cannot use.
        return Coder(name, coding.locate(name, model=flags.name, base_url=flags.base_url), account, pinned)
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
