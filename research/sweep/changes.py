"""Storing the files that each question changes, so that its results need no cache."""

from collections.abc import Iterable, Iterator
from typing import Any

from research.store import records
from research.store.writer import Writer
from research.sweep.questions import Question
from research.workspace import layers


def record_changes(writer: Writer, questions: Iterable[Question]) -> None:
    writer.add_table(
        "changes", records.CHANGES, [row for question in questions for row in _changes(question)]
    )


def _changes(question: Question) -> Iterator[dict[str, Any]]:
    baseline, treatment = question.baseline.workspace, question.treatment.workspace
    original = layers.lay(baseline.base, files={})
    for path in sorted({*treatment.differences(original), *treatment.differences(baseline)}):
        files = {
            "original": original.file(path),
            "baseline": baseline.file(path),
            "treatment": treatment.file(path),
        }
        yield {"hypothesis_id": question.id, "path": path, **files}
