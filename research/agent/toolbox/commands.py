"""Tools that run a model's code in a sandbox that is already open."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from pydantic import Field

from research._util.text import printable
from research.agent import checks
from research.agent.errors import ToolError
from research.agent.tools import Tool, tool
from research.errors import TransportError, UsageError
from research.limits import COMMAND_BYTES
from research.sandbox.contract import Outcome, Sandbox

KEPT_BYTES = 16_000

Source = Annotated[str, Field(min_length=1)]


class CommandQueue:
    """A queue that gives a sandbox one command at a time, and none after the sandbox was stopped.

    Use it only from `thread`, which lasts as long as it does, since bubblewrap dies with the thread that
    started it. A call that is cancelled while it waits there never runs.
    """

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, thread_name_prefix="sandbox")
        self.stopped: str | None = None

    def run(
        self,
        sandbox: Sandbox,
        command: Sequence[str],
        timeout: float,
        env: Mapping[str, str] | None,
        then: str,
    ) -> str:
        """Run a command and return the text for the model. `then` says what becomes of a stopped sandbox."""
        if self.stopped:
            raise ToolError(f"An earlier command {self.stopped}. {then}")
        try:
            outcome = sandbox.run(command, timeout=timeout, env=env, keep=KEPT_BYTES + 1)
        except TransportError as error:
            self.stopped = "lost its sandbox"
            raise ToolError(f"{error}\n{then}") from error
        if outcome.exceeded:
            is_late = outcome.exceeded == "time"
            limit = f"time limit of {timeout:g} s" if is_late else f"limit on {outcome.exceeded}"
            self.stopped = f"passed the {limit}"
            raise ToolError("\n".join([f"The command {self.stopped}. {then}", *_streams(outcome)]))
        return "\n".join([f"exit code {outcome.exit_code}", *_streams(outcome)])


_queues: WeakKeyDictionary[Sandbox, CommandQueue] = WeakKeyDictionary()


def sandbox_tools(
    sandbox: Sandbox,
    *,
    timeout: float = 60,
    env: Mapping[str, str] | None = None,
    on_stop: Callable[[str], object] | None = None,
) -> list[Tool[..., Any]]:
    """Return `python_exec` and `shell_exec` for a sandbox that the caller opened, and will close.

    After a command passes a limit, they refuse all others, and `on_stop` is told why: the caller too can then
    only close the sandbox.
    """
    if not isinstance(sandbox, Sandbox):
        raise UsageError(
            "sandbox_tools needs an open sandbox. For a folder, use `with open_sandbox(folder)`."
        )
    queue = _queues.setdefault(sandbox, CommandQueue())

    def run(command: Sequence[str]) -> str:
        before, then = queue.stopped, "The sandbox is stopped, and runs no more commands."
        try:
            return queue.run(sandbox, command, timeout, env, then)
        finally:
            if on_stop and queue.stopped and not before:
                on_stop(f"A command {queue.stopped}.")

    return command_tools(run, queue, timeout)


def command_tools(
    run: Callable[[Sequence[str]], str], queue: CommandQueue, timeout: float
) -> list[Tool[..., Any]]:
    checks.seconds(timeout)
    terms = (
        f"It runs in a sandbox, in the workspace, for at most {timeout:g} s. Files stay between calls; variables "
        "and processes do not. Gives the exit code and the end of the output."
    )

    async def submit(*command: str) -> str:
        if "\0" in command[-1]:
            raise ToolError("A command cannot hold a NUL character. Write it as an escape.")
        if len(command[-1].encode()) > COMMAND_BYTES:
            raise ToolError(
                f"That is over {COMMAND_BYTES:,} bytes. Write it to a file in parts, and run the file."
            )
        return await asyncio.wrap_future(queue.thread.submit(run, command))

    # The sandbox keeps the time. The agent's clock would also count the wait for earlier commands.
    @tool(description=f"Run a Python program. Print what you want to see. {terms}", timeout=None)
    async def python_exec(code: Source) -> str:
        return await submit("python3", "-u", "-c", code)

    @tool(description=f"Run a POSIX shell command. {terms}", timeout=None)
    async def shell_exec(command: Source) -> str:
        return await submit("sh", "-c", command)

    return [python_exec, shell_exec]


def _streams(outcome: Outcome) -> list[str]:
    return [
        f"{name}{f' (its last {KEPT_BYTES:,} bytes)' if len(data) > KEPT_BYTES else ''}:\n"
        + printable(data[-KEPT_BYTES:].decode(errors="replace")).removesuffix("\n")
        for name, data in (("stdout", outcome.stdout), ("stderr", outcome.stderr))
        if data
    ]
