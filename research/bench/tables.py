"""The Arrow schemas of the tables that a benchmark stores. They are part of the results format."""

import pyarrow as pa

from research.store.records import FILE, NUMBERS, REAL, TEXT, TEXTS, WHOLE, fields

ATTEMPTS = pa.schema(
    [
        *fields(TEXT, "run_id", "task"),
        ("attempt", WHOLE),
        *fields(TEXT, "status", "error"),
        ("rewards", NUMBERS),
        *fields(REAL, "cost_usd", "seconds"),
        ("tokens", WHOLE),
        *fields(TEXT, "model", "output", "trace_error", "solution_error"),
        ("trajectory", pa.large_string()),
        ("changes", pa.list_(pa.struct([("path", TEXT), *FILE]))),
        *fields(TEXTS, "blocked", "refused", "notes"),
    ]
)
"""The table of attempts. A later row for a task and attempt replaces a transport error."""
