"""The commands that read stored results."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from research import registry
from research.cli.options import Command, command, options, output_format
from research.cli.output import chosen, show
from research.errors import ResearchError

if TYPE_CHECKING:
    from research.spec.project import Project
    from research.store.reader import Results

_STDOUT = Path("-")
where = options("queue", "results_dir")
OUTPUT_FILE = click.Path(dir_okay=False, allow_dash=True, readable=False, path_type=Path)


def _project_at(place: dict[str, Any]) -> "Project":
    """Return the project. If it has no results folder, use the one that `compare` and `infer` keep for it."""
    from research.spec.project import RESULTS, Project, comparisons_folder
    from research.workspace import outputs

    outputs.remember_redirections()
    project = Project.locate(**place)
    compared = comparisons_folder(project.root)
    is_unused = project.results == project.root / RESULTS and not (project.root / RESULTS).exists()
    is_compared = is_unused and not place["results_dir"] and compared.exists()
    return Project.locate(place["queue"], compared) if is_compared else project


def results_at(place: dict[str, Any]) -> "Results":
    from research.store.reader import Results

    return Results(_project_at(place).results)


def _tell(message: str) -> None:
    from research._util.text import printable

    click.echo(printable(message), err=True)


def _chosen_study(results: "Results", run: str | None) -> str:
    """Return the study's id, and say so if it is not the newest, which the user may expect."""
    run_id, newest = results.resolve(run), results.run_ids()[-1]
    if run is None and newest != run_id and (manifest := results.status(newest)).flow != "plan":
        _tell(f"This is the last study with verdicts. The newer {newest} has none ({manifest.state}).")
    return run_id


def write_output(path: Path, content: bytes | Iterable[bytes]) -> None:
    from research._util.files import write_atomically
    from research.workspace import outputs

    pieces = [content] if isinstance(content, bytes) else content
    if path == _STDOUT:
        for piece in pieces:
            click.echo(piece, nl=False)
        return
    try:
        if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
            with path.open("wb") as file:
                file.writelines(pieces)
        else:
            write_atomically(path.resolve(), pieces)
            outputs.remember(path)
    except OSError as error:
        raise ResearchError(f"Cannot write {path}: {error.strerror}. Name another file.") from None


@command
@click.argument("run", required=False)
@click.option(
    "-o", "--output", type=OUTPUT_FILE, help="By default, report.html in the study's folder. - is stdout."
)
@where
def report(run: str | None, output: Path | None, **place: Any) -> None:
    """Write a study's report as one HTML file, and print its path.

    RUN is any unique part of a study's id. By default, it is the last study with verdicts.
    """
    from research.report.page import render
    from research.store.folder import RUNS

    if run and os.path.isfile(f"{run}/result.json"):  # noqa: PTH113  Path's own raises on a long name.
        raise ResearchError(f"For a job of Harbor's, use `research score {run} --report FILE`.")
    results = results_at(place)
    run_id = _chosen_study(results, run)
    page, name = render(results, run_id).encode(), f"{RUNS}/{run_id}/report.html"
    if output is None:
        results.folder.write(name, page)
    else:
        write_output(output, page)
    if output != _STDOUT:
        click.echo(output or results.folder.place(name))


@click.group()
def runs() -> None:
    """List, show or compare the studies of any flow."""


@runs.command("list", cls=Command)
@where
@output_format
def list_runs(style: str | None, **place: Any) -> None:
    """List every study, newest first."""
    from research.report import listings

    show(*listings.studies(results_at(place)), style)


@runs.command("show", cls=Command)
@click.argument("run", required=False)
@where
@output_format
def show_run(run: str | None, style: str | None, **place: Any) -> None:
    """Show one study and its verdicts.

    RUN is any unique part of a study's id. By default, it is the last study with verdicts.
    """
    from research._util.text import markdown, printable
    from research.report import listings

    results = results_at(place)
    manifest = results.status(_chosen_study(results, run))
    verdicts, table = registry.entry(manifest.flow).load("listing")(results, manifest.run_id)
    if (style := chosen(style)) != "json":
        as_text = markdown if style == "markdown" else printable
        summary = as_text(listings.summary(manifest))
        click.echo(f"{summary}\n" if verdicts else summary)
    if verdicts or style == "json":
        show({**dict(manifest), "verdicts": verdicts}, table, style)


@command
@click.argument("hypothesis_id", metavar="ID")
@where
@output_format
def history(hypothesis_id: str, style: str | None, **place: Any) -> None:
    """Show one hypothesis across sweeps, oldest first."""
    from research.report import listings

    show(*listings.history(results_at(place), hypothesis_id), style)


@command
@click.argument("hypothesis_id", metavar="ID")
@click.option("--run", metavar="RUN", help="By default, the newest sweep that has a verdict for ID.")
@click.option("-o", "--output", type=OUTPUT_FILE, default="-", help="By default, stdout.")
@click.option("--force", is_flag=True, help="Export it even though it is not a winner.")
@where
def export(hypothesis_id: str, run: str | None, output: Path, force: bool, **place: Any) -> None:
    """Write a winner as a patch for `git apply`.

    Variables to set are listed on stderr and in the patch's comment. If the change is only to variables,
    the patch is only that comment.
    """
    from research.report import patch

    made = patch.export(results_at(place), hypothesis_id, run, force=force)
    write_output(output, made.pieces())
    if output != _STDOUT or not sys.stdout.isatty():  # A terminal has just shown the comment.
        if made.verdict.verdict != "winner":
            _tell(f"WARNING: its verdict is {made.verdict.verdict}.")
        _tell("\n".join(made.advice()))


@command
@click.option(
    "--last", type=click.IntRange(min=1), metavar="N", help="Only the last N times that a model was asked."
)
@where
@output_format
def proposals(last: int | None, style: str | None, **place: Any) -> None:
    """List a model's proposals, and why any was refused."""
    from research.sweep.report.proposals import table

    rows = results_at(place).proposals(last).to_pylist()
    show(rows, table(rows), style)


@command
@where
@output_format
def budget(style: str | None, **place: Any) -> None:
    """Show what the project has spent, and what is left."""
    from contextlib import closing

    from research.budget.ledger import Ledger
    from research.report.budget import statement

    project = _project_at(place)
    with closing(Ledger(project.ledger, project.budget)) as ledger:
        show(*statement(ledger), style)


COMMANDS: tuple[click.Command, ...] = (report, runs, history, export, proposals, budget)
