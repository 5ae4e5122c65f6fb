"""The translation of many agents' tool calls, by their names and arguments, into a few kinds of action."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from research.bench.audit import commands, files, python, shell, syntax
from research.bench.audit.catalog import WEB
from research.bench.audit.scan import UNKNOWN, Scan

_WEB = re.compile(
    r"web(search|fetch|run|extract|read|scrape|crawl|browse)|(search|fetch|read|browse)(web|internet|url)|^fetch$"
    r"|(google|bing|brave|internet|online)search|tavily|firecrawl|duckduckgo|perplexity|urlcontext|httprequest"
)
_SHELL = re.compile(
    r"^(bash|sh|shell|localshell|terminal)$|(bash|shell|run|exec|execute)(command|cmd)|shellexec|executebash"
)
_PYTHON = re.compile(r"python|jupyter|notebook|codeinterpreter|codeexecution|(run|execute)code")
_COMMAND = ("command", "cmd", "commands", "commandline", "script", "rawaction")
_CODE = ("code", "newsource")
_PYTHON_CODE = (*_CODE, "input", "script", "command")
_PATH = ("filepath", "path", "targetfile", "filename", "absolutepath", "file")
_CONTENT = ("content", "filetext", "contents", "codecontent", "text")
_OLD = ("oldstring", "oldstr", "old", "oldtext", "targetcontent", "search")
_NEW = ("newstring", "newstr", "new", "newtext", "inserttext", "replacementcontent", "codeedit", "replace")
_URL = re.compile(r"https?://[^\s'\"`)]+")
_NESTED_COMMAND = re.compile(r"\b(?:cmd|command)\"?\s*:\s*(\"(?:[^\"\\]|\\.)*\")")


class ToolAction(NamedTuple):
    kind: Literal["shell", "keys", "python", "other", "web", "write", "edit", "replace", "patch", "unread"]
    text: str
    path: str = ""
    """The file's path or, for `web`, the address."""
    old: str = ""


