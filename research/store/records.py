"""What a results folder holds, with explicit Arrow schemas.

A column or a struct's field may be added, and is read as null from files that lack it. Any other change needs a
new `FORMAT`.
"""

from datetime import datetime
from typing import Any, Literal, TypeAlias

import pyarrow as pa

from research._util.base_model import Frozen

FORMAT = 3
SWEEPS = ("sweep", "screen", "validate", "compare", "plan")
"""These flows take turns at a results folder. Any other locks only its own run."""
OWN_VERDICTS = ("bench", "infer")
"""These have no verdicts.parquet, but a table of their own."""
BEST_PATCH = "best.patch"
Standing: TypeAlias = Literal["settled", "screened", "open", "spent", "void"]
"""What a later sweep may do with an attempt.

`settled` keeps its verdict. `open` continues under the same seal, and `screened`, which has no confirmation
runs yet, also under other statistical settings. `spent` and `void` are over, and `void` measured nothing.
"""


class Manifest(Frozen):
    format_version: int = FORMAT
    run_id: str
    series: str
    """The first of the sweeps that this one continues."""
    flow: str
    flow_run_id: str | None = None
    """Its id in Prefect."""
    state: Literal["running", "complete", "interrupted", "failed"]
    error: str | None = None
    seal: str
    seed: int
    settings: dict[str, Any]
    versions: dict[str, str]
    host: dict[str, str]
    git_commit: str | None
    started_at: datetime
    finished_at: datetime | None = None
    n_runs: int = 0
    verdict_counts: dict[str, int] = {}


def _fields(kind: pa.DataType, *names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, kind) for name in names]


_TEXT, _REAL, _WHOLE = pa.string(), pa.float64(), pa.int64()
_TEXTS = pa.list_(_TEXT)
_NUMBERS = pa.map_(_TEXT, _REAL)

REPS = pa.schema(
    [
        *_fields(_TEXT, "run_id", "hypothesis_id", "arm", "scenario", "stage"),
        *_fields(_WHOLE, "round", "position", "seed"),
        ("level", _REAL),
        ("group", _TEXT),
        ("shared_by", _TEXTS),
        *_fields(_TEXT, "status", "error"),
        ("exit_code", _WHOLE),
        ("retried", pa.bool_()),
        ("metrics", _NUMBERS),
        *_fields(pa.map_(_TEXT, _NUMBERS), "cases", "benchmarks"),
        *_fields(pa.map_(_TEXT, _TEXT), "unreadable", "integers"),
        ("host", _TEXT),
        ("started_at", pa.timestamp("us", "UTC")),
        *_fields(_REAL, "elapsed_s", "wall_s", "cpu_s", "max_rss_mb", "cost_usd"),
        *_fields(_TEXTS, "refused", "read"),
        *_fields(_TEXT, "stdout_tail", "stderr_tail"),
    ]
)

_ESTIMATE = [
    ("n_reps", _WHOLE),
    *_fields(_REAL, "mean_treatment", "mean_baseline", "mean_diff", "ci_lower", "ci_upper"),
    ("bootstrap_ci", pa.list_(_REAL)),
    *_fields(_REAL, "cohens_d", "p_value"),
    ("scale", _TEXT),
    *_fields(_REAL, "ratio", "ratio_lower", "ratio_upper"),
]
_PROVENANCE = [
    ("run_id", _TEXT),
    ("measured_in", _TEXTS),
    ("attempt", _WHOLE),
    *_fields(
        _TEXT, "seal", "hypothesis_hash", "workspace_hash", "sandbox", "image_digest", "host_fingerprint"
    ),
    *_fields(_TEXT, "git_commit", "baseline_commit", "treatment_commit"),
    ("seed", _WHOLE),
    ("round_seeds", pa.list_(_WHOLE)),
    *_fields(_TEXT, "harness_version", "python_version", "scipy_version", "prefect_version"),
]
_EXPLANATION = [
    *_fields(_TEXT, "text", "model"),
    ("confidence", _REAL),
    ("evidence", _TEXTS),
    ("gaming", pa.bool_()),
]
VERDICTS = pa.schema(
    [
        *_fields(_TEXT, "run_id", "hypothesis_id", "verdict", "reason", "action"),
        ("warnings", _TEXTS),
        *_ESTIMATE,
        ("q_value", _REAL),
        ("estimate", _TEXT),
        *_fields(_REAL, "gain", "guaranteed_gain"),
        *_fields(_WHOLE, "n_runs", "n_errors"),
        *_fields(_TEXT, "duplicate_of", "description"),
        (
            "metrics",
            pa.list_(pa.struct([*_fields(_TEXT, "scenario", "metric", "direction", "role"), *_ESTIMATE])),
        ),
        ("provenance", pa.struct(_PROVENANCE)),
        ("standing", _TEXT),
        ("explanation", pa.struct(_EXPLANATION)),
    ]
)

