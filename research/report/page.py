"""A run's report: one HTML file that needs nothing else."""

from importlib import import_module

from research.report import answer, details, failures, forest, frame, gains, spending, timeline
from research.report.record import Record
from research.store.reader import Results

_PAGES = {flow: f"research.report.{flow}" for flow in ("bench", "climb", "infer")}


def render(results: Results, run_id: str) -> str:
    if module := _PAGES.get(results.manifest(run_id).flow):
        page: str = import_module(module).render(results, run_id)
        return page
    record = Record(results, run_id)
    top, groups = answer.of(record), details.by_outcome(record)
    return frame.render(
        "sweep.html",
        title=top.headline,
        manifest=record.manifest,
        record=record,
        answer=top,
        forest=forest.draw(record.entries),
        timeline=timeline.draw(record),
        spending=spending.draw(record),
        groups=groups,
        listed={detail.entry for _, group in groups for detail in group},
        failures=failures.gather(record),
        gains=gains,
    )
