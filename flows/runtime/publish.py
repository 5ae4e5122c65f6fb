"""What a flow tells people at its start and its end: in the terminal, the store and the Prefect UI."""

from collections.abc import Sequence
from contextlib import suppress

import httpx
from prefect.artifacts import create_markdown_artifact
from prefect.blocks.abstract import NotificationBlock
from prefect.settings import temporary_settings
from research.flows.runtime import notifications

from research._util.progress import say
from research._util.text import count, markdown
from research.errors import ResearchError
from research.execution import caches
from research.report import tables, words
from research.sandbox import machine
from research.spec.project import Project
from research.store.folder import RUNS
from research.store.models import Verdict
from research.store.reader import Results
from research.store.writer import Writer
from research.sweep import evidence
from research.sweep.attempts import causes
from research.sweep.session import Sweep

ARTIFACT_ROWS = 500


def announce(sweep: Sweep) -> None:
    resumed = sum(bool(attempt.continues) for attempt in sweep.attempts)
    parts = {
        "to measure": len(sweep.attempts) - resumed,
        "to continue": resumed,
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
    if sweep.attempts and not sweep.options.dask and sweep.options.jobs > len(machine.cpus()):
        say(
            f"{sweep.options.jobs} jobs share {count(len(machine.cpus()), 'core')}, which makes timings noisier."
        )
    wanted = max((attempt.question.hypothesis.resources.cores or 0 for attempt in sweep.attempts), default=0)
    if not sweep.options.dask and wanted > len(machine.cpus()):
        say(f"`resources.cores` asks for {wanted}, and runs get this machine's {len(machine.cpus())}.")


def publish_run(
    project: Project, writer: Writer, summary: str, table: str, *, with_report: bool = True
) -> str:
    """Gives the place to look. The results are stored by now, and trouble here must not keep them from the caller."""
    results, manifest = Results(project.results), writer.manifest
    place = results.folder.place(f"{RUNS}/{manifest.run_id}")
    files = (
        {"Verdicts": f"{place}/verdicts.parquet"}
        if results.has_verdicts(manifest.run_id)
        else {"Results": place}
    )
    files |= {"Runs": f"{place}/reps"} if writer.n_runs else {}
    if with_report:
        from research.report import page  # A sweep that measured nothing is spared the plotting library.

        try:
            writer.add_file("report.html", page.render(results, manifest.run_id).encode())
            place = files["Report"] = f"{place}/report.html"
        except ResearchError as error:
            say(f"{error} `research report` can write it later.")
    say(f"{summary}\nResults: {project.show(place)}")
    text = "\n\n".join(
        [summary, table, "\n".join(f"- {name}: {markdown(path)}" for name, path in files.items())]
    )
    # The flow reports a dead server, when it cannot set its last state.
    with suppress(httpx.HTTPError), temporary_settings({"client.max_retries": 1}):
        create_markdown_artifact(text, key=f"{manifest.flow}-verdicts", description=summary)
    return place


def publish(
    project: Project,
    sweep: Sweep,
    writer: Writer,
    verdicts: Sequence[Verdict],
    block: NotificationBlock | None,
) -> None:
    evidence.forget()
    caches.finish(sweep.series)
    summary = f"{words.tally(writer.manifest.verdict_counts)}, in {count(writer.n_runs, 'sandbox run')}."
    rest = len(verdicts) - ARTIFACT_ROWS
    table = tables.verdicts(
        verdicts[:ARTIFACT_ROWS]
    ).markdown() + f"\n\nThe other {rest:,} are in the results." * (rest > 0)
    place = publish_run(project, writer, summary, table, with_report=bool(sweep.attempts))
    notifications.emit(sweep, verdicts, writer.manifest.verdict_counts, place)
    if block:
        notifications.send(block, sweep, verdicts, summary, place)
