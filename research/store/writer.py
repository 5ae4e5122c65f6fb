"""Writing one study's results."""

import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa

from research.errors import Cancelled, OverBudget, ResearchError
from research.sandbox import machine
from research.spec.fields import is_id
from research.store import records
from research.store.folder import PROPOSALS, RUNS, Folder
from research.store.models import Proposal, Verdict
from research.store.records import Manifest, Standing

_ID = "%Y%m%d-%H%M%S-%f"
_PART_BYTES = 2 * 2**20
"""The newest part of a table is rewritten as it grows, up to this size, so that no tiny files pile up."""


def new_run_id(folder: Folder, within: str = RUNS) -> str:
    """Return an id that sorts after all others there. It is the time, unless a clock is wrong or once was."""
    moment = datetime.now(UTC)
    for name in reversed(folder.sizes(within)):
        with suppress(ValueError):
            last = datetime.strptime(name.removesuffix(".parquet"), _ID).replace(tzinfo=UTC)
            if last >= moment:  # The step is random, since flows that share no lock can start together.
                moment = last + timedelta(microseconds=1 + secrets.randbelow(10**6))
            break
    return moment.strftime(_ID)


def write_manifest(folder: Folder, manifest: Manifest) -> None:
    folder.write(f"{RUNS}/{manifest.run_id}/manifest.json", manifest.model_dump_json(indent=2).encode())


def write_proposals(folder: Folder, model: str, proposals: Sequence[Proposal]) -> None:
    """Store proposals outside any sweep's folder, so that `propose` need not wait for a sweep."""
    run_id = new_run_id(folder, PROPOSALS)
    rows = [proposal.model_dump() | {"run_id": run_id, "model": model} for proposal in proposals]
    folder.write_table(f"{PROPOSALS}/{run_id}.parquet", pa.Table.from_pylist(rows, records.PROPOSALS))


class Writer:
    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder = folder
        self._place = f"{RUNS}/{manifest.run_id}"
        self._parts: dict[str, tuple[int, pa.Table]] = {}
        self.manifest = manifest
        self.n_runs = 0

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Keep the manifest's state true, however the study ends."""
        try:
            with self._folder.keeping_room(self._place):
                self.update()
                with machine.naming_a_full_disk():
                    yield
        except BaseException as error:
            state = (
                "failed"
                if isinstance(error, Exception) and not isinstance(error, Cancelled | OverBudget)
                else "interrupted"
            )
            with suppress(ResearchError):  # A full disk must not hide the first error.
                self.update(state=state, error=str(error) or None, finished_at=datetime.now(UTC))
            raise
        self.update(state="complete", finished_at=datetime.now(UTC))

    def update(self, **changes: object) -> None:
        self.manifest = self.manifest.model_copy(update={"n_runs": self.n_runs, **changes})
        write_manifest(self._folder, self.manifest)

    def add_table(self, name: str, schema: pa.Schema, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._folder.write_table(f"{self._place}/{name}.parquet", pa.Table.from_pylist(rows, schema))

    def add_reps(self, rows: Sequence[Mapping[str, Any]]) -> None:
        self.append("reps", records.REPS, rows)
        self.n_runs += len(rows)

    def append(self, name: str, schema: pa.Schema, rows: Sequence[Mapping[str, Any]]) -> None:
        """Add rows to a table that grows during the study, and is stored as a folder of parts."""
        if not rows:
            return
        new = pa.Table.from_pylist(rows, schema)
        part, kept = self._parts.get(name) or (
            len(self._folder.sizes(f"{self._place}/{name}")),
            new.slice(0, 0),
        )
        if kept.nbytes > _PART_BYTES:
            part, kept = part + 1, new.slice(0, 0)
        grown = pa.concat_tables([kept, new]).combine_chunks()
        self._folder.write_table(f"{self._place}/{name}/{part:05}.parquet", grown)
        self._parts[name] = part, grown

    def add_verdicts(self, verdicts: Sequence[Verdict], standings: Mapping[str, Standing]) -> None:
        """Store the verdicts. `standings` covers the hypotheses that this sweep measured, by seal."""
        run_id = self.manifest.run_id
        rows = [
            verdict.model_dump()
            | {"run_id": run_id, "standing": standings.get(verdict.provenance.seal or "")}
            for verdict in verdicts
        ]
        self.add_table("verdicts", records.VERDICTS, rows)
        taken: set[str] = set()
        for number, verdict in enumerate(verdicts, 1):
            name = verdict.hypothesis_id
            own_folder = is_id(name) and name not in taken
            path = (
                f"{name}/{verdict.provenance.run_id}.json"
                if own_folder
                else f"_malformed/{run_id}-{number}.json"
            )
            taken.add(name)
            if not self._folder.exists(path):
                self._folder.write(path, verdict.model_dump_json(indent=2).encode(), durable=False)
        self.manifest = self.manifest.model_copy(
            update={"verdict_counts": dict(Counter(v.verdict for v in verdicts))}
        )

    def add_file(self, name: str, content: bytes, *, durable: bool = False) -> None:
        self._folder.write(f"{self._place}/{name}", content, durable=durable)
