"""The execution of the tool calls in one reply."""

import asyncio
import copy
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_jsonable_python

from research._util.text import brief, shortened, some
from research.agent.errors import ToolError
from research.agent.hooks import Confirm, Hooks
from research.agent.messages import ToolCall, ToolResult
from research.agent.meters import forbidden
from research.agent.model import Model
from research.agent.results import Emit, Event
from research.agent.sync import in_thread, notify, resolved
from research.agent.tools import RESULT_CHARS, Tool
from research.errors import Cancelled, ResearchError, UsageError


@dataclass(frozen=True)
class PendingCall:
    call: ToolCall
    action: Callable[[], Any] | None = None
    refusal: str = ""
    is_invalid: bool = False
    """True if the refusal is due to a mistake of the model."""


@dataclass(frozen=True)
class ToolCaller:
    tools: Mapping[str, Tool[..., Any]]
    hooks: Hooks
    confirm: Confirm | None
    max_parallel: int
    emit: Emit | None
    model: Model
    """The calling model, whose key is taken out of results and whose tallies count the tools' requests."""

    async def prepare(self, call: ToolCall) -> PendingCall:
        """Validate and confirm a call. All calls are prepared before any runs, so a person's answer is not timed."""
        if call.unparsed is not None:
            problem = f"The arguments for {brief(call.name)} are not a JSON object: {brief(call.unparsed)}"
            return PendingCall(call, refusal=problem, is_invalid=True)
        if self.hooks.before_tool_call:
            chosen = await resolved(self.hooks.before_tool_call(copy.deepcopy(call)))
            if chosen is None:
                return PendingCall(call, refusal="The call was skipped, and did not run.")
            if not isinstance(chosen, ToolCall):
                raise UsageError(
                    f"before_tool_call returned {type(chosen).__name__}. Return a ToolCall or None."
                )
            call = replace(chosen, id=call.id)
        if call.name not in self.tools:
            problem = f"There is no tool named {brief(call.name)}. The tools are: {some(self.tools, 128) or 'none'}."
            return PendingCall(call, refusal=problem, is_invalid=True)
        tool = self.tools[call.name]
        try:
            action = tool.bind(call.arguments, self.model.tallies)
        except ToolError as error:
            return PendingCall(call, refusal=str(error), is_invalid=True)
        if tool.confirm and self.confirm is None:
            problem = f"{tool.name} needs confirmation, and nobody can give it. It did not run."
            return PendingCall(call, refusal=problem)
        # Only True will do, since the "no" that input() returns is truthy.
        if tool.confirm and self.confirm and await resolved(self.confirm(call)) is not True:
            return PendingCall(call, refusal=f"The call of {tool.name} was declined, and did not run.")
        return PendingCall(call, action)

    async def finish(self, jobs: Sequence[PendingCall]) -> tuple[ToolResult, ...]:
        """Run the calls at once, and return their results in the order of the calls."""
        slots = asyncio.Semaphore(self.max_parallel)
        if len(jobs) == 1:
            return (await self._finish(jobs[0], slots),)
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._finish(job, slots)) for job in jobs]
        except BaseExceptionGroup as errors:
            first = errors.exceptions[0]
        else:
            return tuple(task.result() for task in tasks)
        raise first

    async def _finish(self, job: PendingCall, slots: asyncio.Semaphore) -> ToolResult:
        call = job.call
        async with slots:
            await notify(self.emit, Event("tool_start", call=call))
            content, is_error = await self._run(call, job.action) if job.action else (job.refusal, True)
        result = ToolResult(call.id, call.name, self.model.without_key(content), is_error)
        if self.hooks.after_tool_call:
            chosen = await resolved(self.hooks.after_tool_call(call, result))
            if not isinstance(chosen, ToolResult | str):
                raise UsageError(
                    f"after_tool_call returned {type(chosen).__name__}. Return a ToolResult or text."
                )
            if isinstance(chosen, str):
                chosen = replace(result, content=chosen)
            result = replace(chosen, call_id=call.id)
        limit = self.tools[call.name].max_result_chars if call.name in self.tools else RESULT_CHARS
        result = replace(result, content=shortened(result.content, limit, head=limit * 3 // 4))
        await notify(self.emit, Event("tool_end", call=call, tool_result=result))
        return result

    async def _run(self, call: ToolCall, action: Callable[[], Any]) -> tuple[str, bool]:
        tool = self.tools[call.name]
        deadline = asyncio.timeout(tool.timeout)
        try:
            async with deadline:
                value = action() if inspect.iscoroutinefunction(action) else await in_thread(action)
                value = await resolved(value)
            return _as_text(value), False
        except SystemExit as error:  # A tool that uses argparse exits on bad arguments.
            failure: Exception = ToolError(f"{tool.name} exited with {error.code!r}.")
        except Exception as error:  # The model reads the error, and may find another way.
            if forbidden(error) or isinstance(error, Cancelled):
                raise
            failure = error
        if deadline.expired():
            failure = ToolError(
                f"{tool.name} timed out after {tool.timeout:g} s. It may have done part of its work."
            )
        await notify(self.hooks.on_error, failure)
        kind = "" if isinstance(failure, ResearchError) else f"{type(failure).__name__}: "
        return f"{kind}{failure}", True


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, str):
        return value
    return json.dumps(to_jsonable_python(value, fallback=_plain), ensure_ascii=False, separators=(",", ":"))


def _plain(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)  # NumPy's own text leaves elements out.
