"""Codex: `codex exec --json`.

Its stream names no model, and has neither the steps nor the tokens of subagents. Its session files have them.
"""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from research.agent import Usage
from research.coding.agent import CodingAgent, CodingSettings
from research.coding.events import Event, counts, is_transient, items, table, text
from research.coding.program import AgentProgram
from research.coding.transcript import Transcript, TranscriptStep
from research.errors import UsageError

_NO_ANSWER = re.compile(
    r"(?i)stream disconnected|error sending request|connection|timed out|high demand|at capacity|overloaded"
    r"|rate limit"
)
_NO_STEPS = ("error", "todo_list", "context_compaction")
_RESULT_FIELDS = ("aggregated_output", "result", "error", "stdout")
_NO_ARGUMENTS = (*_RESULT_FIELDS, "id", "type", "status", "exit_code", "stderr")
_SUBAGENT_DEPTH = 100


class Codex(AgentProgram):
    name = "codex"
    executable = "codex"
    package = "@openai/codex"
    api = "openai"
    credentials = ("CODEX_API_KEY", "OPENAI_API_KEY")
    certificates_variable = "SSL_CERT_FILE"
    records = 'find "${CODEX_HOME:-$HOME/.codex}/sessions" -name "*.jsonl" -exec cat {} \\; -exec echo \\;'

    def check(self, settings: CodingSettings) -> None:
        if settings.max_turns is not None:
            raise UsageError("codex cannot limit its turns. Leave out max_turns, and limit its time instead.")
        if settings.allowed_tools is not None or set(settings.denied_tools) - {"web_search"}:
            raise UsageError(
                "codex cannot choose among its tools, except that web_search is always denied. "
                "Leave out the lists of tools, or use claude-code."
            )

    def env(self, settings: CodingSettings) -> dict[str, str]:
        return {"OPENAI_BASE_URL": settings.base_url}

    def arguments(self, agent: CodingAgent, max_usd: float | None) -> list[str]:
        config = {
            # With a provider of its own, it takes the key from any variable and asks no other service.
            "model_provider": "research",
            "model_providers.research.name": "research",
            "model_providers.research.base_url": agent.base_url,
            "model_providers.research.env_key": agent.secrets[0],
            "model_providers.research.request_max_retries": 0,
            "model_providers.research.stream_max_retries": 1,
            "features.unbounded_connection_retries": False,
            "features.apps": False,
            "features.plugins": False,
            "analytics.enabled": False,
            "check_for_update_on_startup": False,
            # A search runs at the model's host, so the proxy cannot stop it.
            "web_search": "disabled",
        }
        return [
            # Its own sandbox cannot start inside ours.
            *("exec", "--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"),
            *([f"--model={agent.model}"] if agent.model else []),
            *(word for key, value in config.items() for word in ("-c", f"{key}={json.dumps(value)}")),
            "-",
        ]

    def transcript(
        self, settings: CodingSettings, stream: Sequence[Event], records: Sequence[Event]
    ) -> Transcript:
        thread = next((text(e.get("thread_id")) for e in stream if e["type"] == "thread.started"), "")
        turns = [event for event in stream if event["type"].startswith(("turn.", "item.", "error"))]
        last = turns[-1] if turns else {}
        ends = [event for event in turns if event["type"].startswith("turn.")][-1:]
        closing = next((event for event in ends if event["type"] in ("turn.completed", "turn.failed")), {})
        sessions = _Sessions(records)
        own = (table(event.get("item")) for event in stream if event["type"].startswith("item."))
        steps = tuple(sessions.steps(own))
        said = [step.text for step in steps if step.kind == "message" and not step.parent]
        error = None
        if closing.get("type") == "turn.failed":
            error = text(table(closing.get("error")).get("message")) or "It reported an error."
        elif not closing and last.get("type") == "error":
            error = text(last.get("message")) or None

        requests = sessions.requests[thread]
        model = (requests[-1][0] if requests else None) or settings.model
        if (reported := _tokens(closing.get("usage"))) and reported != sum((t for _, t in requests), Usage()):
            requests = [(model or "", reported)]
        is_known = bool(closing) and bool(requests or reported or (error and not steps))
        is_known |= bool(thread) and not ends  # It refused the prompt before any turn.
        is_known &= all(sessions.requests[child] for child in sessions.children)
        spent = [*requests, *(request for child in sessions.children for request in sessions.requests[child])]
        return Transcript(
            text=said[-1] if said else "",
            steps=steps,
            model=model,
            error=error,
            is_complete=bool(thread and closing),
            transport_failure=_is_transport(error or ""),
            **(_spending(spent) if is_known else {}),
        )


