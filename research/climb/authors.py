"""The authors that write a program on the host: a Python function, or a model in our own agent runtime."""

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
from typing import TYPE_CHECKING, Any, NamedTuple

from research import limits
from research._util.files import scratch
from research._util.threads import concurrently
from research.budget.account import Account
from research.climb.evaluator import Send
from research.climb.pinned_problem import PinnedProblem
from research.climb.problem import SOLUTION
from research.errors import OverBudget
from research.execution.run import Slot
from research.spec.settings import ModelSettings
from research.workspace import layers, selection
from research.workspace.layers import File, Workspace
from research.workspace.snapshot import listing_of

if TYPE_CHECKING:
    from research.agent import Model

_MODEL_SECONDS = 1800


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
                return Written(
                    error=f"{self.name} did not finish in the {assignment.seconds:.0f} s that were left"
                )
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
    pinned: PinnedProblem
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
        adviser = Adviser(
            self.settings.model_copy(update={"name": self.name}),
            self.account,
            self.pinned.design.secrets,
        )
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
        if blocks and self.pinned.problem.score and not _changes(assignment.start, folder):
            # Small models answer with the program instead of calling a tool.
            (folder / SOLUTION).write_text(max(blocks, key=len), errors="replace")
            written = Written(note=re.sub(r"(?ms)^```.*?^```", "", written.note))
        cost = self.account.price(self.name, tally.usage).usd
        return written._replace(tokens=tally.usage.total_tokens, cost_usd=cost)
