"""Runs the harness's own agent. Its loop runs on the host, so the sandbox never sees its key."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any

from research._util.text import count
from research.agent import Agent, Hooks, Model, ModelError, Reply, Tool, ToolCall, ToolResult
from research.agent.endpoint import locate
from research.agent.meters import TEMPLATE_TOKENS
from research.agent.toolbox.commands import CommandQueue, command_tools
from research.bench import atif
from research.bench.audit.rules import Rules
from research.bench.runner.agents import most_tokens
from research.bench.runner.allowance import AttemptAllowance
from research.bench.runner.relay import Relay
from research.bench.runner.turn import AgentTurn, Failure, TurnResult, timed_out
from research.bench.spec import AgentSpec
from research.errors import OverBudget, TransportError, UsageError
from research.sandbox.backends import require_working
from research.sandbox.contract import Outcome, Sandbox
from research.spec.settings import Price

TURNS = 100
COMMAND_SECONDS = 600
_SYSTEM = (files("research.bench.runner") / "prompts" / "system.md").read_text(encoding="utf-8").strip()


def _model(agent: AgentSpec, meter: AttemptAllowance | None = None) -> Model:
    sampling = agent.sampling.model_dump(exclude_none=True) if agent.sampling else {}
    endpoint = agent.model_dump(include={"base_url", "api", "api_key_env"})
    return Model(agent.model or "", meter=meter, **endpoint | sampling)


def _tools(
    agent: AgentSpec, run: Callable[[Sequence[str]], str], turns: CommandQueue
) -> list[Tool[..., Any]]:
    tools = {tool.name: tool for tool in command_tools(run, turns, COMMAND_SECONDS)}
    if unknown := [name for name in agent.allowed_tools or () if name not in tools]:
        raise UsageError(f"runtime has no tool {unknown[0][:80]!r}. Allow {' or '.join(tools)}.")
    allowed = tools if agent.allowed_tools is None else agent.allowed_tools
    return [tool for name, tool in tools.items() if name in allowed]


def _system(agent: AgentSpec) -> str:
    return _SYSTEM if agent.system is None else agent.system


def described(agent: AgentSpec, prices: Mapping[str, Price]) -> dict[str, Any]:
    """Return all that is sent besides the task, for the seal. Raise if no such request could be made."""
    model = _model(agent)
    if model.api == "anthropic" and (model.seed is not None or (model.temperature or 0) > 1):
        setting = "`seed`" if model.seed is not None else "a `temperature` above 1"
        raise UsageError(f"Anthropic's API cannot honour {setting}. Take it out of `agent.sampling`.")
    locate(model.name, agent.base_url, agent.api, None, agent.api_key_env).headers()
    schemas = [tool.schema for tool in _tools(agent, str, CommandQueue())]
    size = len(json.dumps([_system(agent), schemas, agent.prompt])) + TEMPLATE_TOKENS
    meter = AttemptAllowance(agent.most_usd, most_tokens(agent), prices)
    try:
        with meter.request(model.name, input_tokens=size, output_tokens=model.max_output_tokens):
            pass
    except OverBudget as error:
        raise UsageError(
            f"Not one request fits. {error} Or give the model's price in research.toml."
        ) from None
    return {
        "api": model.api,
        "system": _system(agent),
        "tools": schemas,
        "max_turns": agent.max_turns or TURNS,
        "max_output_tokens": model.max_output_tokens,
    }


class _ObservedSandbox(Sandbox):
    """A sandbox that remembers the refused hosts and exceeded limits, which the tools do not return."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self.refused: list[str] = []
        self.is_usable = True

    def run(self, command: Sequence[str], **settings: Any) -> Outcome:
        self.is_usable = False
        outcome = self._sandbox.run(command, **settings)
        self.refused += outcome.refused
        self.is_usable = outcome.exceeded in (None, "time", "memory")
        return outcome

    def checkpoint(self, key: str) -> None:
        self._sandbox.checkpoint(key)


