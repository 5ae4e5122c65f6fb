"""What a results folder holds, with explicit Arrow schemas.

A column or a struct's field may be added, and is read as null from files that lack it. Any other change needs a
new `FORMAT`.
"""

from datetime import datetime
from typing import Any, Literal, TypeAlias

import pyarrow as pa

from research._util.base_model import Frozen

FORMAT = 3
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
    """The id of the study's flow run in Prefect."""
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


def fields(kind: pa.DataType, *names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, kind) for name in names]


TEXT, REAL, WHOLE = pa.string(), pa.float64(), pa.int64()
TEXTS = pa.list_(TEXT)
NUMBERS = pa.map_(TEXT, REAL)
_TIME = pa.timestamp("us", "UTC")

STUDIES = pa.schema(
    [
        *fields(TEXT, "run_id", "flow", "state", "error"),
        *fields(_TIME, "started_at", "finished_at"),
        ("n_runs", WHOLE),
        ("verdict_counts", pa.map_(TEXT, WHOLE)),
        ("seed", WHOLE),
        *fields(TEXT, "git_commit", "seal", "series"),
    ]
)
"""The list of a folder's studies, which is made from their manifests."""

REPS = pa.schema(
    [
        *fields(TEXT, "run_id", "hypothesis_id", "arm", "scenario", "stage"),
        *fields(WHOLE, "round", "position", "seed", "layout"),
        ("level", REAL),
        *fields(TEXT, "group", "subject"),
        ("shared_by", TEXTS),
        *fields(TEXT, "status", "error"),
        *fields(WHOLE, "exit_code", "left_running"),
        ("retried", pa.bool_()),
        ("metrics", NUMBERS),
        *fields(pa.map_(TEXT, NUMBERS), "cases", "benchmarks"),
        *fields(pa.map_(TEXT, TEXT), "unreadable", "integers"),
        ("host", TEXT),
        ("started_at", _TIME),
        *fields(REAL, "elapsed_s", "wall_s", "cpu_s", "max_rss_mb", "cost_usd"),
        *fields(TEXTS, "refused", "read"),
        *fields(TEXT, "stdout_tail", "stderr_tail", "suspicion"),
        ("outputs", pa.map_(TEXT, TEXT)),
    ]
)

_ESTIMATE = [
    ("n_reps", WHOLE),
    *fields(REAL, "mean_treatment", "mean_baseline", "mean_diff", "ci_lower", "ci_upper"),
    ("bootstrap_ci", pa.list_(REAL)),
    *fields(REAL, "cohens_d", "p_value"),
    ("scale", TEXT),
    *fields(REAL, "ratio", "ratio_lower", "ratio_upper"),
]
_PROVENANCE = [
    ("run_id", TEXT),
    ("measured_in", TEXTS),
    ("attempt", WHOLE),
    *fields(TEXT, "seal", "hypothesis_hash", "workspace_hash", "sandbox", "image_digest", "host_fingerprint"),
    *fields(TEXT, "git_commit", "baseline_commit", "treatment_commit"),
    ("seed", WHOLE),
    ("round_seeds", pa.list_(WHOLE)),
    *fields(TEXT, "harness_version", "python_version", "scipy_version", "prefect_version"),
]
_EXPLANATION = [
    *fields(TEXT, "text", "model"),
    ("confidence", REAL),
    ("evidence", TEXTS),
    ("gaming", pa.bool_()),
]
VERDICTS = pa.schema(
    [
        *fields(TEXT, "run_id", "hypothesis_id", "verdict", "reason", "action"),
        ("warnings", TEXTS),
        *_ESTIMATE,
        ("q_value", REAL),
        ("estimate", TEXT),
        *fields(REAL, "gain", "guaranteed_gain", "stall_rate"),
        *fields(WHOLE, "n_runs", "n_errors", "n_watched"),
        ("held_out", pa.bool_()),
        ("check_output", TEXT),
        *fields(TEXT, "duplicate_of", "description"),
        (
            "metrics",
            pa.list_(pa.struct([*fields(TEXT, "scenario", "metric", "direction", "role"), *_ESTIMATE])),
        ),
        ("provenance", pa.struct(_PROVENANCE)),
        ("standing", TEXT),
        ("explanation", pa.struct(_EXPLANATION)),
    ]
)

QUESTIONS = pa.schema(
    [
        *fields(TEXT, "run_id", "hypothesis_id", "seal", "basis", "change", "group"),
        ("attempt", WHOLE),
        ("origin", TEXT),
        ("continues", TEXTS),
        *fields(TEXT, "hypothesis", "sealed", "repository_prefix", "leniency"),
    ]
)
"""The hypotheses that a sweep measured. `seal` is the SHA-256 of `sealed`, and `hypothesis` is JSON too."""

PROPOSALS = pa.schema(
    [
        *fields(TEXT, "run_id", "model", "id", "source", "outcome", "reason", "description"),
        *fields(TEXT, "parent", "duplicate_of", "repairs", "written"),
    ]
)

FILE = pa.struct([("kind", TEXT), ("content", pa.large_binary())])
CHANGES = pa.schema(
    [*fields(TEXT, "hypothesis_id", "path"), *fields(FILE, "original", "baseline", "treatment")]
)
"""Each file that an arm changes. `original` is the baseline's snapshot without the baseline's own changes."""
