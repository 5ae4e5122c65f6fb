"""A reader of ATIF trajectories, in which any field may be missing or of the wrong kind."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from research.bench.atif import Json, tables
from research.bench.audit.calls import folded
from research.bench.audit.catalog import CUT, NO_TRACE, SUBAGENT
from research.limits import TRACE_CHARS, TRACE_DEPTH

_SPAWNING = frozenset(
    {"task", "agent", "workflow", "spawnagent", "delegate", "delegatetask", "subagent", "runsubagent"}
)
_DENIED = re.compile(r"(?:<tool_use_error>)?Permission to use .{1,4000} has been denied", re.DOTALL)


class Call(NamedTuple):
    tool: str
    arguments: Json
    step: int
    subagent: str | None
    result: Json

    @property
    def was_blocked(self) -> bool:
        """True if the trajectory marks the call as blocked, or Claude Code says that it denied it."""
        content = self.result.get("content")
        is_denied = isinstance(content, str) and _DENIED.match(content) is not None
        return is_denied or _extra(self.result).get("blocked") is True


class Gap(NamedTuple):
    rule: str
    evidence: str
    step: int | None = None
    subagent: str | None = None


def read(trajectory: str | None, *, timed_out: bool) -> Iterator[Call | Gap]:
    """Yield the calls and gaps in order. A subagent's calls follow the one that started it."""
    if not trajectory:
        yield Gap(NO_TRACE, "it has no trajectory")
    elif len(trajectory) > TRACE_CHARS:
        yield Gap(NO_TRACE, f"its trajectory has more than {TRACE_CHARS:,} characters")
    else:
        try:
            document = json.loads(trajectory.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            yield Gap(NO_TRACE, f"its trajectory is not JSON: {error}")
            return
        if timed_out and "complete" not in _extra(document):
            yield Gap(CUT, "the agent was stopped at its time limit, and its last calls may be missing")
        yield from _document(document, None, 0)


def _extra(item: object) -> Json:
    return extra if isinstance(item, dict) and isinstance(extra := item.get("extra"), dict) else {}


def _document(document: Any, name: str | None, depth: int) -> Iterator[Call | Gap]:
    missing = SUBAGENT if depth else NO_TRACE
    steps = document.get("steps") if isinstance(document, dict) else None
    if not isinstance(steps, list) or depth > TRACE_DEPTH:
        problem = "subagents nest too deep" if depth > TRACE_DEPTH else "the trajectory is not ATIF"
        yield Gap(missing, problem, None, name)
        return
    if _extra(document).get("complete", True) is not True:
        yield Gap(SUBAGENT if depth else CUT, "the trajectory was cut", None, name)
    if following := document.get("continued_trajectory_ref"):
        yield Gap(CUT, f"the trajectory goes on in {following}, which is not there", None, name)
    children = tables(document, "subagent_trajectories")
    places = {str(child.get("trajectory_id")): place for place, child in enumerate(children)}
    unread = dict(enumerate(children))
    unlinked: list[Gap] = []
    inline: set[str] = set()
    has_acted = has_calls = has_hidden_calls = False
    for number, step in enumerate(steps, 1):
        listed = step.get("tool_calls") or [] if isinstance(step, dict) else None
        if not isinstance(listed, list):
            yield Gap(missing, "a step cannot be read", number, name)
            continue
        # Harbor puts the steps of Claude Code's subagents among their parent's.
        extra = _extra(step)
        who = str(extra.get("agent_id", "sidechain")) if extra.get("is_sidechain") else name
        results = tables(step.get("observation"), "results")
        if listed or step.get("source") == "agent":
            has_acted, has_calls = True, has_calls or bool(listed)
            has_hidden_calls |= not listed and (bool(results) or "<function=" in str(step.get("message")))
            if who != name and who is not None:
                inline.add(who)
        answers = {str(result.get("source_call_id")): result for result in results}
        for call in listed:
            fields = call if isinstance(call, dict) else {}
            tool, arguments = fields.get("function_name"), fields.get("arguments")
            if not isinstance(tool, str) or not isinstance(arguments, dict):
                yield Gap(missing, "a tool call cannot be read", number, who)
                continue
            result = answers.get(str(call.get("tool_call_id")), {})
            yield Call(tool, arguments, number, who, result)
            has_link = result.get("subagent_trajectory_ref")
            if folded(tool) in _SPAWNING and not has_link and not _failed(result):
                problem = f"{tool} started a subagent that has no trajectory"
                unlinked.append(Gap(SUBAGENT, problem, number, who))
        for result in results:
            for link in tables(result, "subagent_trajectory_ref"):
                child = str(
                    link.get("trajectory_id") or link.get("trajectory_path") or link.get("session_id")
                )
                if child not in places:
                    yield Gap(SUBAGENT, f"the subagent {child} has no trajectory", number, who)
                elif places[child] in unread:
                    yield from _document(unread.pop(places[child]), child, depth + 1)
    for place, other in unread.items():
        yield from _document(other, str(other.get("trajectory_id") or place + 1), depth + 1)
    yield from unlinked[len(unread) + len(inline) :]
    if not has_acted:
        yield Gap(missing, "the trajectory has no step by the agent", None, name)
    elif has_hidden_calls and not has_calls:
        yield Gap(missing, "the agent acted, but its actions are not recorded as tool calls", None, name)


def _failed(result: Json) -> bool:
    return any(_extra(result).get(key) is True for key in ("is_error", "tool_result_is_error", "blocked"))
