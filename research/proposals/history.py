"""What the model is told of earlier sweeps, and which of its proposals still await a verdict."""

from dataclasses import dataclass
from typing import Any

from research.spec.queue import Queue
from research.stats import Settings
from research.store.reader import Results

_SWEEPS = 30
SHOWN = 40
_OPEN = ("insufficient-data", "transport-error", "baseline-broken")
_WENT_WRONG = ("suspect", "incorrect", "failed", "rejected", "malformed", "baseline-broken")


@dataclass(frozen=True)
class ProposalHistory:
    verdicts: list[dict[str, Any]]
    failures: list[dict[str, Any]]


def recall(results: Results, most: int = SHOWN) -> ProposalHistory:
    """Return the latest verdict on each hypothesis, newest first. Winners are the last to be left out."""
    latest: dict[str, dict[str, Any]] = {}
    for run_id in reversed(results.run_ids()[-_SWEEPS:]):
        table = results.verdicts(run_id).select(
            ["hypothesis_id", "verdict", "reason", "description", "explanation", "held_out"]
        )
        for row in table.to_pylist():
            hidden = (
                {"reason": "It was judged on held-out input.", "explanation": None} if row["held_out"] else {}
            )
            latest.setdefault(row["hypothesis_id"], row | hidden)
    judged = [row for row in latest.values() if row["verdict"] not in (*_WENT_WRONG, "duplicate")]
    failed = [row for row in latest.values() if row["verdict"] in _WENT_WRONG]
    refused = [
        row | {"hypothesis_id": row["id"], "verdict": "refused", "explanation": None}
        for row in reversed(results.proposals(last=_SWEEPS).to_pylist())
        if row["outcome"] in _WENT_WRONG and row["description"]
    ]
    return ProposalHistory(
        verdicts=sorted(judged, key=lambda row: row["verdict"] != "winner")[:most],
        failures=failed[: -(-most // 2)] + refused[: -(-most // 2)],
    )


def waiting(results: Results, queue: Queue) -> list[str]:
    """Return the ids of a model's hypotheses that no recent sweep has finished with."""
    names = {hypothesis.id for hypothesis in queue.hypotheses if hypothesis.proposed_by == "model"}
    for run_id in reversed(results.run_ids()[-_SWEEPS:] if names else ()):
        settings = results.manifest(run_id).settings
        last_round = settings.get("reps") or settings.get("max_reps") or Settings().max_reps
        rows = results.verdicts(run_id).select(["hypothesis_id", "verdict", "standing", "n_reps"]).to_pylist()
        names -= {
            row["hypothesis_id"]
            for row in rows
            if (row["verdict"] not in _OPEN and row["standing"] != "screened")
            # No later sweep will decide one that has had all its rounds.
            or (
                row["verdict"] == "insufficient-data"
                and row["standing"] == "open"
                and row["n_reps"] >= last_round
            )
        }
        if not names:
            break
    return sorted(names)
