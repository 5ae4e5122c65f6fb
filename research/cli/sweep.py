"""The commands that sweep a queue, or do a part of that."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, get_args

import click

from research import registry
from research.cli.options import command, deferring, flow_options, output_format
from research.cli.output import shown

if TYPE_CHECKING:
    from research.store.models import Screening, Verdict


def _fail_on() -> list[click.Option]:
    from research.verdicts import VerdictName

    verdicts = click.Choice(get_args(VerdictName), case_sensitive=False)
    help_text = "Exit with 12 if any hypothesis gets this verdict. Can be repeated."
    return [click.Option(["--fail-on"], type=verdicts, metavar="VERDICT", multiple=True, help=help_text)]


fail_on = deferring(_fail_on)


def _run(
    name: str, settings: dict[str, Any], view: Callable[[Any], Any], style: str | None, **more: Any
) -> Any:
    """Run a flow and show its results in the table that `view` makes.

    Mistakes are reported first, since Prefect takes a second to load.
    """
    from research.sandbox import backends
    from research.spec.queue import read_raw

    flow = registry.FLOWS[name]
    project = flow.load("options").parse(settings).locate()
    if "scenarios" not in project.defaults:
        read_raw(project.queue)
    if project.options.sandbox:
        backends.require(project.options.sandbox)
    return shown(lambda: flow.load("function")(**settings), view, style, **more)


def exit_code(rows: "Sequence[Verdict | Screening]", failing: Sequence[str] = ()) -> int:
    names = {row.verdict for row in rows}
    if "malformed" in names:
        return 10
    if names.intersection(failing):
        return 12
    return 1 if names == {"transport-error"} else 0


def run_verdict_flow(
    name: str, style: str | None, failing: Sequence[str], settings: dict[str, Any], **more: Any
) -> int:
    from research.report import tables

    return exit_code(_run(name, settings | more, tables.verdicts, style), failing)


@command
@flow_options("sweep")
@fail_on
@output_format
def sweep(style: str | None, fail_on: Sequence[str], **settings: Any) -> int:
    """Find out which of the queue's changes really help."""
    return run_verdict_flow("sweep", style, fail_on, settings)


@command
@flow_options("validate")
@fail_on
@output_format
def validate(style: str | None, fail_on: Sequence[str], **settings: Any) -> int:
    """Confirm on fresh runs what the last screen found promising.

    Without an earlier screen, it confirms every hypothesis.
    """
    return run_verdict_flow("validate", style, fail_on, settings)


@command
@flow_options("screen")
@output_format
def screen(style: str | None, **settings: Any) -> int:
    """Rank the queue on a few runs each, confirming nothing."""
    from research.report import tables

    return exit_code(_run("screen", settings, tables.screenings, style))


@command
@flow_options("propose")
@output_format
def propose(style: str | None, **settings: Any) -> int:
    """Append variants of parameter spaces, and a model's ideas."""
    from research.sweep.report.proposals import table

    proposals = _run(
        "propose",
        settings,
        lambda found: table(list(map(dict, found.considered))),
        style,
        data=lambda p: p.model_dump(include={"appended", "rejected"}),
    )
    return 0 if proposals.appended else 1


@command
@flow_options("plan")
@output_format
def plan(style: str | None, **settings: Any) -> int:
    """Measure the noise, and say what a sweep can find and will cost."""
    from research.report import tables

    plans = _run("plan", settings, tables.plans, style)
    return int(any(plan.problem for plan in plans))
