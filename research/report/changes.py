"""Reads what a measured hypothesis changed, from the stored results alone."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, Generic, Self, TypeVar

import pyarrow as pa

from research.store import contents, records
from research.store.folder import RUNS, damaged
from research.store.models import Verdict
from research.store.reader import Results, rows_at
from research.workspace.file_content import FileContent
from research.workspace.layers import File

FileT = TypeVar("FileT", File, FileContent)
_OPEN_TABLES = 16


@dataclass(frozen=True)
class StoredQuestion:
    """A row of questions.parquet."""

    id: str
    """The hypothesis's id when it was measured. A kept verdict may have been renamed since."""
    seal: str
    group: str
    attempt: int
    origin: str
    sweeps: tuple[str, ...]
    """The sweeps that may hold its runs."""
    repository_prefix: str
    workspace: str
    description: str
    metrics: tuple[str, ...]
    """The names of the metrics, of which the first decides."""
    commands: Mapping[str, list[str]]
    guardrails: Mapping[str, float | str]
    baseline_env: Mapping[str, str]
    treatment_env: Mapping[str, str]
    changes_files: bool

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        hypothesis, sealed = json.loads(row["hypothesis"]), json.loads(row["sealed"])
        return cls(
            id=row["hypothesis_id"],
            seal=row["seal"],
            group=row["group"],
            attempt=row["attempt"],
            origin=row["origin"],
            sweeps=(*row["continues"], row["run_id"]),
            repository_prefix=row["repository_prefix"],
            workspace=hypothesis.get("workspace", "."),
            description=hypothesis["description"],
            metrics=tuple(metric["name"] for metric in sealed["metrics"]),
            commands={scenario["id"]: scenario["command"] for scenario in sealed["scenarios"]},
            guardrails={m["name"]: m["guardrail"] for m in sealed["metrics"] if m["guardrail"] is not None},
            baseline_env=sealed["baseline"]["env"],
            treatment_env=sealed["treatment"]["env"],
            changes_files=any(
                sealed["baseline"][part] != sealed["treatment"][part] for part in ("snapshot", "layer")
            ),
        )


@dataclass(frozen=True)
class FileChange(Generic[FileT]):
    """A row of changes.parquet. A file that does not exist is `None`."""

    path: str
    original: FileT | None
    baseline: FileT | None
    treatment: FileT | None


class Changes:
    """Follows verdicts back to the sweeps that recorded their changes."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._present = frozenset(results.run_ids())
        self.asked_in = cache(self._read_questions)
        self._changed_in = lru_cache(_OPEN_TABLES)(self._read_changes)

    def asked(self, verdict: Verdict) -> StoredQuestion | None:
        """Return the verdict's question, or `None` if it never ran or the deciding sweep has been deleted."""
        seal = verdict.provenance.seal
        return self.asked_in(verdict.provenance.run_id).get(seal) if seal else None

    def files(self, asked: StoredQuestion) -> list[FileChange[FileContent]] | None:
        """Return the changed files, or `None` if the sweep that recorded them has been deleted."""
        if asked.origin not in self._present:
            return None
        table, places = self._changed_in(asked.origin)
        if asked.changes_files and asked.id not in places:
            return None
        stream = partial(contents.stream, self._results.folder, asked.origin)
        return [
            FileChange(row["path"], *(row[arm] and stream(row[arm]) for arm in contents.ARMS))
            for row in rows_at(table, places.get(asked.id, ()))
        ]

    def _read_questions(self, run_id: str) -> dict[str, StoredQuestion]:
        rows = self._results.questions(run_id).to_pylist() if run_id in self._present else []
        try:
            return {row["seal"]: StoredQuestion.of(row) for row in rows}
        except (ValueError, LookupError, TypeError) as error:
            raise damaged(self._results.folder.place(f"{RUNS}/{run_id}/questions.parquet"), error) from None

    def _read_changes(self, run_id: str) -> tuple[pa.Table, Mapping[str, list[int]]]:
        table = self._results.table([run_id], "changes", records.CHANGES)
        places = defaultdict(list)
        for index, name in enumerate(table["hypothesis_id"].to_pylist()):
            places[name].append(index)
        return table, places