QUESTIONS = pa.schema(
    [
        *_fields(_TEXT, "run_id", "hypothesis_id", "seal", "basis", "change", "group"),
        ("attempt", _WHOLE),
        ("origin", _TEXT),
        ("continues", _TEXTS),
        *_fields(_TEXT, "hypothesis", "sealed", "repository_prefix"),
    ]
)
"""The hypotheses that a sweep measured. `seal` is the SHA-256 of `sealed`, and `hypothesis` is JSON too."""

PROPOSALS = pa.schema(
    [
        *_fields(_TEXT, "run_id", "model", "id", "source", "outcome", "reason", "description"),
        *_fields(_TEXT, "parent", "duplicate_of", "repairs", "written"),
    ]
)

_FILE = pa.struct([("kind", _TEXT), ("content", pa.large_binary())])
CHANGES = pa.schema(
    [*_fields(_TEXT, "hypothesis_id", "path"), *_fields(_FILE, "original", "baseline", "treatment")]
)
"""Each file that an arm changes. `original` is the baseline's snapshot without the baseline's own changes."""

_NODE = [
    *_fields(_TEXT, "id", "operator", "parent_id"),
    ("inspiration_ids", _TEXTS),
    *_fields(_TEXT, "note", "status", "error"),
    ("tokens", _WHOLE),
    *_fields(_REAL, "cost_usd", "seconds"),
]
NODES = pa.schema([("run_id", _TEXT), *_NODE, ("files", pa.list_(pa.struct([("path", _TEXT), *_FILE])))])
"""A climb's candidates as they were made. Their runs say what became of them."""
CANDIDATES = pa.schema(
    [*_NODE, ("scores", pa.list_(_REAL)), *_fields(_REAL, "val_score", "uncertainty"), ("params", _TEXT)]
)
STANDINGS = pa.schema(
    [
        *_fields(_TEXT, "run_id", "id"),
        ("evaluations", _WHOLE),
        *_fields(_REAL, "seconds", "val_score", "uncertainty"),
    ]
)

ATTEMPTS = pa.schema(
    [
        *_fields(_TEXT, "run_id", "task"),
        ("attempt", _WHOLE),
        *_fields(_TEXT, "status", "error"),
        ("rewards", _NUMBERS),
        *_fields(_REAL, "cost_usd", "seconds"),
        ("tokens", _WHOLE),
        *_fields(_TEXT, "model", "output"),
        ("trajectory", pa.large_string()),
        ("changes", pa.list_(pa.struct([("path", _TEXT), *_FILE]))),
        *_fields(_TEXTS, "blocked", "refused", "notes"),
    ]
)
"""A benchmark's. A later row for a task and attempt replaces a transport error."""

_EXPLORED = [*_fields(_WHOLE, "schedules", "max_steps", "seed"), *_fields(_TEXTS, "tests", "left_out")]
_RUBRIC = [
    *_fields(_REAL, "generalization", "criticality", "distinguishability", "visibility"),
    ("reason", _TEXT),
]
INVARIANTS = pa.schema(
    [
        *_fields(_TEXT, "name", "verdict", "owner", "detail", "counterexample"),
        ("bound", pa.struct(_EXPLORED)),
        ("rubric", pa.struct(_RUBRIC)),
        *_fields(
            _WHOLE, "rank", "cluster", "failed_at", "canaries", "canaries_tripped", "mutants", "repairs"
        ),
        *_fields(_REAL, "score", "confidence"),
        *_fields(_TEXTS, "mutants_caught", "cex_grounding", "observes", "mended"),
        *_fields(_TEXT, "classification", "development_action", "judged_by", "explanation", "duplicate_of"),
        *_fields(
            _TEXT, "source", "intent", "category", "provenance", "spec_code", "canary", "formula", "seal"
        ),
        ("malformed", pa.bool_()),
    ]
)

GROWING = {"reps": REPS, "attempts": ATTEMPTS, "nodes": NODES, "standings": STANDINGS}
"""The tables that are written as a flow goes, each as a folder of parts."""
