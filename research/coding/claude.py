"""Claude Code: `claude -p --output-format stream-json`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from research._util.text import some
from research.agent import Usage
from research.coding.agent import CodingAgent, CodingSettings
from research.coding.events import Event, amount, counts, is_transient, items, table, text
from research.coding.program import AgentProgram
from research.coding.transcript import Transcript, TranscriptStep
from research.errors import UsageError

# Claude Code ignores a name that it does not know, so a typing error would leave a tool undenied.
_TOOLS = (
    *("Agent", "Bash", "CronCreate", "CronDelete", "CronList", "Edit", "EnterWorktree", "ExitWorktree"),
    *("Glob", "Grep", "ListAgents", "Monitor", "NotebookEdit", "Read", "ReportFindings", "ScheduleWakeup"),
    *("SendMessage", "Skill", "Task", "TaskStop", "TodoWrite", "ToolSearch", "WebFetch", "WebSearch"),
    *("Workflow", "Write"),
)
_WEB = ("WebFetch", "WebSearch")
"""The tools that are off unless allowed by name. A search runs at the model's host, past the proxy."""
_SUBAGENT_TOOLS = ("Agent", "Task", "Workflow")
_OWN_MESSAGE = "<synthetic>"
_NO_ANSWER = re.compile(r"(?i)connect|timed? ?out|overloaded|server error|ENOTFOUND")


class ClaudeCode(AgentProgram):
    name = "claude-code"
    executable = "claude"
    package = "@anthropic-ai/claude-code"
    api = "anthropic"
    credentials = ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN")
    certificates_variable = "NODE_EXTRA_CA_CERTS"

    def check(self, settings: CodingSettings) -> None:
        for rule in (*(settings.allowed_tools or ()), *settings.denied_tools):
            name = re.sub(r"\([^()]+\)$", "", rule)
            if name not in _TOOLS:
                close = get_close_matches(name.title(), _TOOLS, 1)
                raise UsageError(
                    f"{self.name} has no tool {rule[:80]!r}. "
                    + (f"Did you mean {close[0]}? " if close else "")
                    + f"Give one of {', '.join(_TOOLS)}, or a rule such as 'Bash(git *)'."
                )
        if both := set(_names(settings.allowed_tools or ())) & set(settings.denied_tools):
            raise UsageError(f"{some(sorted(both))} is both allowed and denied. Take it off one list.")

    def env(self, settings: CodingSettings) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": settings.base_url.removesuffix("/v1"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_MAX_RETRIES": "1",
            # This is a variable, since older versions refuse the flag.
            "CLAUDE_CODE_FORWARD_SUBAGENT_TEXT": "1",
            # Commands in a container run as root, for whom Claude Code otherwise asks before each step.
            "IS_SANDBOX": "1",
        }

    def arguments(self, agent: CodingAgent, max_usd: float | None) -> list[str]:
        allowed = agent.allowed_tools
        names = _names(allowed or ())
        has_rules = any("(" in rule for rule in allowed or ())
        denied = dict.fromkeys([*agent.denied_tools, *(tool for tool in _WEB if tool not in names)])
        options = {
            "output-format": "stream-json",
            # A workspace's own settings could add hooks or change the model and the tools.
            "setting-sources": "",
            "permission-mode": "dontAsk" if has_rules else "bypassPermissions",
            "tools": None if allowed is None else ",".join(names),
            "allowedTools": ",".join(allowed or ()) or None,
            "disallowedTools": ",".join(denied) or None,
            "model": agent.model,
            "max-turns": agent.max_turns,
            "max-budget-usd": max_usd,
        }
        flags = ["-p", "--verbose", "--no-session-persistence", "--strict-mcp-config"]
        return flags + [f"--{name}={value}" for name, value in options.items() if value is not None]

    def stdin(self, prompt: str) -> str:
        """Guard a leading slash, which Claude Code would take for the start of one of its commands."""
        return "\u200b" + prompt if prompt.lstrip().startswith("/") else prompt

    def transcript(
        self, settings: CodingSettings, stream: Sequence[Event], records: Sequence[Event]
    ) -> Transcript:
        opening = next((event for event in stream if _kind(event) == ("system", "init")), {})
        turns = [
            e for e in stream if e["type"] in ("assistant", "user", "result") or _kind(e)[1] == "api_retry"
        ]
        last = turns[-1] if turns else {}
        # A subagent in the background brings a further result. Each has the totals so far.
        closing = last if last.get("type") == "result" else {}
        steps = tuple(_steps(stream))
        said = [step.text for step in steps if step.kind == "message" and not step.parent]
        own = [e for e in turns if e["type"] == "assistant" and not e.get("parent_tool_use_id")]
        models = [opening.get("model"), *(table(event.get("message")).get("model") for event in own)]
        failed = bool(closing.get("is_error") or closing.get("subtype", "success") != "success")
        reason = text(closing.get("errors")) or text(closing.get("result")) or text(closing.get("subtype"))
        return Transcript(
            text=("" if failed else text(closing.get("result"))) or (said[-1] if said else ""),
            steps=steps,
            model=next((name for name in map(text, reversed(models)) if name and name != _OWN_MESSAGE), None),
            error=(reason or "It reported an error.") if failed else _missing_tools(settings, opening),
            is_complete=bool(opening and closing),
            transport_failure=_is_transport(last),
            **_spending(closing),
        )


