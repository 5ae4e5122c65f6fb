"""The Arrow schemas of the tables that an inference stores. They are part of the results format."""

import pyarrow as pa

from research.store.records import REAL, TEXT, TEXTS, WHOLE, fields

_EXPLORED = [*fields(WHOLE, "schedules", "max_steps", "seed"), *fields(TEXTS, "tests", "left_out")]
_RUBRIC = [
    *fields(REAL, "generalization", "criticality", "distinguishability", "visibility"),
    ("reason", TEXT),
]
INVARIANTS = pa.schema(
    [
        *fields(TEXT, "name", "verdict", "owner", "detail", "counterexample"),
        ("bound", pa.struct(_EXPLORED)),
        ("rubric", pa.struct(_RUBRIC)),
        *fields(WHOLE, "rank", "cluster", "failed_at", "canaries", "canaries_tripped", "mutants", "repairs"),
        *fields(REAL, "score", "confidence"),
        *fields(TEXTS, "mutants_caught", "cex_grounding", "observes", "mended"),
        *fields(TEXT, "classification", "development_action", "judged_by", "explanation", "duplicate_of"),
        *fields(TEXT, "source", "intent", "category", "provenance", "spec_code", "canary", "formula", "seal"),
        ("malformed", pa.bool_()),
    ]
)
