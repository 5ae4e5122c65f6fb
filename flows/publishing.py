"""What a sweep tells people at its start and its end: in the terminal, the store and the Prefect UI."""

from collections.abc import Sequence
from contextlib import suppress

import httpx
from prefect.artifacts import create_markdown_artifact
from prefect.blocks.abstract import NotificationBlock
from prefect.settings import temporary_settings
from research.flows import notifying

from research import caches
from research.errors import ResearchError
from research.progress import say
from research.report import tables, wording
from research.results import Verdict
from research.sandbox import machine
from research.spec.project import Project
from research.store.folder import RUNS
from research.store.reader import Results
from research.store.writer import Writer
from research.sweep import drift, evidence
from research.sweep.session import Sweep
from research.text import count, markdown

_ARTIFACT_ROWS = 500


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
    for sentence in drift.explain(Results(sweep.results), sweep.attempts):
        say(sentence)
    announce_sandboxes(sweep)


def announce_sandboxes(sweep: Sweep) -> None:
    for label in dict.fromkeys(attempt.question.runtime.label for attempt in sweep.attempts):
        say(f"Sandbox: {label}.")
    if sweep.attempts and not sweep.options.dask and sweep.options.jobs > len(machine.cpus()):
        say(
            f"{sweep.options.jobs} jobs share {count(len(machine.cpus()), 'core')}, which makes timings noisier."
        )


def publish(
    project: Project,
    sweep: Sweep,
    writer: Writer,
    verdicts: Sequence[Verdict],
    block: NotificationBlock | None,
) -> None:
    """The verdicts are stored by now. Trouble with the report or the server must not keep them from the caller."""
    evidence.forget()
    caches.finish(sweep.series)
    results = Results(project.results)
    place = results.folder.place(f"{RUNS}/{sweep.run_id}")
    summary = f"{wording.tally(writer.manifest.verdict_counts)}, in {count(writer.n_runs, 'sandbox run')}."
    files = {"Verdicts": f"{place}/verdicts.parquet"} | ({"Runs": f"{place}/reps"} if writer.n_runs else {})
    if sweep.attempts:
        from research.report import page  # A sweep that measured nothing is spared the plotting library.

        try:
            writer.add_file("report.html", page.render(results, sweep.run_id).encode())
            place = files["Report"] = f"{place}/report.html"
        except ResearchError as error:
            say(f"{error} `research report` can write it later.")
    say(f"{summary}\nResults: {project.show(place)}")
    rest = len(verdicts) - _ARTIFACT_ROWS
    paragraphs = [
        summary,
        tables.verdicts(verdicts[:_ARTIFACT_ROWS]).markdown(),
        *([f"The other {rest:,} are in the results."] if rest > 0 else []),
        "\n".join(f"- {name}: {markdown(path)}" for name, path in files.items()),
    ]
    with (
        suppress(httpx.HTTPError),
        temporary_settings({"client.max_retries": 1}),
    ):  # The flow reports that, when it cannot set its last state.
        create_markdown_artifact("\n\n".join(paragraphs), key=f"{sweep.flow}-verdicts", description=summary)
    notifying.emit(sweep, verdicts, writer.manifest.verdict_counts, place)
    if block:
        notifying.send(block, sweep, verdicts, summary, place)
