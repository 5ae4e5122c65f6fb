"""The run that shows why, for each hypothesis that could not be measured."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from research.sweep.report.record import ReportEntry, StoredRun, SweepRecord
from research.verdicts import given_by

MOST_SHOWN = 50


@dataclass(frozen=True)
class FailedRun:
    entries: Sequence[ReportEntry]
    """The entries that the run stopped. There are several where a shared baseline failed."""
    run: StoredRun
    command: Sequence[str]
    output: Mapping[str, str]


@dataclass(frozen=True)
class Failures:
    shown: Sequence[FailedRun]
    left_out: int


def gather(record: SweepRecord) -> Failures:
    blamed: dict[StoredRun, list[ReportEntry]] = defaultdict(list)
    for entry in record.entries:
        if entry.outcome in (*given_by("fault"), "unfinished") and (run := _failed_run(entry)):
            blamed[run].append(entry)
    if not record.entries:
        blamed.update({run: [] for run in record.own_runs if run.row["status"] != "ok"})
    # A broken baseline holds up the most, so it is never the one to be left out.
    runs = sorted(blamed, key=lambda run: run.row["arm"] != "baseline")
    shown = []
    for run in runs[:MOST_SHOWN]:
        asked = blamed[run][0].asked if blamed[run] else None
        command = asked.commands.get(run.row["scenario"], []) if asked else []
        shown.append(FailedRun(blamed[run], run, command, record.output(run)))
    return Failures(shown, len(runs) - len(shown))


def _failed_run(entry: ReportEntry) -> StoredRun | None:
    arms = {"failed": entry.runs, "incorrect": entry.runs, "baseline-broken": entry.baseline}
    runs = arms.get(entry.outcome, [*entry.baseline, *entry.runs])
    status = "transport-error" if entry.outcome == "transport-error" else "failed"
    if broken := [run for run in runs if run.row["status"] == status]:
        return broken[-1]
    if entry.outcome not in arms or not runs:
        return None
    # The run exited with 0, but its output was of no use. An arm gets no more rounds after that.
    wanted = entry.asked.metrics if entry.asked else ()
    unreadable = (run for run in runs if any(name in wanted for name, _ in run.row["unreadable"]))
    return next(unreadable, runs[-1])
