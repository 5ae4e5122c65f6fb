"""A climb's report."""

from collections import Counter

from research.climb.report import listings, plots
from research.climb.report.record import ClimbRecord
from research.report import frame, gains
from research.store.reader import Results

_MOST_ROWS = 200
_ENDINGS = {"running": "is still running", "failed": "stopped on an error"}
_HEADLINES = {
    "winner": "the best program is a winner",
    "suspect": "the best program measures as better, but may do other work",
    "neutral": "no program was shown to be better",
    "loser": "the best program is worse on fresh runs",
    "insufficient-data": "no gain is confirmed",
    "unread": "nothing read the files that the best program changes",
    "failed": "the best program failed on fresh runs",
    "baseline-broken": "the starting point is broken",
    "transport-error": "the sandbox failed",
}


def _headline(record: ClimbRecord) -> str:
    verdict = record.verdict
    if verdict is None:
        return f"no verdict, since the search {_ENDINGS.get(record.manifest.state, 'was interrupted')}"
    if verdict.verdict == "failed" and not record.best:
        return "no program worked"
    if verdict.verdict == "loser" and not gains.is_shown_worse(verdict):
        return "the best program has a drawback on fresh runs"
    return _HEADLINES.get(verdict.verdict, f"the best program is {verdict.verdict}")


def render(results: Results, run_id: str) -> str:
    record = ClimbRecord(results, run_id)
    nodes, line = record.nodes.values(), record.lineage
    ranked = sorted(record.working, key=lambda node: -record.sign * (node.val_score or 0))
    failures, failures_left_out = listings.failures(record)
    return frame.render(
        __package__,
        "climb.html",
        title=f"{record.manifest.settings['problem']}: {_headline(record)}",
        manifest=record.manifest,
        record=record,
        verdict=record.verdict,
        counts=Counter(node.status for node in nodes),
        stages=Counter(run["stage"] for run in record.runs),
        tokens=sum(node.tokens for node in nodes),
        cost_usd=sum(node.cost_usd for node in nodes),
        confirmed=plots.confirmed(record),
        progress=plots.progress(record),
        tree=plots.tree(record),
        lineage=line[-_MOST_ROWS:],
        ranked=ranked[:_MOST_ROWS],
        program=listings.program(record),
        failures=failures,
        failures_left_out=failures_left_out,
        gains=gains,
    )
