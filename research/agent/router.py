"""A model that picks which agent takes a request."""

import json
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, create_model

from research._util.text import brief, some
from research.agent import checks
from research.agent.agent import Agent, Prompt
from research.agent.errors import ModelError
from research.agent.hooks import Memory
from research.agent.messages import Message, Usage, text_of
from research.agent.model import Model
from research.agent.results import RunResult, Turn
from research.agent.sync import wait
from research.agent.templates import render
from research.errors import UsageError

RECENT_MESSAGES = 7
MESSAGE_CHARS = 8_000


class Router:
    """A router chooses by each agent's description, or else by the start of its system prompt."""

    def __init__(
        self, agents: Iterable[Agent], model: Model | str | None = None, *, default: str | None = None
    ) -> None:
        """`model` defaults to the first agent's. `default` names the agent to use if it makes no valid choice."""
        listed = list(agents)
        self.agents, self.default = {agent.name: agent for agent in listed}, default
        if not listed or len(self.agents) < len(listed):
            raise UsageError("A router needs one agent or more, each with a name of its own.")
        if default is not None and default not in self.agents:
            raise UsageError(f"default is {default!r}. Give the name of an agent: {some(self.agents, 10)}.")
        roles = {agent.name: agent.description or brief(agent.system, 400) for agent in listed}
        system = render("router", agents=json.dumps(roles, ensure_ascii=False, indent=1))
        self._chooser = Agent("router", model or listed[0].model, system, max_turns=1)
        names: Any = Literal[tuple(self.agents)]
        self._choice: type[Any] = create_model("Choice", agent=(names, ...))

    async def pick(self, prompt: Prompt, *, memory: Memory | None = None) -> Agent:
        return (await self._pick(prompt, memory))[0]

    async def run(
        self, prompt: Prompt, *, output: type[BaseModel] | None = None, memory: Memory | None = None
    ) -> RunResult[Any]:
        """Run the chosen agent. The result's totals and first turns include the choice."""
        start = time.perf_counter()
        agent, turns, usage = await self._pick(prompt, memory)
        try:
            result = await agent.run(prompt, output=output, memory=memory)
        except ModelError as error:
            error.turns, error.usage = turns + error.turns, usage + error.usage
            raise
        seconds = time.perf_counter() - start
        return replace(result, usage=usage + result.usage, seconds=seconds, turns=turns + result.turns)

    def run_sync(
        self, prompt: Prompt, *, output: type[BaseModel] | None = None, memory: Memory | None = None
    ) -> RunResult[Any]:
        return wait(self.run(prompt, output=output, memory=memory))

    async def _pick(self, prompt: Prompt, memory: Memory | None) -> tuple[Agent, tuple[Turn, ...], Usage]:
        messages = [*([] if memory is None else memory.messages), *checks.conversation(prompt)]
        if len(self.agents) == 1:
            return next(iter(self.agents.values())), (), Usage()
        try:
            choice = await self._chooser.run(_transcript(messages), output=self._choice)
        except ModelError as error:
            if self.default is None or error.kind not in ("invalid", "empty", "cut-off", "refused"):
                raise
            return self.agents[self.default], error.turns, error.usage
        return self.agents[choice.output.agent], choice.turns, choice.usage


def _transcript(messages: list[Message]) -> str:
    """Return the recent conversation as text, since a request such as "and in euros?" needs its context."""
    spoken = [m for m in messages if m["role"] in ("user", "assistant") and not m.get("tool_calls")]
    return "\n\n".join(
        f"{each['role']}: {text_of(each['content'])[:MESSAGE_CHARS]}" for each in spoken[-RECENT_MESSAGES:]
    )
