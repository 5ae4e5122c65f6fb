"""Reading stored results."""

import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import ValidationError

from research import registry
from research.errors import ResearchError
from research.spec.project import location
from research.store import contents, records
from research.store.folder import PROPOSALS, RUNS, Folder, damaged
from research.store.lock import is_in_use
from research.store.models import Verdict
from research.store.records import Manifest


class Results:
    """A results folder. A `run_id` may be any unique part of an id; `None` is the last finished study."""

    def __init__(self, path: Path | str = "research-results") -> None:
        self.path = location(path)
        self.folder = Folder(self.path)

    def run_ids(self) -> list[str]:
        """Return the ids of all studies, oldest first."""
        return [
            name for name in self.folder.sizes(RUNS) if self.folder.exists(f"{RUNS}/{name}/manifest.json")
        ]

    def some_run_ids(self) -> list[str]:
        """Return the ids of all studies, or raise if there is none."""
        if ids := self.run_ids():
            return ids
        if isinstance(self.path, str) or self.path.is_dir():
            problem = "holds no sweep"
        else:
            problem = "is not a folder" if self.path.exists() else "does not exist"
        raise ResearchError(f"{self.path} {problem}. Run `research sweep`, or pass --results-dir.")

    def resolve(self, run_id: str | None = None) -> str:
        """Return a study's whole id. If none has finished, the default is the newest."""
        if run_id and "/" not in run_id and self.folder.exists(f"{RUNS}/{run_id}/manifest.json"):
            return run_id
        ids = self.some_run_ids()
        if run_id in (None, "latest"):
            finished = (name for name in reversed(ids) if self.has_verdicts(name) or self._is_concluded(name))
            return next(finished, ids[-1])
        matches = [candidate for candidate in ids if str(run_id) in candidate]
        if len(matches) != 1:
            raise ResearchError(
                f"{run_id!r} matches {len(matches)} studies in {self.path}. See `research runs list`."
            )
        return matches[0]

    def _is_concluded(self, run_id: str) -> bool:
        manifest = self.manifest(run_id)
        return not registry.entry(manifest.flow).has_verdicts and manifest.state == "complete"

    def has_verdicts(self, run_id: str) -> bool:
        return self.folder.exists(f"{RUNS}/{run_id}/verdicts.parquet")

    def manifest(self, run_id: str | None = None) -> Manifest:
        name = f"{RUNS}/{self.resolve(run_id)}/manifest.json"
        try:
            data = json.loads(self.folder.read(name))
            if data["format_version"] > records.FORMAT:
                raise ResearchError(
                    f"{self.folder.place(name)} has format {data['format_version']}, and this version reads up to "
                    f"{records.FORMAT}. Upgrade research-harness."
                )
            return Manifest.model_validate(data)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(self.folder.place(name), error) from None

    def manifests(self, *flows: str) -> Iterator[Manifest]:
        """Yield the manifests of these flows' studies, newest first."""
        return (found for found in map(self.manifest, reversed(self.run_ids())) if found.flow in flows)

    def status(self, run_id: str | None = None) -> Manifest:
        """Return the manifest, corrected for a study that is running or was killed."""
        manifest = self.manifest(run_id)
        if manifest.state != "running":
            return manifest
        if registry.entry(manifest.flow).takes_turns:
            newest = next(
                self.manifests(*(name for name, flow in registry.FLOWS.items() if flow.takes_turns))
            )
            alive = manifest.run_id == newest.run_id and is_in_use(self.folder)
        else:
            alive = is_in_use(self.folder, manifest.run_id)
        if not alive and (manifest := self.manifest(manifest.run_id)).state != "running":
            return manifest  # It ended between the two looks.
        n_runs = self.reps(manifest.run_id, ["round"]).num_rows
        return manifest.model_copy(update={"state": "running" if alive else "interrupted", "n_runs": n_runs})

    def runs(self) -> pa.Table:
        """One row for each study, oldest first."""
        return pa.Table.from_pylist(
            [dict(self.status(name)) for name in self.some_run_ids()], records.STUDIES
        )

    def verdicts(self, run_id: str | None = None) -> pa.Table:
        """A sweep's verdicts, best first. One that did not finish has none."""
        return self._joined(
            filter(None, [self._verdicts_file(self.manifest(run_id))]), records.VERDICTS, None
        )

    def _verdicts_file(self, manifest: Manifest) -> str | None:
        name = f"{RUNS}/{manifest.run_id}/verdicts.parquet"
        if self.folder.exists(name):
            return name
        if manifest.verdict_counts and registry.entry(manifest.flow).has_verdicts:
            raise damaged(self.folder.place(name), OSError("it is missing"))
        return None

    def reps(self, run_id: str | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        """The sandbox runs that a study made."""
        return self._joined(self.rep_files(self.manifest(run_id).run_id), records.REPS, columns)

    def questions(self, run_id: str | None = None) -> pa.Table:
        """The hypotheses that a sweep measured, each with what its seal covers."""
        return self.table([self.manifest(run_id).run_id], "questions", records.QUESTIONS)

    def changes(self, run_id: str | None = None) -> pa.Table:
        """The files changed by the attempts that began in a sweep."""
        run_id = self.manifest(run_id).run_id
        return contents.filled(self.folder, run_id, self.table([run_id], "changes", records.CHANGES))

    def proposals(self, last: int | None = None) -> pa.Table:
        """Every proposal of the `last` times that a model was asked, oldest first, the refused ones too."""
        names = [f"{PROPOSALS}/{name}" for name in self.folder.sizes(PROPOSALS) if name.endswith(".parquet")]
        return self._joined(names[-last:] if last else names, records.PROPOSALS, None)

    def history(self, hypothesis_id: str) -> pa.Table:
        """One hypothesis's verdict in every sweep, oldest first, with `started_at` and `kept`."""

        def night(run_id: str) -> list[dict[str, Any]]:
            manifest = self.manifest(run_id)
            if (name := self._verdicts_file(manifest)) is None:
                return []
            stored = self.folder.read_rows(name, "hypothesis_id", hypothesis_id)
            table = self._fitted(name, stored, records.VERDICTS, records.VERDICTS)
            found = [row | {"started_at": manifest.started_at} for row in table.to_pylist()]
            return [row | {"kept": row["provenance"]["run_id"] != run_id} for row in found]

        run_ids = self.some_run_ids()
        with ThreadPoolExecutor(4) as threads:
            rows = [row for found in threads.map(night, run_ids) for row in found]
        if not rows:
            known = self.table(run_ids[-30:], "verdicts", records.VERDICTS, ["hypothesis_id"])[
                "hypothesis_id"
            ]
            raise no_verdict(str(self.path), hypothesis_id, set(known.to_pylist()))
        return pa.Table.from_pylist(
            rows, pa.schema([*records.VERDICTS, records.STUDIES.field("started_at"), ("kept", pa.bool_())])
        )

    def parts(
        self, run_id: str, table: str, schema: pa.Schema, columns: Sequence[str] | None = None
    ) -> pa.Table:
        """A table that grew during a study."""
        return self._joined(self.rep_files(run_id, table), schema, columns)

    def candidates(self, run_id: str | None = None) -> pa.Table:
        """The programs that a finished climb tried, with their scores."""
        return self.table([self.manifest(run_id).run_id], "candidates", registry.schema("candidates"))

    def invariants(self, run_id: str | None = None) -> pa.Table:
        """The verdicts of a finished inference."""
        return self.table([self.manifest(run_id).run_id], "invariants", registry.schema("invariants"))

    def rep_files(self, run_id: str, table: str = "reps") -> dict[str, int | None]:
        sizes = self.folder.sizes(f"{RUNS}/{run_id}/{table}")
        return {
            f"{RUNS}/{run_id}/{table}/{name}": size
            for name, size in sizes.items()
            if name.endswith(".parquet")
        }

    def table(
        self, run_ids: Iterable[str], name: str, schema: pa.Schema, columns: Sequence[str] | None = None
    ) -> pa.Table:
        """One table, joined over several studies. A study that lacks it adds no rows."""
        names = (f"{RUNS}/{run_id}/{name}.parquet" for run_id in run_ids)
        return self._joined(filter(self.folder.exists, names), schema, columns)

    def _joined(self, names: Iterable[str], schema: pa.Schema, columns: Sequence[str] | None) -> pa.Table:
        if unknown := [name for name in columns or () if name not in schema.names]:
            raise ResearchError(f"There is no column {unknown[0]!r}. Choose from {', '.join(schema.names)}.")
        wanted = pa.schema([schema.field(name) for name in columns or schema.names])
        read = list(dict.fromkeys([*schema.names[:2], *wanted.names]))
        parts = [self._fitted(name, self.folder.read_table(name, read), schema, wanted) for name in names]
        return pa.concat_tables(parts) if parts else pa.Table.from_batches([], wanted)

    def _fitted(self, name: str, table: pa.Table, schema: pa.Schema, wanted: pa.Schema) -> pa.Table:
        """The `wanted` columns of `schema`, with null for each column or nested field that the file lacks.

        Every format has a table's first two columns, so a file without them is some other table.
        """
        stored = dict(zip(table.column_names, table.columns, strict=True))
        if not stored.keys() >= set(schema.names[:2]) or not all(
            _grew_into(stored[field.name].type, field.type) for field in wanted if field.name in stored
        ):
            raise damaged(
                self.folder.place(name), ValueError(f"its columns are not those of format {records.FORMAT}")
            )
        columns = []
        for field in wanted:
            column = stored[field.name] if field.name in stored else pa.nulls(table.num_rows, field.type)
            columns.append(column if column.type == field.type else pa.array(column.to_pylist(), field.type))
        return pa.Table.from_arrays(columns, schema=wanted)


def _grew_into(old: pa.DataType, new: pa.DataType) -> bool:
    """True if the types differ only by fields that were added to structs."""
    if pa.types.is_struct(old) and pa.types.is_struct(new):
        fields = {field.name: field.type for field in new}
        return all(field.name in fields and _grew_into(field.type, fields[field.name]) for field in old)
    if old.id == new.id and new.num_fields:  # A list holds its items, and a map a struct of key and value.
        return _grew_into(old.field(0).type, new.field(0).type)
    return bool(old == new)


def rows_at(table: pa.Table, indices: Iterable[int]) -> list[dict[str, Any]]:
    """Return these rows. `Table.take` would import `pyarrow.compute`, which is slow."""
    return [table.slice(index, 1).to_pylist()[0] for index in indices]


def no_verdict(place: str, hypothesis_id: str, known: Iterable[str]) -> ResearchError:
    hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(hypothesis_id, known, n=1))
    return ResearchError(
        f"{place} holds no verdict for {hypothesis_id!r}.{hint or ' See `research runs show`.'}"
    )


def as_verdicts(table: pa.Table) -> list[Verdict]:
    try:
        return [Verdict.model_validate(row) for row in table.to_pylist()]
    except ValidationError as error:
        raise damaged(Path(RUNS, str(table["run_id"][0]), "verdicts.parquet"), error) from None
