"""The page of a sweep."""

from research.report import answer, details, failures, forest, frame, gains, spending, timeline
from research.report.record import Record
from research.store.reader import Results


def render(results: Results, run_id: str) -> str:
    record = Record(results, run_id)
    top, groups = answer.of(record), details.by_outcome(record)
    return frame.render(
        "sweep.html",
        title=top.headline,
        manifest=record.manifest,
        record=record,
        answer=top,
        forests=forest.draw(record.entries),
        timeline=timeline.draw(record),
        spending=spending.draw(record),
        groups=groups,
        listed={detail.entry for _, group in groups for detail in group},
        failures=failures.gather(record),
        gains=gains,
    )
