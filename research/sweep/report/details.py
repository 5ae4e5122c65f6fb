"""The full account of each hypothesis, within what a page can hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from research.report import diffs
from research.report.diffs import FileDiff
from research.sweep.report.record import ReportEntry, SweepRecord

MOST_DETAILED = 1000
MOST_LISTED = 5000
MOST_DIFF_BYTES = 1_500_000
MOST_EFFECTS = 8000
_MARKUP_BYTES = 30
_EFFECTS_EACH = 200


@dataclass
class Detail:
    entry: ReportEntry
    full: bool
    diffs: list[FileDiff] = field(default_factory=list)
    files_left_out: int = 0
    lost: bool = False
    """True if the sweep that recorded the change has been deleted."""
    n_effects: int = 0
    """The number of its effects that the page has room for."""


def by_outcome(record: SweepRecord) -> list[tuple[str, Sequence[Detail]]]:
    """Group the details by outcome. Room on the page goes to the confirmed first, and then by rank."""
    listed = record.entries[:MOST_LISTED]
    details = {entry: Detail(entry, full=False) for entry in listed}
    bytes_left, effects_left = MOST_DIFF_BYTES, MOST_EFFECTS
    first = sorted(listed, key=lambda entry: bool(entry.verdict and entry.verdict.estimate == "screening"))
    for entry in first[:MOST_DETAILED]:
        detail = details[entry]
        detail.full = True
        bytes_left -= _add_diffs(record, detail, bytes_left)
        if entry.verdict:
            detail.n_effects = min(len(entry.verdict.metrics), _EFFECTS_EACH, effects_left)
            effects_left -= detail.n_effects
    groups = groupby(details.values(), lambda detail: detail.entry.outcome)
    return [(outcome, list(group)) for outcome, group in groups]


def _add_diffs(record: SweepRecord, detail: Detail, room: int) -> int:
    """Add the entry's diffs to its detail, and return the bytes that they take."""
    asked, verdict = detail.entry.asked, detail.entry.verdict
    if asked is None:
        detail.lost = bool(verdict and verdict.provenance.seal and record.is_opened(verdict))
        return 0
    if variables := diffs.of_variables(asked):
        detail.diffs.append(variables)
    files = record.changes.files(asked)
    detail.lost = files is None
    used = 0
    for number, change in enumerate(change for change in files or () if change.baseline != change.treatment):
        if number >= diffs.MOST_FILES or used >= room:
            detail.files_left_out += 1
            continue
        detail.diffs.append(diffs.of_file(change))
        used += sum(len(line.text) + _MARKUP_BYTES for line in detail.diffs[-1].lines)
    return used
