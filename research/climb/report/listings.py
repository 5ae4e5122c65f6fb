"""The long texts of a climb's report: the best program, and what failed programs printed."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from research.climb.journal import Node
from research.climb.report.record import ClimbRecord
from research.report import diffs
from research.report.changes import FileChange
from research.report.diffs import DiffLine, FileDiff

_MOST_LINES = 1000
_KINDS: Mapping[str, Literal["added", "removed", "same"]] = {"+": "added", "-": "removed", " ": "same"}

MOST_SHOWN = 50


@dataclass(frozen=True)
class FailedProgram:
    error: str
    nodes: Sequence[Node]
    """The nodes that failed with this error, apart from its numbers."""
    run: Mapping[str, Any] | None

    @property
    def output(self) -> dict[str, str]:
        streams = {name: (self.run or {}).get(f"{name}_tail") for name in ("stderr", "stdout")}
        return {name: text for name, text in streams.items() if text and text.strip()}


def failures(record: ClimbRecord) -> tuple[list[FailedProgram], int]:
    """Return the confirmation's failure and then the commonest, and how many kinds are left out."""
    alike: dict[str, list[Node]] = defaultdict(list)
    for node in record.nodes.values():
        if node.error and node.status != "duplicate":
            alike[re.sub(r"\d+", "0", node.error)].append(node)
    groups = [(nodes[0].error or "", nodes) for nodes in sorted(alike.values(), key=len, reverse=True)]
    confirming = [run for run in record.runs if run["stage"] == "confirm"]
    if record.verdict and record.verdict.n_errors and confirming:
        culprit = next((run for run in confirming if run["status"] != "ok"), confirming[-1])
        groups.insert(0, (record.verdict.reason, [record.nodes[culprit["hypothesis_id"]]]))
    runs = record.last_runs({nodes[0].id for _, nodes in groups[:MOST_SHOWN]})
    shown = [FailedProgram(error, nodes, runs.get(nodes[0].id)) for error, nodes in groups[:MOST_SHOWN]]
    return shown, len(groups) - len(shown)


def _listing(title: str, content: bytes, *, is_patch: bool = False) -> FileDiff:
    texts = content.splitlines()
    lines = []
    for raw in texts[:_MOST_LINES]:
        text = raw[: diffs.LONGEST_LINE].decode(errors="replace")
        if len(raw) > diffs.LONGEST_LINE:
            text += "…"
        if not is_patch:
            lines.append(DiffLine("same", text))
        elif text[:1] in _KINDS and not text.startswith(("+++ ", "--- ")):
            lines.append(DiffLine(_KINDS[text[0]], text[1:]))
        elif not text.startswith(("index ", "+++ ", "--- ")):
            lines.append(DiffLine("note", text))
    return FileDiff(title, f"cut at {_MOST_LINES:,} lines" if len(texts) > _MOST_LINES else "", lines)


def program(record: ClimbRecord) -> list[FileDiff]:
    if record.best is None:
        return []
    if record.manifest.settings.get("repository") and (patch := record.patch()) is not None:
        return [_listing("best.patch", patch, is_patch=True)] if patch else []
    files = list(record.files(record.best).items())[: diffs.MOST_FILES]
    before = record.files(record.baseline) if record.baseline else {}
    changes = [
        diffs.of_file(FileChange(f"{path}, against the baseline", None, before[path], file))
        for path, file in files
        if before.get(path, file) != file
    ]
    return changes + [
        _listing(path, file.content) if file else FileDiff(path, "deleted", []) for path, file in files
    ]
