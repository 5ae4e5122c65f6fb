"""The difference between a treatment and its baseline, as lines to read. `patch` makes the diff to apply."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from research.report.changes import FileChange, StoredQuestion
from research.workspace.file_content import FileContent
from research.workspace.layers import File

MOST_FILES = 30
MOST_LINES = 300
LONGEST_LINE = 400
_CONTEXT = 3
_MOST_COMPARED = 3000
"""The most lines compared between the first difference and the last. The matcher takes quadratic time."""
_KINDS = {"file": "plain file", "exec": "executable", "link": "symbolic link"}


class DiffLine(NamedTuple):
    kind: Literal["added", "removed", "same", "note"]
    text: str


@dataclass(frozen=True)
class FileDiff:
    title: str
    note: str
    lines: Sequence[DiffLine]


def of_variables(asked: StoredQuestion) -> FileDiff | None:
    before, after = asked.baseline_env, asked.treatment_env
    lines = []
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        if name in before:
            lines.append(DiffLine("removed", _clipped(f"{name}={before[name]}")))
        if name in after:
            lines.append(DiffLine("added", _clipped(f"{name}={after[name]}")))
    return FileDiff("Environment variables", "", _capped(iter(lines))) if lines else None


def of_file(change: FileChange[File] | FileChange[FileContent]) -> FileDiff:
    sides = (change.baseline, change.treatment)
    before, after = (FileContent.holding(file) if isinstance(file, File) else file for file in sides)
    notes = []
    if before is None or after is None:
        notes.append(f"new {_KINDS[after.kind].removeprefix('plain ')}" if after else "deleted")
    elif before.kind != after.kind:
        notes.append(f"{_KINDS[before.kind]} to {_KINDS[after.kind]}")
    if not all(file.is_comparable() for file in (before, after) if file):
        sizes = [file.size if file else 0 for file in (before, after)]
        notes.append(f"too large to show, {sizes[0]:,} to {sizes[1]:,} bytes")
        return FileDiff(change.path, ", ".join(notes), [])
    files = [file.read() if file else None for file in (before, after)]
    contents = [file.content if file else b"" for file in files]
    if any(b"\0" in content[:8000] for content in contents):
        notes.append(f"binary, {len(contents[0]):,} to {len(contents[1]):,} bytes")
        return FileDiff(change.path, ", ".join(notes), [])
    if (b"\r\n" in contents[0]) != (b"\r\n" in contents[1]) and all(contents):
        notes.append("line ends change to " + ("CRLF" if b"\r\n" in contents[1] else "LF"))
    return FileDiff(change.path, ", ".join(notes), _capped(_hunks(*files)))


def _clipped(text: str) -> str:
    return text if len(text) <= LONGEST_LINE else text[:LONGEST_LINE] + "…"


def _capped(lines: Iterator[DiffLine]) -> list[DiffLine]:
    shown = list(islice(lines, MOST_LINES))
    return [*shown, DiffLine("note", f"Cut at {MOST_LINES} lines.")] if next(lines, None) else shown


def _shared_start(old: Sequence[bytes], new: Sequence[bytes]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (one, other) in pairs if one != other), min(len(old), len(new)))


def _hunks(before: File | None, after: File | None) -> Iterator[DiffLine]:
    old, new = (file.content.splitlines(keepends=True) if file else [] for file in (before, after))
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    head, tail = max(0, head - _CONTEXT), max(0, tail - _CONTEXT)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    matcher = difflib.SequenceMatcher(None, old[:_MOST_COMPARED], new[:_MOST_COMPARED])
    is_link = any(file and file.kind == "link" for file in (before, after))

    def lines(kind: Literal["added", "removed", "same"], texts: Sequence[bytes]) -> Iterator[DiffLine]:
        for text in texts:
            yield DiffLine(kind, _clipped(text[: LONGEST_LINE * 5].rstrip(b"\r\n").decode(errors="replace")))
            if kind != "same" and not is_link and not text.endswith((b"\n", b"\r")):
                yield DiffLine("note", "No newline at the end of the file")

    for group in matcher.get_grouped_opcodes(_CONTEXT):
        if start := head + group[0][3]:
            yield DiffLine("note", f"From line {start + 1:,}")
        for tag, old_start, old_end, new_start, new_end in group:
            yield from lines("same" if tag == "equal" else "removed", old[old_start:old_end])
            if tag != "equal":
                yield from lines("added", new[new_start:new_end])
    if max(len(old), len(new)) > _MOST_COMPARED:
        yield DiffLine("note", f"Not compared beyond line {head + _MOST_COMPARED:,}.")