def _names(rules: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(rule.partition("(")[0] for rule in rules))


def _kind(event: Event) -> tuple[object, object]:
    return event.get("type"), event.get("subtype")


def _missing_tools(settings: CodingSettings, opening: Event) -> str | None:
    offered = [*items(opening.get("tools"))]
    if "Agent" in offered or "Task" in offered:  # These are two names for one tool.
        offered += ["Agent", "Task"]
    missing = [name for name in _names(settings.allowed_tools or ()) if name not in offered]
    if opening and missing:
        return f"This version does not offer {some(missing)}. Take that out of the allowed tools."
    return None


def _is_transport(last: Event) -> bool:
    """True if the endpoint was unreachable or overloaded. An error without a status means that no answer came."""
    if _kind(last) != ("system", "api_retry") and last.get("terminal_reason") != "api_error":
        return False
    status = amount(last.get("api_error_status", last.get("error_status")))
    if status is None:
        return last["type"] == "system" or bool(_NO_ANSWER.search(text(last.get("result"))))
    return is_transient(status)


def _spending(closing: Event) -> dict[str, Any]:
    """Return the tokens and cost. `usage` covers only the main agent's last turn, so `modelUsage` comes first."""
    reports = table(closing.get("modelUsage"))
    names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    parts = {model: _tokens(counts(report, *names)) for model, report in reports.items()}
    by_model = {model: tokens for model, tokens in parts.items() if tokens}
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    usage = sum(by_model.values(), Usage()) if by_model else _tokens(counts(closing.get("usage"), *names))
    # Claude Code makes up a price for a model that it does not know.
    is_guess = any(table(report).get("costBasis") == "unknown" for report in reports.values())
    cost = None if is_guess else amount(closing.get("total_cost_usd"))
    return {"usage": usage, "usage_by_model": by_model, "cost_usd": cost}


def _tokens(found: list[int] | None) -> Usage | None:
    if found is None:
        return None
    fresh, output, cached, written = found
    return Usage(
        input_tokens=fresh + cached + written,
        output_tokens=output,
        cached_input_tokens=cached,
        cache_write_tokens=written,
    )


def _blocks(stream: Sequence[Event]) -> Iterator[tuple[Event, Event]]:
    for event in stream:
        message = table(event.get("message"))
        if event["type"] in ("assistant", "user") and message.get("model") != _OWN_MESSAGE:
            content = message.get("content")
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else items(content):
                yield event, table(block)


def _steps(stream: Sequence[Event]) -> Iterator[TranscriptStep]:
    blocks = list(_blocks(stream))
    results = {text(b.get("tool_use_id")): b for _, b in blocks if b.get("type") == "tool_result"}
    started = {
        text(event.get("tool_use_id"))
        for event in stream
        if _kind(event) == ("system", "task_started")
        and re.search("agent|workflow", text(event.get("task_type")))
    }
    denied = {
        text(table(d).get("tool_use_id")) for event in stream for d in items(event.get("permission_denials"))
    }
    for event, block in blocks:
        parent = text(event.get("parent_tool_use_id")) or None
        if block.get("type") in ("tool_use", "server_tool_use"):
            call_id, tool = text(block.get("id")), text(block.get("name"))
            result = results.get(call_id, {})
            is_error = bool(result.get("is_error"))
            yield TranscriptStep(
                kind="tool",
                call_id=call_id,
                tool=tool,
                arguments=table(block.get("input")),
                result=text(result.get("content")) if result else None,
                is_error=is_error,
                is_denied=is_error and call_id in denied,
                starts_subagent=call_id in started or (tool in _SUBAGENT_TOOLS and not is_error),
                parent=parent,
            )
        elif words := text(block.get("thinking")):
            yield TranscriptStep(kind="reasoning", text=words, parent=parent)
        elif words := text(block.get("text")):
            is_own = event["type"] == "assistant"
            yield TranscriptStep(kind="message" if is_own else "input", text=words, parent=parent)
