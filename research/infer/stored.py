"""The reader and the writer of an inference's results in the store."""

import json
from collections import Counter
from collections.abc import Sequence

from pydantic import ValidationError

from research._util.base_model import Frozen
from research.infer.tables import INVARIANTS
from research.infer.verdicts import Invariant
from research.store.folder import RUNS, damaged
from research.store.reader import Results
from research.store.writer import Writer

SUMMARY = "inference.json"
EXPORT = "invariants.p"


class ProposerCount(Frozen):
    proposed: int
    distinct: int
    """The number of clusters of which the proposer gave the first member."""
    holding: int


class InferenceSummary(Frozen):
    sources: dict[str, ProposerCount] = {}
    baseline: dict[str, str | None] = {}
    """The reason, if any, why the project's own exploration of each test case stops short."""
    own_bugs: dict[str, str] = {}
    """The last steps of each test case in which the project fails by itself."""
    mutants: tuple[str, ...] = ()
    repairs_tried: int = 0
    repaired: int = 0


def write(
    writer: Writer, invariants: Sequence[Invariant], summary: InferenceSummary, exported: str | None
) -> None:
    rows = [each.model_dump() | {"formula": json.dumps(each.formula)} for each in invariants]
    writer.add_table("invariants", INVARIANTS, rows)
    writer.add_file(SUMMARY, summary.model_dump_json(indent=2).encode(), durable=True)
    if exported:
        writer.add_file(EXPORT, exported.encode())
    writer.update(verdict_counts=dict(Counter(each.verdict for each in invariants)))


def summary(results: Results, run_id: str) -> InferenceSummary:
    """Return an inference's summary, which is empty if it has no verdicts."""
    name = f"{RUNS}/{run_id}/{SUMMARY}"
    if not results.folder.exists(name):
        return InferenceSummary()
    try:
        return InferenceSummary.model_validate_json(results.folder.read(name))
    except ValidationError as error:
        raise damaged(results.folder.place(name), error) from None


def invariants(results: Results, run_id: str) -> list[Invariant]:
    rows = results.invariants(run_id).to_pylist()
    try:
        return [Invariant.model_validate(row | {"formula": json.loads(row["formula"])}) for row in rows]
    except ValueError as error:
        raise damaged(results.folder.place(f"{RUNS}/{run_id}/invariants.parquet"), error) from None
