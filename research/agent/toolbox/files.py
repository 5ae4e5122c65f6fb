"""Tools that read, search and change the files of one folder."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from research._util.text import count
from research.agent.errors import ToolError
from research.agent.toolbox.folder import ToolFolder, reported
from research.agent.tools import Tool, tool
from research.errors import Rejected
from research.workspace.layers import replaced

READ_CHARS = 40_000
LISTED = 500
MATCHES = 100
MATCH_CHARS = 240
SEARCH_SECONDS = 20

Positive = Annotated[int, Field(ge=1)]
Text = Annotated[str, Field(min_length=1)]


def file_tools(folder: str | os.PathLike[str], *, writable: bool = False) -> list[Tool[..., Any]]:
    """Return `read_file`, `list_dir` and `search_files` and, if `writable`, `write_file` and `edit_file`."""
    inside = ToolFolder(folder)
    return _reading(inside) + (_writing(inside) if writable else [])


def _reading(folder: ToolFolder) -> list[Tool[..., Any]]:
    @tool
    def read_file(path: str, start_line: Positive = 1, end_line: Positive | None = None) -> str:
        """Read a text file, or some of its lines.

        Args:
            path: Relative to the folder.
            start_line: The first line to read, counted from 1.
            end_line: The last line to read.
        """
        with reported(path):
            return _excerpt(_text(folder, folder.locate(path)), start_line, end_line)

    @tool
    def list_dir(path: str = ".", start: Positive = 1) -> str:
        """List a folder's files with their sizes, and its folders, which end in a slash.

        Args:
            path: Relative to the folder.
            start: The first entry to show, counted from 1.
        """
        with reported(path):
            entries = folder.entries(folder.locate(path))
            rows = [_row(entry) for entry in entries[start - 1 : start - 1 + LISTED]]
        if len(entries) >= start + LISTED:
            rows.append(f"[{len(entries):,} entries in all. Go on with start={start + LISTED}.]")
        return "\n".join(rows) or f"[The folder has {count(len(entries), 'entry', 'entries')}.]"

    @tool
    def search_files(text: Text, path: str = ".", glob: str = "*") -> str:
        """Find the lines that contain a text, in any letter case. Gives path:line:content.

        Args:
            text: Plain text within one line, not a regular expression.
            path: The file or folder to search.
            glob: Search only the files whose name or path matches this, such as *.py.
        """
        with reported(path):
            top = folder.locate(path)
            if top.is_dir():
                return _search(folder, folder.walk(top), text, glob)
            folder.read(top)  # A file that was asked for by name is not passed over in silence.
            return _search(folder, [top], text, "*")

    return [read_file, list_dir, search_files]


def _writing(folder: ToolFolder) -> list[Tool[..., Any]]:
    changing = threading.Lock()  # The calls of one reply run at once, and often edit one file.

    @tool
    def write_file(path: str, content: str) -> str:
        """Create a file, with its folders, or replace all that it holds.

        Args:
            path: Relative to the folder.
            content: The whole text of the file.
        """
        with changing, reported(path):
            folder.write(place := folder.locate(path), data := content.encode())
        return f"Wrote {count(len(data), 'byte')} to {folder.name(place)}."

    @tool
    def edit_file(path: str, old: Text, new: str) -> str:
        """Replace a text that occurs exactly once in a file.

        Args:
            path: Relative to the folder.
            old: The exact text, with enough around it to be unique.
            new: What to put in its place.
        """
        with changing, reported(path):
            place = folder.locate(path)
            try:
                folder.write(place, replaced(folder.read(place), old.encode(), new.encode()))
            except Rejected as error:
                raise ToolError(str(error)) from None
        return f"Edited {folder.name(place)}."

    return [write_file, edit_file]


def _text(folder: ToolFolder, place: Path) -> str:
    return folder.read(place).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _excerpt(text: str, first: int, last: int | None) -> str:
    if not text:
        return "[The file is empty.]"
    total = text.removesuffix("\n").count("\n") + 1
    if first > total:
        raise ToolError(f"start_line is {first}, and the file has only {count(total, 'line')}.")
    if last is not None and last < first:
        raise ToolError(f"end_line ({last}) lies before start_line ({first}).")
    start = end = 0
    for _ in range(first - 1):
        start = end = text.index("\n", start) + 1
    reached = first - 1
    while reached < min(last or total, total):
        following = text.find("\n", end) + 1 or len(text)
        if following - start > READ_CHARS:
            break
        end, reached = following, reached + 1
    if reached < first:
        shown = text[start : start + READ_CHARS]
        return f"{shown}\n[Line {first} of {total} is cut after {READ_CHARS:,} characters.]"
    if (first, reached) == (1, total):
        return text
    more = f" Go on with start_line={reached + 1}." if reached < total else ""
    return text[start:end].removesuffix("\n") + f"\n[Lines {first} to {reached} of {total}.{more}]"


def _row(entry: os.DirEntry[str]) -> str:
    name = os.fsencode(entry.name).decode(errors="replace")
    if entry.is_symlink():
        return f"{name} (link)"
    if entry.is_dir():
        return f"{name}/"
    return f"{name} ({count(entry.stat().st_size, 'byte') if entry.is_file() else 'not a regular file'})"


def _search(folder: ToolFolder, places: Iterable[Path], text: str, glob: str) -> str:
    if "\n" in text:
        raise ToolError("The search goes line by line. Give a text without a line break.")
    deadline = time.monotonic() + SEARCH_SECONDS
    patterns = {glob, glob.replace("**/", "")}
    rows: list[str] = []
    for place in places:
        name = folder.name(place)
        if time.monotonic() > deadline:
            return "\n".join([*rows, f"[Stopped after {SEARCH_SECONDS} s, at {name}. Narrow the search.]"])
        if not any(fnmatchcase(part, pattern) for part in (name, place.name) for pattern in patterns):
            continue
        with suppress(OSError, ToolError):
            for number, line in _matches(_text(folder, place), text.lower()):
                if len(rows) == MATCHES:
                    return "\n".join([*rows, f"[These are the first {MATCHES}. Narrow the search.]"])
                rows.append(f"{name}:{number}:{line}")
    return "\n".join(rows) or "[No line contains it.]"


def _matches(content: str, wanted: str) -> Iterator[tuple[int, str]]:
    if wanted not in content.lower():
        return
    for number, line in enumerate(content.split("\n"), 1):
        if (column := line.lower().find(wanted)) >= 0:
            start = max(0, min(column - MATCH_CHARS // 3, len(line) - MATCH_CHARS))
            end = start + MATCH_CHARS
            before, after = "…" if start else "", "…" if end < len(line) else ""
            yield number, before + line[start:end] + after
