"""The `Agent` class, which is the runtime's entry point."""

import asyncio
import copy
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, overload

from pydantic import BaseModel

from research._util.text import count
from research.agent import checks
from research.agent.calls import ToolCaller
from research.agent.errors import ToolError
from research.agent.hooks import Confirm, ContextFitter, Hooks, Memory
from research.agent.loop import Loop, instructions
from research.agent.messages import Message
from research.agent.meters import Tallies, UsageTally
from research.agent.model import Model
from research.agent.results import Emit, Event, RunResult
from research.agent.structured import Parsed
from research.agent.sync import resolved, wait
from research.agent.tools import Tool
from research.errors import UsageError
from research.limits import SUBAGENT_DEPTH

Prompt = str | Sequence[Message]
_depth = ContextVar("depth", default=0)
"""The number of enclosing subagents. As a context variable, it also counts those that a user's tool calls."""


class Agent:
    """A model with instructions and tools. An agent keeps no state, so several runs can share it."""

    def __init__(
        self,
        name: str = "agent",
        model: Model | str | None = None,
        system: str = "",
        tools: Iterable[Callable[..., Any]] = (),
        context: ContextFitter | None = None,
        hooks: Hooks | None = None,
        max_turns: int = 20,
        max_parallel_tools: int = 8,
        confirm: Confirm | None = None,
        *,
        description: str = "",
    ) -> None:
        if model is None:
            raise UsageError(f"The agent {name!r} has no model. Give model= a name or a Model.")
        checks.at_least_one(max_turns=max_turns, max_parallel_tools=max_parallel_tools)
        self.name, self.system, self.description = name, system or "", description
        self.model = model if isinstance(model, Model) else Model(model)
        self.tools = [each if isinstance(each, Tool) else Tool(each) for each in tools]
        self.context, self.hooks, self.confirm = context, hooks or Hooks(), confirm
        self.max_turns, self.max_parallel_tools = max_turns, max_parallel_tools
        self._by_name()

    def __repr__(self) -> str:
        return f"Agent({self.name!r}, {self.model!r}, tools={self.tools!r})"

    @overload
    async def run(
        self, prompt: Prompt, *, output: type[Parsed], memory: Memory | None = None
    ) -> RunResult[Parsed]: ...
    @overload
    async def run(
        self, prompt: Prompt, *, output: None = None, memory: Memory | None = None
    ) -> RunResult[None]: ...
    async def run(
        self, prompt: Prompt, *, output: type[BaseModel] | None = None, memory: Memory | None = None
    ) -> RunResult[Any]:
        """Run until the model answers or `max_turns` are used. A second bad reply in a row raises ModelError."""
        return await self._run(prompt, output, memory)

    @overload
    def run_sync(
        self, prompt: Prompt, *, output: type[Parsed], memory: Memory | None = None
    ) -> RunResult[Parsed]: ...
    @overload
    def run_sync(
        self, prompt: Prompt, *, output: None = None, memory: Memory | None = None
    ) -> RunResult[None]: ...
    def run_sync(
        self, prompt: Prompt, *, output: type[BaseModel] | None = None, memory: Memory | None = None
    ) -> RunResult[Any]:
        return wait(self._run(prompt, output, memory))

    async def run_stream(
        self, prompt: Prompt, *, output: type[BaseModel] | None = None, memory: Memory | None = None
    ) -> AsyncGenerator[Event, None]:
        """Yield the run's events. The last is `done`, or an `error` that is then raised. Leaving stops the run."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()

        async def emit(event: Event) -> None:
            events.put_nowait(event)
            await events.join()  # Waiting for the reader means that nothing more runs once it has left.

        task = asyncio.create_task(self._run(prompt, output, memory, emit))
        task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
                events.task_done()
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        result = task.result()
        yield Event("done", text=result.text, result=result)

    def as_tool(
        self,
        name: str | None = None,
        description: str | None = None,
        *,
        output: type[BaseModel] | None = None,
        timeout: float | None = None,
    ) -> Tool[..., Any]:
        """Return this agent as a tool for another. The subagent sees only its task, and keeps its own hooks."""

        async def delegate(task: str, tallies: Tallies = frozenset()) -> object:
            """
            Args:
                task: What to do, with everything needed to do it. The agent sees nothing else.
            """
            if _depth.get() >= SUBAGENT_DEPTH:
                raise ToolError(f"Agents are nested {SUBAGENT_DEPTH} deep already. Do the task yourself.")
            token = _depth.set(_depth.get() + 1)
            try:
                result = await self._run(task, output, None, callers=tallies)
            finally:
                _depth.reset(token)
            if result.stop_reason == "max_turns":
                raise ToolError(f"{self.name} had no answer after {count(self.max_turns, 'turn')}.")
            return result.output if output else result.text

        name = name or re.sub(r"[^A-Za-z0-9_-]+", "_", self.name)[:64]
        description = description or self.description or f"Hand a task to the agent {self.name}."
        return Tool(delegate, name=name, description=description, timeout=timeout)

    def _by_name(self) -> dict[str, Tool[..., Any]]:
        named: dict[str, Tool[..., Any]] = {}
        for each in self.tools:
            if named.setdefault(each.name, each) is not each:
                raise UsageError(
                    f"{self.name} has two tools named {each.name}. Rename one with @tool(name=...)."
                )
        return named

    async def _run(
        self,
        prompt: Prompt,
        output: type[BaseModel] | None,
        memory: Memory | None,
        emit: Emit | None = None,
        callers: Tallies = frozenset(),
    ) -> RunResult[Any]:
        earlier = [] if memory is None else list(memory.messages)
        messages = [dict(message) for message in (*earlier, *checks.conversation(prompt))]
        system, tally = instructions(self.system, output), UsageTally()
        model = self.model.counted_in(callers | {tally})
        caller = ToolCaller(self._by_name(), self.hooks, self.confirm, self.max_parallel_tools, emit, model)
        result = await Loop(
            self.name, model, tally, system, self.context, caller, self.max_turns, output, messages
        ).run()
        if memory is not None:
            await resolved(memory.extend(copy.deepcopy(result.messages[len(earlier) :])))
        return result
