"""A study's report: one HTML file that needs nothing else."""

from research import registry
from research.report import frame
from research.store.reader import Results

_MOST_RUNS = 1000


def render(results: Results, run_id: str) -> str:
    page: str = registry.entry(results.manifest(run_id).flow).load("report")(results, run_id)
    return page


def plain(results: Results, run_id: str) -> str:
    """Render the page of a flow that has none of its own: the study's state, and its runs."""
    manifest = results.status(run_id)
    runs = results.reps(run_id, ["hypothesis_id", "scenario", "status", "error", "metrics"])
    title = f"{manifest.flow}: {manifest.state}"
    return frame.render(__package__, "plain.html", manifest, title=title, runs=runs[:_MOST_RUNS].to_pylist())
