"""Builds and walks trajectories in ATIF, Harbor's format for what an agent did."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from research import __version__

Json: TypeAlias = dict[str, Any]
VERSION = "ATIF-v1.7"


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def message_step(source: str, message: str, **more: Any) -> Json:
    return {"source": source, "message": message} | _given(**more)


def call(call_id: str, tool: str, arguments: Mapping[str, Any]) -> Json:
    return {"tool_call_id": call_id, "function_name": tool, "arguments": dict(arguments)}


def result(call_id: str, content: str | None, *, subagent: str | None = None, **extra: Any) -> Json:
    refs = [{"trajectory_id": subagent}] if subagent else None
    return _given(
        source_call_id=call_id, content=content, subagent_trajectory_ref=refs, extra=_given(**extra)
    )


def tool_step(message: str, calls: Sequence[Json], results: Sequence[Json], **more: Any) -> Json:
    observation = _given(results=list(results))
    return message_step("agent", message, tool_calls=list(calls), observation=observation, **more)


def trajectory(
    name: str,
    steps: Iterable[Json],
    *,
    is_complete: bool,
    agent_version: str | None = None,
    model: str | None = None,
    tools: list[Json] | None = None,
    **more: Any,
) -> Json:
    return {
        "schema_version": VERSION,
        "agent": _given(
            name=name, version=agent_version or __version__, model_name=model, tool_definitions=tools
        ),
        "steps": [step | {"step_id": number} for number, step in enumerate(steps, 1)],
        "extra": {"complete": is_complete},
    } | _given(**more)


def tables(holder: object, key: str) -> list[Json]:
    """Return the objects in the array under `key`. An agent wrote the data, so it may have any shape."""
    items = holder.get(key) if isinstance(holder, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def links(document: Json) -> Iterator[Json]:
    """Yield the trajectory's references to those of its subagents."""
    for step in tables(document, "steps"):
        for found in tables(step.get("observation"), "results"):
            yield from tables(found, "subagent_trajectory_ref")


def joined(parts: Sequence[Json | None], cost_usd: float | None) -> Json | None:
    """Join the trajectories of a task's steps into one."""
    present = [part for part in parts if part]
    if not present:
        return None
    steps = [step for part in present for step in part["steps"]]
    is_complete = len(present) == len(parts) and all(p["extra"].get("complete") is not False for p in present)
    subagents = [child for part in present for child in part.get("subagent_trajectories") or ()]
    totals = (present[0].get("final_metrics") if len(parts) == 1 else None) or {}
    return present[0] | _given(
        steps=[step | {"step_id": number} for number, step in enumerate(steps, 1)],
        extra=present[0]["extra"] | {"complete": is_complete},
        subagent_trajectories=subagents,
        final_metrics=totals | _given(total_cost_usd=cost_usd),
    )
