"""The stored copy of the files that each question changes, with which a sweep's results need no cache."""

from collections.abc import Iterable, Iterator
from typing import Any

from research import limits
from research.experiment.questions import Question
from research.store import contents, records
from research.store.writer import Writer
from research.workspace import file_content, layers
from research.workspace.file_content import FileContent

_SMALL_BYTES = 1024
"""A content up to this size is always kept in the table, where it costs less than a file of its own."""


def record_changes(writer: Writer, questions: Iterable[Question]) -> None:
    room = limits.CHANGES_TABLE_BYTES
    written: set[str] = set()

    def cell(file: FileContent) -> dict[str, Any]:
        nonlocal room
        if file.sha256 not in written:
            if file.size <= max(room, _SMALL_BYTES):
                room -= file.size
                return file.read()._asdict()
            for name, piece in contents.packed(file):
                writer.add_file(name, piece, durable=True)
            written.add(file.sha256)
        return contents.reference(file)

    rows: list[dict[str, Any]] = [
        {"hypothesis_id": question.id, "path": path}
        | {arm: file and cell(file) for arm, file in zip(contents.ARMS, files, strict=True)}
        for question in questions
        for path, files in _changes(question)
    ]
    writer.add_table("changes", records.CHANGES, rows)


def _changes(question: Question) -> Iterator[tuple[str, list[FileContent | None]]]:
    baseline, treatment = question.baseline.workspace, question.treatment.workspace
    original = layers.lay(baseline.base, files={})
    for path in sorted({*treatment.differences(original), *treatment.differences(baseline)}):
        yield path, [file_content.of(workspace, path) for workspace in (original, baseline, treatment)]
