"""The commands that sweep a queue, or do a part of that."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, get_args

import click

from research.cli.options import Command, F, deferring, flow_options, output_format

if TYPE_CHECKING:
    from research.store.models import Screening, Verdict


def _fail_on() -> list[click.Option]:
    from research.store.models import VerdictName

    verdicts = click.Choice(get_args(VerdictName), case_sensitive=False)
    help_text = "Exit with 12 if any hypothesis gets this verdict. Can be repeated."
    return [click.Option(["--fail-on"], type=verdicts, metavar="VERDICT", multiple=True, help=help_text)]


def fail_on(function: F) -> F:
    return deferring(_fail_on)(function)


def _preflight(settings: dict[str, Any]) -> None:
    """Report mistakes before the seconds that Prefect takes to load."""
    from research.sandbox import backends
    from research.spec.project import Project
    from research.spec.queue import read_raw

    project = Project.locate(**settings)
    if "scenarios" not in project.defaults:
        read_raw(project.queue)
    if project.options.sandbox:
        backends.require(project.options.sandbox)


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
    _preflight(settings)
    from research import flows
    from research.cli.output import shown
    from research.report import tables

    verdicts = shown(lambda: getattr(flows, name)(**settings, **more), tables.verdicts, style)
    return exit_code(verdicts, failing)


@click.command(cls=Command)
@flow_options("sweep")
@fail_on
@output_format
def sweep(style: str | None, fail_on: Sequence[str], **settings: Any) -> int:
    """Find out which of the queue's changes really help."""
    return run_verdict_flow("sweep", style, fail_on, settings)


@click.command(cls=Command)
@flow_options("validate")
@fail_on
@output_format
def validate(style: str | None, fail_on: Sequence[str], **settings: Any) -> int:
    """Confirm on fresh runs what the last screen found promising.

    Without an earlier screen, it confirms every hypothesis.
    """
    return run_verdict_flow("validate", style, fail_on, settings)


@click.command(cls=Command)
@flow_options("screen")
@output_format
def screen(style: str | None, **settings: Any) -> int:
    """Rank the queue on a few runs each, confirming nothing."""
    _preflight(settings)
    from research import flows
    from research.cli.output import shown
    from research.report import tables

    return exit_code(shown(lambda: flows.screen(**settings), tables.screenings, style))


@click.command(cls=Command)
@flow_options("propose")
@output_format
def propose(style: str | None, n_proposals: int | None, **settings: Any) -> int:
    """Append variants of parameter spaces, and a model's ideas."""
    _preflight(settings)
    from research import flows
    from research.cli.output import shown
    from research.sweep.report.proposals import table

    proposals = shown(
        lambda: flows.propose(n_proposals=n_proposals, **settings),
        lambda found: table([dict(proposal) for proposal in found.considered]),
        style,
        data=lambda found: found.model_dump(include={"appended", "rejected"}),
    )
    return 0 if proposals.appended else 1


@click.command(cls=Command)
@flow_options("plan")
@output_format
def plan(style: str | None, rounds: int | None, **settings: Any) -> int:
    """Measure the noise, and say what a sweep can find and will cost."""
    _preflight(settings)
    from research import flows
    from research.cli.output import shown
    from research.report import tables

    plans = shown(lambda: flows.plan(rounds=rounds, **settings), tables.plans, style)
    return int(any(plan.problem for plan in plans))
