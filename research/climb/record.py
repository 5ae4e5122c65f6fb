"""A search in the store: its nodes, its runs and its best so far. Replaying them gives the journal."""

import time
from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

from research._util.base_model import canonical
from research.climb.evaluator import Rows
from research.climb.journal import Node, Standing
from research.climb.tables import CANDIDATES, NODES, STANDINGS
from research.store.reader import Results
from research.store.writer import Writer
from research.workspace.layers import File

_SCHEMAS = {"nodes": NODES, "standings": STANDINGS}
FLUSH_SECONDS = 1
"""A kill loses the steps of at most about this long."""
_CANDIDATES_SHARE = 0.02
SCALARS = ("id", "operator", "parent_id", "note", "status", "error", "tokens", "cost_usd", "seconds")


class Recorder:
    """Buffers a search's rows, and writes them to the store."""

    def __init__(self, writer: Writer, nodes: list[Node]) -> None:
        self._writer, self._nodes, self._last, self._candidates_due = writer, nodes, 0.0, 0.0
        self._waiting: dict[str, Rows] = {name: [] for name in ("nodes", "reps", "standings")}

    def add(self, table: str, rows: Rows) -> None:
        self._waiting[table] += [row | {"run_id": self._writer.manifest.run_id} for row in rows]

    def flush(self, *, now: bool = False) -> None:
        """Write the waiting rows if that is due. Nodes go first, so that no stored row names a missing node."""
        if now or time.monotonic() > self._last + FLUSH_SECONDS:
            for name, rows in self._waiting.items():
                if name == "reps":
                    self._writer.add_reps(rows)
                else:
                    self._writer.append(name, _SCHEMAS[name], rows)
                rows.clear()
            if time.monotonic() > self._candidates_due:
                self.write_candidates()
            self._last = time.monotonic()

    def write_candidates(self) -> None:
        """Write the table that only readers use. It is rewritten whole, so a long search does that seldom."""
        began = time.monotonic()
        self._writer.add_table("candidates", CANDIDATES, candidates(self._nodes))
        self._candidates_due = began + (time.monotonic() - began) / _CANDIDATES_SHARE


def node_row(node: Node) -> dict[str, Any]:
    files = [{"path": path, **(file._asdict() if file else {})} for path, file in node.files.items()]
    return vars(node) | {"files": files}


def files_of(row: Mapping[str, Any]) -> dict[str, File | None]:
    return {f["path"]: File(f["kind"], f["content"]) if f["kind"] else None for f in row["files"]}


def _node(row: Mapping[str, Any]) -> Node:
    return Node(
        **{name: row[name] for name in SCALARS},
        inspiration_ids=tuple(row["inspiration_ids"]),
        files=files_of(row),
        first_round=row["first_round"],
    )


def load(results: Results, run_id: str) -> tuple[list[Node], list[Rows], list[Standing]]:
    """Return the nodes as they were made, each evaluation's rows, and the standings."""
    nodes = [_node(row) for row in results.parts(run_id, "nodes", NODES).to_pylist()]
    runs = results.reps(run_id).to_pylist()
    evaluations = [
        list(rows) for _, rows in groupby(runs, itemgetter("stage", "round", "position", "hypothesis_id"))
    ]
    return nodes, evaluations, load_standings(results, run_id)


def load_standings(results: Results, run_id: str) -> list[Standing]:
    table = results.parts(run_id, "standings", STANDINGS, Standing._fields)
    return [Standing(**row) for row in table.to_pylist()]


def candidates(nodes: list[Node]) -> Rows:
    """Return a row for each node, with its latest scores. `CANDIDATES` picks the columns."""
    return [vars(node) | {"params": canonical(node.params)} for node in nodes]
