"""Reading a year of results beside reading one night's.

One real sweep is copied to 365 nights with a million runs in all. In the last, the verdicts are kept from all the
nights before, which is the hardest case for a report.
"""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from bench_kit import RESEARCH, figure, medians, private_home, project, run, watched

from research import Results
from research.flows import sweep

NIGHTS, RUNS = 365, 1_000_000


def relabelled(table: pa.Table, run_id: str, deciders: list[str] | None = None) -> pa.Table:
    for name in {"run_id", "origin"} & set(table.column_names):
        table = table.set_column(table.column_names.index(name), name, pa.array([run_id] * table.num_rows))
    if "provenance" in table.column_names:
        field, rows = table.schema.field("provenance"), table["provenance"].to_pylist()
        for number, row in enumerate(rows):
            decider = deciders[number % len(deciders)] if deciders else run_id
            row |= {"run_id": decider, "measured_in": [decider]}
        table = table.set_column(table.column_names.index("provenance"), field, pa.array(rows, field.type))
    return table


def year_of(night: Path, year: Path) -> int:
    (source,) = (path for path in (night / "_runs").iterdir() if path.is_dir())
    manifest = json.loads((source / "manifest.json").read_text())
    tables = {path.relative_to(source): pq.read_table(path) for path in source.rglob("*.parquet")}
    ids = [f"2026{number:04}-020000-000000" for number in range(max(NIGHTS, -(-RUNS // manifest["n_runs"])))]
    for run_id in ids:
        (year / "_runs" / run_id / "reps").mkdir(parents=True)
        (year / "_runs" / run_id / "manifest.json").write_text(
            json.dumps(manifest | {"run_id": run_id, "series": run_id})
        )
        for name, table in tables.items():
            kept = ids if run_id == ids[-1] else None
            Results(year).folder.write_table(f"_runs/{run_id}/{name}", relabelled(table, run_id, kept))
    return len(ids) * manifest["n_runs"]


def measure(root: Path, scratch: Path) -> None:
    night, year = root / "research-results", root / "year"
    if not year.exists():
        sweep(project(root, 1400), seed=1)
        shutil.rmtree(year, ignore_errors=True)
        year_of(night, year)
    size = f"{len(Results(year).run_ids())} sweeps of {Results(night).manifest().n_runs:,} runs"
    for command in (("runs", "list"), ("history", "change-7"), ("report", "-o", "-")):
        one, all_ = medians(
            *(partial(run, RESEARCH, *command, "--results-dir", at) for at in (night, year)), repeats=5
        )
        figure(
            f"`{' '.join(command[:2] if command[0] == 'runs' else command[:1])}` over {size}",
            f"{all_:.2f} s, {all_ / one:.2f}x",
            "one sweep",
            "3x",
        )
    copies = (shutil.copytree(at, scratch / at.name) for at in (night, year))
    again = (RESEARCH, "sweep", "--queue", root / "hypotheses" / "queue.json", "--seed", "1", "--results-dir")
    (one, little), (all_, much) = (watched(*again, copy) for copy in copies)
    figure(
        f"a cached sweep after {size}",
        f"{all_:.1f} s, {all_ / one:.2f}x; {much / 1e6:.0f} MB, {much / little:.2f}x",
        "after one sweep",
    )


if __name__ == "__main__":
    with private_home() as home:
        measure(Path(sys.argv[1]) if sys.argv[1:] else home / "project", home)
