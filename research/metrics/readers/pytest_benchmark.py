"""Reads the file that `pytest --benchmark-json` writes."""

from research.metrics.readers.json_object import parse
from research.metrics.readings import Benchmarks


def benchmarks(text: str) -> Benchmarks:
    rows = parse(text)["benchmarks"]
    return [(row["fullname"], {**row["stats"], "time": row["stats"]["median"]}) for row in rows]
