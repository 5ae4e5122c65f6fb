"""The page of a sweep."""

from research.report import frame, gains
from research.store.reader import Results
from research.sweep.report import answer, details, failures, forest, run_counts, timeline
from research.sweep.report.record import SweepRecord


def render(results: Results, run_id: str) -> str:
    record = SweepRecord(results, run_id)
    top, groups = answer.of(record), details.by_outcome(record)
    return frame.render(
        __package__,
        "sweep.html",
        title=top.headline,
        manifest=record.manifest,
        record=record,
        answer=top,
        forests=forest.draw(record.entries),
        timeline=timeline.draw(record),
        spending=run_counts.draw(record),
        groups=groups,
        listed={detail.entry for _, group in groups for detail in group},
        failures=failures.gather(record),
        gains=gains,
    )
