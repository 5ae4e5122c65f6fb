"""One run of an agent: ask the model, call the tools, and ask again."""

import copy
import json
import time
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from research.agent import checks, structured
from research.agent.calls import ToolCaller
from research.agent.errors import Fix, ModelError
from research.agent.hooks import ContextFitter
from research.agent.messages import Message, Reply, ToolResult
from research.agent.meters import UsageTally
from research.agent.model import Model
from research.agent.results import Event, RunResult, Turn
from research.agent.retry import Retry
from research.agent.sync import notify, resolved
from research.agent.templates import render
from research.errors import UsageError


@dataclass
class Loop:
    agent: str
    model: Model
    tally: UsageTally
    """The total of this run, which `model` adds its requests to."""
    system: str
    context: ContextFitter | None
    caller: ToolCaller
    max_turns: int
    output: type[BaseModel] | None
    messages: list[Message]
    turns: list[Turn] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.hooks, self.emit = self.caller.hooks, self.caller.emit

    async def run(self) -> RunResult[Any]:
        start = time.perf_counter()
        try:
            reply, output, stop = await self._converse()
        except Exception as error:
            if isinstance(error, ModelError):
                error.turns, error.usage = tuple(self.turns), self.tally.usage
            await self._report(error, retrying=False)
            raise
        usage, seconds, turns = self.tally.usage, time.perf_counter() - start, tuple(self.turns)
        return RunResult(
            reply.text, output, stop, usage, seconds, self.agent, reply.model, turns, self.messages
        )

    async def _converse(self) -> tuple[Reply, Any, Literal["done", "max_turns"]]:
        retry, left = Retry(), self.max_turns
        while True:
            start = time.perf_counter()
            must_answer = self.output is not None and left == 1
            payload = await self._payload(retry.correction, must_answer)
            reply, failure, output = None, None, None
            results: tuple[ToolResult, ...] = ()
            try:
                reply = await self.model.send(payload, self._on_text if self.emit else None)
                await notify(self.hooks.after_llm_call, reply)
                self.model.check(reply)
                if self.output and (must_answer or not reply.tool_calls):
                    output = self._parse(reply, self.output)
            except ModelError as error:
                failure = error
            if reply and not failure:
                self.messages.append(reply.message)
                results, failure = await self._call_tools(reply)

            seconds = time.perf_counter() - start
            turn = Turn(payload, reply, results, seconds, str(failure) if failure else None)
            self.turns.append(turn)
            if failure and retry.allows(failure):
                await self._report(failure, retrying=True)
            await notify(self.hooks.on_turn_complete, turn)
            await notify(self.emit, Event("turn_end", turn=turn))

            if failure:
                await retry.spend(failure, reply)
            elif reply:
                retry, left = Retry(), left - 1
                if not reply.tool_calls or not left:
                    return reply, output, "max_turns" if reply.tool_calls else "done"

    async def _payload(self, correction: list[Message], must_answer: bool) -> dict[str, Any]:
        tools = [tool.schema for tool in self.caller.tools.values()]
        system = [{"role": "system", "content": self.system}] if self.system else []
        messages = [*system, *self.messages]
        if self.context is not None:
            messages = await self.context.fit(messages, tools, self.model)
        # These are added after the fit, or the window would keep them in place of the user's real question.
        if must_answer and self.messages[-1]["role"] == "tool":
            messages = [*messages, {"role": "user", "content": render("last-turn")}]
        messages = [*messages, *correction]
        if self.hooks.before_llm_call:
            chosen = await resolved(self.hooks.before_llm_call(copy.deepcopy(messages), copy.deepcopy(tools)))
            if not isinstance(chosen, list):
                raise UsageError(
                    f"before_llm_call returned {type(chosen).__name__}. Return the messages to send."
                )
            messages = checks.conversation(chosen)
        return self.model.payload(messages, tools, stream=self.emit is not None, must_answer=must_answer)

    def _parse(self, reply: Reply, output: type[BaseModel]) -> BaseModel:
        if reply.tool_calls:
            problem = f"{self.model.name} called tools in its last turn, and gave no answer."
            raise ModelError(problem, fix=Fix.TURNS, retry_after=0, advice=render("last-turn"))
        try:
            return structured.parse(reply.text, output)
        except ValueError as error:
            problem = f"The answer of {self.model.name} is no valid {output.__name__}: {error}."
            advice = render("invalid-output", problem=error)
            raise ModelError(problem, fix=Fix.SCHEMA, retry_after=0, advice=advice) from None

    async def _call_tools(self, reply: Reply) -> tuple[tuple[ToolResult, ...], ModelError | None]:
        if not reply.tool_calls:
            return (), None
        jobs = [await self.caller.prepare(call) for call in reply.tool_calls]
        results = await self.caller.finish(jobs)
        self.messages += [result.message() for result in results]
        if not all(job.is_invalid for job in jobs):
            return results, None
        problem = f"{self.model.name} made no valid tool call. {jobs[0].refusal.rstrip('.')}."
        return results, ModelError(problem, fix=Fix.TOOL, retry_after=0)

    async def _on_text(self, text: str) -> None:
        await notify(self.emit, Event("text_delta", text=text))

    async def _report(self, error: Exception, *, retrying: bool) -> None:
        await notify(self.hooks.on_error, error)
        await notify(self.emit, Event("error", text=str(error), error=error, retrying=retrying))


def instructions(system: str, output: type[BaseModel] | None) -> str:
    """Return the system prompt with the output's schema. Every server honours a prompt, but not a parameter."""
    if output is None:
        return system
    if not (isinstance(output, type) and issubclass(output, BaseModel)):
        raise UsageError(f"output is {output!r}. Give a Pydantic model's class; RootModel wraps other types.")
    schema = json.dumps(structured.schema_of(output), ensure_ascii=False)
    return f"{system}\n\n{render('output', schema=schema)}".lstrip()
