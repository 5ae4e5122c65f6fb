"""What `research runs` and `research history` print: the data for JSON, and the table for people."""

from collections.abc import Sequence
from typing import Any

from research._util.text import count
from research.report import gains, tables, words
from research.report.tables import Table
from research.store.models import Verdict
from research.store.reader import Results, as_verdicts
from research.store.records import Manifest


def studies(results: Results) -> tuple[list[dict[str, Any]], Table]:
    """Return every study and their table, newest first."""
    data = [row | {"verdict_counts": dict(row["verdict_counts"])} for row in results.runs().to_pylist()[::-1]]
    rows = [
        (
            row["run_id"],
            row["flow"],
            row["state"],
            _took(row),
            f"{row['n_runs']:,}",
            words.commit(row["git_commit"]),
            words.tally(row["verdict_counts"]) or row["error"] or "",
        )
        for row in data
    ]
    return data, Table(
        ("study", "flow", "state", "took", "runs", "commit", "verdicts"), rows, ("took", "runs")
    )


def _took(row: dict[str, Any]) -> str:
    end = row["finished_at"]
    return words.duration((end - row["started_at"]).total_seconds()) if end else ""


def summary(manifest: Manifest) -> str:
    facts = [
        f"Started {words.moment(manifest.started_at)}",
        count(manifest.n_runs, "sandbox run") + (f" in {took}" if (took := _took(dict(manifest))) else ""),
        f"seed {manifest.seed}",
        *([f"commit {words.commit(manifest.git_commit)}"] if manifest.git_commit else []),
    ]
    none = f"See `research score {manifest.run_id}`" if manifest.flow == "bench" else "No verdicts"
    outcome = words.tally(manifest.verdict_counts) or none
    sentences = [
        f"{manifest.flow} {manifest.run_id}: {manifest.state}.",
        f"{', '.join(facts)}.",
        f"{outcome}.",
    ]
    return " ".join([*sentences, manifest.error or ""]).strip()


def history(results: Results, hypothesis_id: str) -> tuple[list[dict[str, Any]], Table]:
    """Return a hypothesis's verdicts and their table, oldest first."""
    table = results.history(hypothesis_id)
    nights = list(
        zip(table.select(["run_id", "started_at", "kept"]).to_pylist(), as_verdicts(table), strict=True)
    )
    rows = [
        (
            night["run_id"],
            str(verdict.provenance.attempt or ""),
            verdict.verdict,
            gains.words(verdict),
            words.commit(verdict.provenance.treatment_commit or verdict.provenance.git_commit),
            _source(night["run_id"], verdict),
            f"As in {verdict.provenance.run_id}." if night["kept"] else tables.explanation(verdict),
        )
        for night, verdict in nights
    ]
    data = [
        night | {"source": _source(night["run_id"], verdict)} | verdict.model_dump()
        for night, verdict in nights
    ]
    header = ("study", "attempt", "verdict", "change", "commit", "source", "reason")
    return data, Table(header, rows, numeric=("attempt", "change"))


def _source(run_id: str, verdict: Verdict) -> str:
    if verdict.provenance.run_id != run_id:
        return "kept"
    return "measured" if run_id in verdict.provenance.measured_in else "not run"


def verdicts(results: Results, run_id: str) -> tuple[Sequence[Verdict], Table]:
    """Return a stored study's verdicts and their table."""
    found = as_verdicts(results.verdicts(run_id))
    return found, tables.verdicts(found)
