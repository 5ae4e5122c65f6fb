"""Reads the file that `hyperfine --export-json` writes."""

from research._util.text import brief
from research.metrics.readers.json_object import parse
from research.metrics.readings import Benchmarks, Unreadable


def benchmarks(text: str) -> Benchmarks:
    rows = parse(text)["results"]
    if failed := [row["command"] for row in rows if any(code != 0 for code in row.get("exit_codes", ()))]:
        raise Unreadable(f"hyperfine's command {brief(failed[0], 60)!r} failed")
    return [(row["command"], {**row, "time": row["median"]}) for row in rows]
