"""The top of a sweep's report, which gives the outcome and what to do next."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from research._util.text import count
from research.report import gains, words
from research.sweep.report.record import ReportEntry, SweepRecord
from research.verdicts import VERDICTS, given_by

_NEED_A_PERSON = [name for name, kind in VERDICTS.items() if kind.tone == "care" or kind.source == "fault"]


@dataclass(frozen=True)
class Headline:
    headline: str
    winners: Sequence[ReportEntry]
    counts: Counter[str]
    warnings: Sequence[tuple[str, Sequence[ReportEntry]]]
    """Each warning, with the entries that it is about. A winner's warnings come first."""
    actions: Sequence[tuple[str, Sequence[ReportEntry]]]
    n_kept: int
    fixed_input: str


def of(record: SweepRecord) -> Headline:
    counts = Counter(entry.outcome for entry in record.entries)
    winners = [entry for entry in record.entries if entry.outcome == "winner"]
    warnings, actions = defaultdict(list), defaultdict(list)
    for entry in record.entries:
        for warning in entry.verdict.warnings if entry.verdict else ():
            warnings[warning].append(entry)
    for outcome in _NEED_A_PERSON:
        for entry in record.entries:
            if entry.verdict and entry.outcome == outcome:
                actions[entry.verdict.action].append(entry)
    return Headline(
        headline=_headline(record, counts, winners),
        winners=winners,
        counts=counts,
        warnings=list(warnings.items()),
        actions=list(actions.items()),
        fixed_input=words.fixed_input(record.verdicts),
        n_kept=sum(entry.kept for entry in record.entries),
    )


def _headline(record: SweepRecord, counts: Counter[str], winners: Sequence[ReportEntry]) -> str:
    manifest, total = record.manifest, counts.total()
    if manifest.flow == "plan":
        return "The baseline, measured alone"
    if not record.verdicts:
        endings = {"running": "is still running", "failed": "stopped on an error"}
        return f"No verdicts: this sweep {endings.get(manifest.state, 'was interrupted')}"
    if len(winners) == 1:
        role = "a winner" if total == 1 else f"the one winner of {total:,}"
        return f"{winners[0].id} is {role}"
    if winners:
        return f"{len(winners):,} of {total:,} changes are winners"
    if suspects := counts["suspect"]:
        subject = f"{record.entries[0].id} measures" if suspects == 1 else f"{suspects:,} changes measure"
        return f"No winner: {subject} as better, but may do other work"
    if counts["incorrect"] == total:
        return f"{record.entries[0].id} fails the check" if total == 1 else "Every change fails the check"
    measured = sum(
        verdict.n_reps > 0 and verdict.verdict in given_by("statistics") for verdict in record.verdicts
    )
    if counts["unread"] == total:
        files = f"files that {record.entries[0].id} changes" if total == 1 else "changed files"
        return f"Nothing read the {files}"
    if not measured:
        return "The baseline is broken" if counts["baseline-broken"] else "Nothing could be judged"
    if manifest.flow == "screen":
        return f"{count(measured, 'change')} screened, none confirmed yet"
    if undecided := counts["insufficient-data"]:
        return f"No winner yet: {undecided:,} of {total:,} undecided"
    if total == 1:
        finding = "was not shown to help"
        if counts["loser"]:
            finding = "is worse" if gains.is_shown_worse(record.verdicts[0]) else "breaks a guardrail"
        return f"{record.entries[0].id} {finding}"
    if measured < total:
        return f"No winner: {measured:,} of {total:,} changes could be judged"
    return f"None of {total:,} changes was shown to help"