class _Session:
    def __init__(self, turn: AgentTurn) -> None:
        self.turn, self.turns, self.sandbox = turn, CommandQueue(), _ObservedSandbox(turn.container.sandbox)
        self.rules = Rules(turn.agent.policy, turn.agent.network).watch()
        self.deadline = time.monotonic() + turn.timeout
        self.replies: list[tuple[Reply, dict[str, atif.Json]]] = []
        self.blocked: list[str] = []
        self._reasons: dict[str, str] = {}

    def run(self, command: Sequence[str]) -> str:
        seconds = max(min(COMMAND_SECONDS, self.deadline - time.monotonic()), 0.01)
        try:
            return self.turns.run(self.sandbox, command, seconds, self.turn.env, "It was stopped.")
        finally:
            if self.sandbox.is_usable:
                self.turns.stopped = None

    def before(self, call: ToolCall) -> ToolCall | None:
        found = [f"{rule}: {evidence}" for rule, evidence in self.rules.check(call.name, call.arguments)]
        self.blocked += found
        self._reasons[call.id] = "; ".join(found)
        return None if found else call

    def after(self, call: ToolCall, result: ToolResult) -> ToolResult:
        if reason := self._reasons.pop(call.id, None):
            result = replace(
                result, content=f"The benchmark's policy forbids this, so it did not run ({reason})."
            )
        self.replies[-1][1][call.id] = atif.result(
            call.id, result.content, is_error=result.is_error or None, blocked=bool(reason) or None
        )
        if self.turns.stopped:
            raise TransportError(f"a command {self.turns.stopped}")
        return result

    def steps(self) -> Iterator[atif.Json]:
        for reply, results in self.replies:
            usage = reply.usage
            calls = [
                atif.call(c.id, c.name, c.arguments if c.unparsed is None else {"unparsed": c.unparsed})
                for c in reply.tool_calls
            ]
            metrics = {
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "cached_tokens": usage.cached_input_tokens,
            }
            yield atif.tool_step(
                reply.text,
                calls,
                list(results.values()),
                model_name=reply.model,
                metrics=None if usage.estimated else metrics,
            )


def take_turn(turn: AgentTurn) -> TurnResult:
    spec, session, relay = turn.agent.spec, _Session(turn), Relay()
    session.turns.thread = relay  # type: ignore[assignment]
    meter = AttemptAllowance(turn.usd, turn.tokens, turn.agent.prices)
    hooks = Hooks(
        before_tool_call=session.before,
        after_tool_call=session.after,
        after_llm_call=lambda reply: session.replies.append((reply, {})),
    )
    tools, turns = _tools(spec, session.run, session.turns), spec.max_turns or TURNS
    llm = _model(spec, meter)
    agent = Agent("runtime", llm, _system(spec), tools, hooks=hooks, max_turns=turns, max_parallel_tools=1)
    failure: Failure | None = None

    async def converse() -> None:
        async with asyncio.timeout(session.deadline - time.monotonic()):
            if (await agent.run(turn.prompt)).stop_reason == "max_turns":
                raise OverBudget(
                    f"The agent had not finished after {count(turns, 'turn')} (`agent.max_turns`)."
                )

    turn.begin()
    try:
        relay.serve(lambda: asyncio.run(converse()))
    except TimeoutError:
        failure = timed_out(turn)
    except OverBudget as error:
        failure = "agent-error", str(error)
    except ModelError as error:  # It was retried already. A refused first request is not the agent's fault.
        is_outage = error.is_outage or (error.kind == "request" and not session.replies)
        failure = "transport-error" if is_outage else "agent-error", str(error)
    except TransportError as error:
        require_working(turn.container.pinned.runtime.backend)
        failure = "agent-error", f"The agent broke its sandbox: {error}."
    opening = [atif.message_step("system", agent.system)] if agent.system else []
    model = session.replies[-1][0].model if session.replies else None
    trajectory = atif.trajectory(
        "runtime",
        [*opening, atif.message_step("user", turn.prompt), *session.steps()],
        is_complete=not failure or failure[0] == "agent-error",
        model=model or agent.model.name,
        tools=[tool.schema for tool in tools],
    )
    blocked, refused = tuple(session.blocked), tuple(session.sandbox.refused)
    return TurnResult(trajectory, failure, meter.usd, meter.tokens, model, blocked=blocked, refused=refused)
