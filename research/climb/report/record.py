"""One climb as it is stored, whether it finished or not."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

from research.climb import record
from research.climb.journal import BASELINE, Node
from research.climb.tables import NODES
from research.store import records
from research.store.folder import RUNS
from research.store.reader import Results, as_verdicts, rows_at
from research.workspace.layers import File


class ClimbRecord:
    """A stored climb. Its nodes' files and its runs' output can be large, so they are read on demand."""

    def __init__(self, results: Results, run_id: str) -> None:
        self._results, self.manifest = results, results.status(run_id)
        run_id = self.manifest.run_id
        self.verdict = next(iter(as_verdicts(results.verdicts(run_id))), None)
        self.sign = 1 if self.manifest.settings["higher_is_better"] else -1
        # In the reverse of the order of writing, so that a running search names no node that is not read.
        scored = results.candidates(run_id).drop_columns("params").to_pylist()
        self.standings = record.load_standings(results, run_id)
        self.runs = results.reps(run_id, ["hypothesis_id", "stage", "group", "status"]).to_pylist()
        made = results.parts(run_id, "nodes", NODES, record.SCALARS).slice(len(scored)).to_pylist()
        self.nodes = {row["id"]: Node(**row) for row in (*scored, *made)}
        self.working = [node for node in self.nodes.values() if node.val_score is not None]

    @cached_property
    def best(self) -> Node | None:
        confirmed = next((run["group"] for run in self.runs if run["stage"] == "confirm"), None)
        node = self.nodes.get(confirmed or (self.standings[-1].id if self.standings else ""))
        return node if node and not node.is_broken else None

    @cached_property
    def lineage(self) -> list[Node]:
        """The nodes from a root to the best."""
        line = [self.best] if self.best else []
        while line and line[-1].parent_id:
            line.append(self.nodes[line[-1].parent_id])
        return line[::-1]

    @cached_property
    def luckiest(self) -> tuple[Node, float] | None:
        """The best single score, if scores were seen to vary."""
        if not any(len(set(node.scores)) > 1 for node in self.nodes.values()):
            return None
        scores = ((node, score) for node in self.nodes.values() for score in node.scores)
        return max(scores, key=lambda pair: self.sign * pair[1])

    @property
    def baseline(self) -> Node | None:
        return next((node for node in self.nodes.values() if node.operator == BASELINE), None)

    def _rows(self, table: str, key: str, wanted: Collection[str], *columns: str) -> Iterator[dict[str, Any]]:
        for name in self._results.rep_files(self.manifest.run_id, table):
            keys = self._results.folder.read_table(name, [key])[key].to_pylist()
            if places := [place for place, value in enumerate(keys) if value in wanted]:
                yield from rows_at(self._results.folder.read_table(name, [key, *columns]), places)

    def files(self, node: Node) -> Mapping[str, File | None]:
        return next(map(record.files_of, self._rows("nodes", "id", {node.id}, "files")), {})

    def last_runs(self, ids: Collection[str]) -> dict[str, Mapping[str, Any]]:
        """Return each of these nodes' last failed run, or else its last run."""
        columns = ("stage", "scenario", "status", "seed", "exit_code", "stderr_tail", "stdout_tail")
        rows = sorted(self._rows("reps", "hypothesis_id", ids, *columns), key=lambda r: r["status"] != "ok")
        return {row["hypothesis_id"]: row for row in rows}

    def patch(self) -> bytes | None:
        name = f"{RUNS}/{self.manifest.run_id}/{records.BEST_PATCH}"
        return self._results.folder.read(name) if self._results.folder.exists(name) else None
