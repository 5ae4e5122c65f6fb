"""The messages of a sweep before its first run and after its last."""

from collections.abc import Sequence

from research._util.progress import say
from research._util.text import count
from research.report import tables, words
from research.sandbox import machine
from research.store.models import Verdict
from research.store.writer import Writer
from research.sweep.attempts import causes
from research.sweep.session import Sweep

_ARTIFACT_ROWS = 500


def announce(sweep: Sweep) -> None:
    resumed = sum(bool(attempt.continues) for attempt in sweep.attempts)
    judged = sum(attempt.is_only_judged for attempt in sweep.attempts)
    parts = {
        "to measure": len(sweep.attempts) - resumed,
        "to continue": resumed - judged,
        "to judge again": judged,
        "decided before": len(sweep.kept),
        "stopped before any run": len(sweep.stopped),
    }
    summary = ", ".join(f"{number:,} {what}" for what, number in parts.items() if number)
    say(f"{count(sum(parts.values()), 'hypothesis', 'hypotheses')}: {summary}.")
    for sentence in causes(sweep.attempts):
        say(sentence)
    announce_sandboxes(sweep)


def announce_sandboxes(sweep: Sweep) -> None:
    for label in dict.fromkeys(attempt.question.runtime.label for attempt in sweep.attempts):
        say(f"Sandbox: {label}.")
    if sweep.options.dask or not sweep.attempts:
        return
    if sweep.options.jobs > (cores := len(machine.cpus())):
        say(f"{sweep.options.jobs} jobs share {count(cores, 'core')}, which makes timings noisier.")
    wanted = max(attempt.question.hypothesis.resources.cores or 0 for attempt in sweep.attempts)
    if wanted > cores:
        say(f"`resources.cores` asks for {wanted}, and runs get this machine's {cores}.")


def outcome(writer: Writer, verdicts: Sequence[Verdict], n_watching: int) -> tuple[str, str]:
    """Return the sweep's summary, and its table in Markdown."""
    watching = f", of which {n_watching:,} watched for stalls" if n_watching else ""
    summary = (
        f"{words.tally(writer.manifest.verdict_counts)}, in {count(writer.n_runs, 'sandbox run')}{watching}."
    )
    if caution := words.fixed_input(verdicts):
        summary += f" {caution}"
    table = tables.verdicts(verdicts[:_ARTIFACT_ROWS]).markdown()
    rest = len(verdicts) - _ARTIFACT_ROWS
    return summary, f"{table}\n\nThe other {rest:,} are in the results." if rest > 0 else table
