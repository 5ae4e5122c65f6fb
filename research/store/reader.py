"""Reading stored results."""

import json
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

import pyarrow as pa

from research.errors import ResearchError
from research.results import Verdict
from research.store import records
from research.store.folder import RUNS, Folder, damaged
from research.store.records import Manifest


class Results:
    """A results folder. A `run_id` may be any unique part of an id; `None` is the last finished sweep."""

    def __init__(self, path: Path | str = "research-results") -> None:
        self.path = Path(path).expanduser().resolve()
        self.folder = Folder(self.path)

    def run_ids(self) -> list[str]:
        """Oldest first."""
        return [
            name for name in self.folder.sizes(RUNS) if self.folder.exists(f"{RUNS}/{name}/manifest.json")
        ]

    def resolve(self, run_id: str | None = None) -> str:
        if run_id and "/" not in run_id and self.folder.exists(f"{RUNS}/{run_id}/manifest.json"):
            return run_id
        ids = self.run_ids()
        if run_id in (None, "latest"):
            for candidate in reversed(ids):
                if self.folder.exists(f"{RUNS}/{candidate}/verdicts.parquet"):
                    return candidate
            raise ResearchError(
                f"{self.path} holds no finished sweep. Run `research sweep`, or pass --results-dir."
            )
        matches = [candidate for candidate in ids if str(run_id) in candidate]
        if len(matches) != 1:
            raise ResearchError(
                f"{run_id!r} matches {len(matches)} sweeps in {self.path}. See `research runs list`."
            )
        return matches[0]

    def manifest(self, run_id: str | None = None) -> Manifest:
        name = f"{RUNS}/{self.resolve(run_id)}/manifest.json"
        try:
            data = json.loads(self.folder.read(name))
            if data["format_version"] > records.FORMAT:
                raise ResearchError(
                    f"{self.path / name} has format {data['format_version']}, and this version reads up to "
                    f"{records.FORMAT}. Upgrade research-harness."
                )
            return Manifest.model_validate(data)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(self.path / name, error) from None

    def verdicts(self, run_id: str | None = None) -> pa.Table:
        """A sweep's verdicts, best first."""
        return self.table([self.manifest(run_id).run_id], "verdicts", records.VERDICTS)

    def reps(self, run_id: str | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        """The sandbox runs that a sweep made."""
        parts = [
            self.folder.read_table(name, columns) for name in self.rep_files(self.manifest(run_id).run_id)
        ]
        return _joined(parts, records.REPS, columns)

    def history(self, hypothesis_id: str) -> pa.Table:
        """One hypothesis's verdict in every sweep, oldest first."""
        import pyarrow.compute as pc  # Slow to import, and a sweep has no need of it.

        parts: list[pa.Table] = []
        known: set[str] = set()
        for run_id in self.run_ids():
            ids = self.table([run_id], "verdicts", records.VERDICTS, ["hypothesis_id"])["hypothesis_id"]
            if pc.any(mask := pc.equal(ids, hypothesis_id)).as_py():
                parts.append(self.verdicts(run_id).filter(mask))
            elif not parts and len(known) < 10_000:
                known.update(ids.to_pylist())
        if not parts:
            hint = "".join(
                f" Did you mean {near!r}?" for near in get_close_matches(hypothesis_id, known, n=1)
            )
            raise ResearchError(f"{self.path} holds no verdict for {hypothesis_id!r}.{hint}")
        return pa.concat_tables(parts)

    def rep_files(self, run_id: str) -> dict[str, int | None]:
        sizes = self.folder.sizes(f"{RUNS}/{run_id}/reps")
        return {
            f"{RUNS}/{run_id}/reps/{name}": size for name, size in sizes.items() if name.endswith(".parquet")
        }

    def table(
        self, run_ids: Iterable[str], name: str, schema: pa.Schema, columns: Sequence[str] | None = None
    ) -> pa.Table:
        """One kind of table from several sweeps. A sweep that lacks it adds no rows."""
        names = (f"{RUNS}/{run_id}/{name}.parquet" for run_id in run_ids)
        return _joined(
            [self.folder.read_table(n, columns) for n in names if self.folder.exists(n)], schema, columns
        )


def _joined(parts: Sequence[pa.Table], schema: pa.Schema, columns: Sequence[str] | None) -> pa.Table:
    if parts:
        return pa.concat_tables(parts)
    return pa.Table.from_batches([], pa.schema([schema.field(name) for name in columns or schema.names]))


def as_verdicts(table: pa.Table) -> list[Verdict]:
    return [Verdict.model_validate(row) for row in table.to_pylist()]
