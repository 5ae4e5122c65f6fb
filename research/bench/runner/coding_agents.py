"""Runs Claude Code and Codex as a benchmark's agents."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from research import coding
from research._util.text import brief
from research.agent import Usage
from research.bench import atif
from research.bench.audit.rules import Rules
from research.bench.runner.turn import AgentTurn, Failure, TurnResult, timed_out
from research.bench.spec import AgentSpec, Spec
from research.budget.prices import cost
from research.coding import CodingAgent, Transcript, TranscriptStep
from research.coding.locator import PROGRAMS
from research.coding.procedure import drive
from research.errors import UsageError
from research.spec.settings import Price

_DEPTH = 20


def locate(spec: Spec, base: Path) -> CodingAgent:
    agent = spec.agent
    denied = Rules(spec.policy, spec.network).denied_for_claude() if agent.kind == "claude-code" else ()
    if forbidden := sorted(set(denied) & {tool.partition("(")[0] for tool in agent.allowed_tools or ()}):
        raise UsageError(
            f"The policy forbids {forbidden[0]}. Take it out of `agent.allowed_tools`, or see `policy.allow`."
        )
    executable = agent.executable
    found = coding.locate(
        agent.kind,
        model=agent.model,
        allowed_tools=agent.allowed_tools,
        denied_tools=denied,
        max_turns=agent.max_turns,
        base_url=agent.base_url,
        executable=base / Path(executable).expanduser() if executable and "/" in executable else executable,
    )
    if taken := sorted((agent.env or {}).keys() & {*found.env, *found.secrets}):
        raise UsageError(f"The harness sets {taken[0]} for {agent.kind}. Take it out of `agent.env`.")
    return found


def described(found: CodingAgent, agent: AgentSpec) -> dict[str, Any]:
    """Return the agent's part of the seal. It omits the credential's variable, which differs by machine."""
    arguments = PROGRAMS[found.name].arguments(found.model_copy(update={"secrets": ("KEY",)}), agent.most_usd)
    return {"binary_hash": found.binary_hash, "arguments": arguments}


def take_turn(turn: AgentTurn) -> TurnResult:
    agent = CodingAgent.model_validate(turn.agent.coding)
    turn.begin()
    outcome, seen = drive(
        agent, turn.container.sandbox, turn.prompt, timeout=turn.timeout, env=turn.env, max_usd=turn.usd
    )
    failure: Failure | None = None
    if outcome.exceeded == "time":
        failure = timed_out(turn)
    elif seen.error:  # If its model never answered, as with a wrong key, the agent was not measured.
        is_outage = not outcome.exceeded and (
            seen.transport_failure or (seen.usage == Usage() and not seen.steps)
        )
        failure = "transport-error" if is_outage else "agent-error", seen.error
    by_parent: dict[str | None, list[TranscriptStep]] = defaultdict(list)
    for step in seen.steps:
        by_parent[step.parent].append(step)
    opening = [atif.message_step("user", turn.prompt)]
    trajectory = _trajectory(agent, seen, by_parent, None, opening, is_complete=seen.is_complete)
    # Steps that no call leads to are kept too, so that the audit sees them.
    while by_parent:
        stray = next(iter(by_parent))
        child = _trajectory(agent, seen, by_parent, stray, [], is_complete=False)
        trajectory.setdefault("subagent_trajectories", []).append(child)
    return TurnResult(
        trajectory,
        failure,
        usd=_usd(agent, seen, turn.agent.prices),
        tokens=seen.usage.total_tokens if seen.usage else None,
        model=seen.model,
        outcome=outcome.model_copy(update={"stdout": seen.text.encode()}),
        blocked=tuple(
            f"{step.tool}: {brief(str(step.arguments.get('command', step.arguments)))}"
            for step in seen.steps
            if step.is_denied
        ),
    )


def _usd(agent: CodingAgent, seen: Transcript, prices: Mapping[str, Price]) -> float | None:
    if seen.cost_usd is not None or seen.usage is None:
        return seen.cost_usd
    parts = seen.usage_by_model or {seen.model or agent.model or agent.name: seen.usage}
    return sum(cost(model, part, prices).usd for model, part in parts.items() if part.total_tokens)


def _trajectory(
    agent: CodingAgent,
    seen: Transcript,
    by_parent: dict[str | None, list[TranscriptStep]],
    parent: str | None,
    opening: Sequence[atif.Json],
    *,
    is_complete: bool,
    depth: int = 0,
) -> atif.Json:
    """Build the trajectory of the steps under `parent`, and remove them from `by_parent`.

    The link to an untraced subagent leads nowhere, so that the audit reports it.
    """
    steps, children = list(opening), []
    for step in by_parent.pop(parent, ()):
        if step.kind == "reasoning":
            steps.append(atif.message_step("agent", "", reasoning_content=step.text))
            continue
        if step.kind != "tool":
            steps.append(atif.message_step("user" if step.kind == "input" else "agent", step.text))
            continue
        call_id = step.call_id or f"call-{len(steps)}"
        subagent = f"missing-{uuid4().hex}" if step.starts_subagent else None
        if call_id in by_parent and depth < _DEPTH:
            is_whole = is_complete and step.result is not None and step not in seen.untraced_subagents
            children.append(
                _trajectory(agent, seen, by_parent, call_id, [], is_complete=is_whole, depth=depth + 1)
            )
            subagent = children[-1]["trajectory_id"]
        flags = {"is_error": step.is_error or None, "blocked": step.is_denied or None}
        result = atif.result(call_id, step.result, subagent=subagent, **flags)
        steps.append(atif.tool_step("", [atif.call(call_id, step.tool or "", step.arguments)], [result]))
    return atif.trajectory(
        agent.name,
        steps,
        is_complete=is_complete,
        agent_version=agent.binary_hash[:16],
        model=None if parent else seen.model or agent.model,
        trajectory_id=parent and uuid4().hex,
        subagent_trajectories=children,
    )