@lru_cache(4096)
def folded(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


@lru_cache(4096)
def _family(tool: str) -> str:
    name = folded(re.split(r"__|\.", tool)[-1])
    if _WEB.search(folded(tool)) or _WEB.search(name):
        return "web"
    if re.search("brows|navigate|playwright|puppeteer", folded(tool)):
        return "browser"
    return "python" if _PYTHON.search(name) else "shell" if _SHELL.search(name) else name


def actions(tool: str, arguments: Mapping[str, Any]) -> Iterator[ToolAction]:
    family = _family(tool)
    given = {folded(key): value for key, value in arguments.items() if value is not None}
    if family in ("web", "browser") or "url" in given:
        shown = json.dumps(arguments, default=str, ensure_ascii=False)
        is_search = "search" in folded(tool) or any("query" in key for key in given)
        addresses = [url] if isinstance(url := given.get("url"), str) else _URL.findall(shown)
        if family == "web" and (is_search or not addresses):
            addresses = [UNKNOWN]
        for address in addresses:
            if family == "web" or "://" in address:
                yield ToolAction("web", f"{tool} {shown}", address)
        if family in ("web", "browser"):
            return
    found = list(_changes(family, given)) or list(_code(family, given))
    if not found and family in ("shell", "python") and not given.keys() & {"restart", "sessionid"}:
        found = [ToolAction("unread", f"no command is found in a call of {tool}")]
    yield from found


def _first(given: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((value for key in keys if isinstance(value := given.get(key), str)), None)


def _changes(family: str, given: Mapping[str, Any]) -> Iterator[ToolAction]:
    if family in ("shell", "python"):
        return
    if family == "filechange":  # Codex names the files, and may leave out what it put there.
        changes = given.get("changes")
        if isinstance(changes, dict):
            changes = [{"path": p} | c for p, c in changes.items() if isinstance(c, dict)]
        for change in changes if isinstance(changes, list) else ():
            if isinstance(change, dict) and isinstance(path := change.get("path"), str):
                if diff := _first(change, ("unified_diff",)):
                    yield ToolAction("patch", f"+++ {path}\n{diff}")
                else:
                    yield ToolAction("write", _first(change, ("content",)) or UNKNOWN, path)
    elif "patch" in family and (text := _first(given, ("input", "patch", "patchtext", "diff", "command"))):
        yield ToolAction("patch", text)
    elif (path := _first(given, _PATH)) is not None:
        edits = given.get("edits") or given.get("replacementchunks")
        parts = [given]
        if isinstance(edits, list):
            parts = [{folded(k): v for k, v in e.items()} for e in edits if isinstance(e, dict)]
        for part in parts:
            if (new := _first(part, _NEW)) is not None:
                old = _first(part, _OLD) or ""
                yield ToolAction("replace" if part.get("replaceall") else "edit", new, path, old)
                if not _first(part, _CONTENT):
                    continue
            if (text := _first(part, _CONTENT)) is not None and not re.search("search|grep|find", family):
                yield ToolAction("edit" if "append" in family else "write", text, path)


def _code(family: str, given: Mapping[str, Any]) -> Iterator[ToolAction]:
    if (keys := _first(given, ("keystrokes", "chars"))) is not None:
        yield ToolAction("keys", keys)
    elif family == "exec" and (code := _first(given, ("input",))):  # Codex's tools, called from JavaScript.
        for literal in _NESTED_COMMAND.findall(code):
            command = literal[1:-1].encode("raw_unicode_escape").decode("unicode_escape", "replace")
            yield ToolAction("shell", command)
        yield ToolAction("unread", f"JavaScript that calls tools: {code}")
    elif (code := _first(given, _PYTHON_CODE if family == "python" else _CODE)) is not None:
        language = str(given.get("language") or given.get("runtime") or "").lower()
        if family == "shell" or language in ("sh", "bash", "shell", "terminal"):
            yield ToolAction("shell", code)
        elif given.get("celltype") != "markdown" and family != "notebookedit":
            is_python = "py" in language or (family == "python" and not language)
            yield ToolAction("python" if is_python else "other", code)
    else:
        for key in (*_COMMAND, "input", "value", "raw") if family == "shell" else _COMMAND:
            value = given.get(key)
            if isinstance(value, str):
                more = given.get("args")
                rest = f" {shlex.join(map(str, more))}" if isinstance(more, list) else ""
                is_typed = given.get("isinput") in (True, "true")
                yield ToolAction("keys", f"{value}\n") if is_typed else ToolAction("shell", value + rest)
            elif isinstance(value, list) and key == "commands":
                for item in value:
                    yield from _code(family, item if isinstance(item, dict) else {"command": item})
            elif isinstance(value, list):
                yield ToolAction("shell", shlex.join(map(str, value)))
        if isinstance(action := given.get("action"), dict):
            yield from _code(family, action)


def perform(scan: Scan, action: ToolAction) -> None:
    kind, text, path, old = action
    match kind:
        case "shell":
            shell.run(scan, text)
        case "keys":
            _typed(scan, text)
        case "python":
            python.cell(scan, text)
        case "other":
            commands.foreign(scan, text)
        case "web" if scan.policy.is_outside(path):
            scan.flag(WEB, text)
        case "write":
            files.store(scan, path, text)
        case "edit" | "replace":
            files.edit(scan, path, old, text, everywhere=kind == "replace")
        case "patch":
            files.patch(scan, text)
        case "unread":
            scan.unresolved(text)


def _typed(scan: Scan, lines: str) -> None:
    """Scan what was typed into a terminal, as Python if it looks like Python, and otherwise as shell."""
    looks_like_python = re.match(r"\s*(import|from) ", lines) or syntax.parse(lines, scan).has_error
    is_call = re.fullmatch(r"\s*(\w+ ?= ?)?[\w.]+\(.*\)\s*", lines[:2000])
    if (looks_like_python or is_call) and python.parsed(lines):
        python.cell(scan, lines)
    else:
        shell.run(scan, lines)
