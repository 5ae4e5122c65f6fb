"""The Arrow schemas of the tables that a search stores. They are part of the results format."""

import pyarrow as pa

from research.store.records import FILE, REAL, TEXT, TEXTS, WHOLE, fields

_NODE = [
    *fields(TEXT, "id", "operator", "parent_id"),
    ("inspiration_ids", TEXTS),
    *fields(TEXT, "note", "status", "error"),
    ("tokens", WHOLE),
    *fields(REAL, "cost_usd", "seconds"),
]
_FILES = pa.list_(pa.struct([("path", TEXT), *FILE]))
NODES = pa.schema([("run_id", TEXT), *_NODE, ("files", _FILES), ("first_round", WHOLE)])
"""A climb's candidates as they were made. Their runs say what became of them."""
CANDIDATES = pa.schema(
    [*_NODE, ("scores", pa.list_(REAL)), *fields(REAL, "val_score", "uncertainty"), ("params", TEXT)]
)
STANDINGS = pa.schema(
    [
        *fields(TEXT, "run_id", "id"),
        ("evaluations", WHOLE),
        *fields(REAL, "seconds", "val_score", "uncertainty"),
    ]
)