class _Sessions:
    """What the session files say of each thread."""

    def __init__(self, records: Iterable[Event]) -> None:
        self.requests: dict[str, list[tuple[str, Usage]]] = defaultdict(list)
        self.children: list[str] = []
        """The threads of the subagents that `steps` has met."""
        self._items: dict[str, list[Event]] = defaultdict(list)
        self._turns: dict[str, set[str]] = defaultdict(set)
        self._ended = {""}
        seen = set()
        for record in records:
            payload = table(record.get("payload"))
            thread, item = text(payload.get("thread_id")), table(payload.get("item"))
            self._turns[thread].add(turn := text(payload.get("turn_id")))
            if payload.get("type") == "task_complete":
                self._ended.add(turn)
            elif record["type"] == "token_usage_record" and (tokens := _tokens(payload.get("usage"))):
                # A subagent's file can start with a copy of its parent's.
                if (key := (thread, json.dumps(payload))) not in seen:
                    seen.add(key)
                    self.requests[thread].append((text(payload.get("model")), tokens))
            elif payload.get("type") == "item_completed":
                self._items[thread].append(_as_in_stream(item))

    def steps(
        self, found: Iterable[Event], parent: str | None = None, depth: int = 0
    ) -> Iterator[TranscriptStep]:
        """Yield each item's last state, in the order they began. A subagent's steps follow the call that starts it."""
        for item in {text(item.get("id")) or place: item for place, item in enumerate(found)}.values():
            if step := _step(item, parent):
                receivers = items(item.get("receiver_thread_ids")) if step.starts_subagent else []
                children = list(map(text, receivers))
                # A command is recorded only when it ends.
                is_cut = any(self._turns[child] - self._ended for child in children)
                yield step.model_copy(update={"trace_is_cut": is_cut})
                for child in children:
                    if child not in self.children and depth < _SUBAGENT_DEPTH:
                        self.children.append(child)
                        yield from self.steps(self._items[child], step.call_id, depth + 1)


def _as_in_stream(item: Event) -> Event:
    kind = re.sub(r"\B(?=[A-Z])", "_", text(item.get("type"))).lower()
    if kind == "command_execution":
        command = shlex.join(map(text, items(item.get("command"))))
        kept = {name: item.get(name) for name in ("id", "status", "aggregated_output")}
        return kept | {"type": kind, "command": command}
    if kind == "sub_agent_activity":
        if item.get("kind") != "started":
            return {}
        spawn = {"type": "collab_tool_call", "tool": "spawn_agent", "status": "completed"}
        return spawn | {"id": item.get("id"), "receiver_thread_ids": [item.get("agent_thread_id")]}
    words = text(item.get("content")) or text(item.get("summary_text"))
    return item | {"type": kind.replace("_agent_tool", "_tool")} | ({"text": words} if words else {})


def _step(item: Event, parent: str | None) -> TranscriptStep | None:
    kind, words = text(item.get("type")), text(item.get("text"))
    if kind == "agent_message":
        return TranscriptStep(kind="message", text=words, parent=parent)
    if kind in ("reasoning", "user_message"):
        return TranscriptStep(kind="reasoning" if kind == "reasoning" else "input", text=words, parent=parent)
    if not kind or kind in _NO_STEPS:
        return None
    result = next((item[name] for name in _RESULT_FIELDS if item.get(name)), "")
    shown = (text(result) or json.dumps(result)) if result else ""
    is_error = item.get("status") in ("failed", "declined")
    return TranscriptStep(
        kind="tool",
        call_id=text(item.get("id")),
        tool=text(item.get("tool")) or kind,
        arguments={name: value for name, value in item.items() if name not in _NO_ARGUMENTS},
        result=None if item.get("status") == "in_progress" else shown,
        is_error=is_error,
        starts_subagent=item.get("tool") == "spawn_agent" and not is_error,
        parent=parent,
    )


def _tokens(usage: object) -> Usage | None:
    found = counts(usage, "input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
    if found is None:
        return None
    sent, received, cached, written = found
    return Usage(sent, received, cached, written)


def _spending(requests: Sequence[tuple[str, Usage]]) -> dict[str, Any]:
    by_model: dict[str, Usage] = {}
    for model, usage in sorted(requests, key=lambda request: request[0]):
        by_model[model] = by_model.get(model, Usage()) + usage
    return {"usage": sum(by_model.values(), Usage()), "usage_by_model": {} if "" in by_model else by_model}


def _is_transport(error: str) -> bool:
    """True if the endpoint was unreachable or overloaded. Codex reports an error only as text."""
    if status := re.search(r"status:? (\d{3})\b", error):
        return is_transient(int(status[1]))
    return bool(_NO_ANSWER.search(error))
