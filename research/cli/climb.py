"""`research climb`."""

from collections.abc import Sequence
from typing import Any

import click

from research.cli.options import command, flow_options, output_format
from research.cli.output import shown
from research.cli.sweep import exit_code, fail_on


@command
@click.argument("problem", required=False)
@flow_options("climb")
@fail_on
@output_format
def climb(style: str | None, fail_on: Sequence[str], **settings: Any) -> int:
    """Search for a better program, and confirm that it is.

    PROBLEM is a file.py that makes a research.Problem, or one of the bundled pack-circles, fit-curve and
    balance-pole. By default it is this project, as research.toml describes it.

    \b
    research climb pack-circles --evaluations 60    # needs no model
    """
    from research import flows
    from research.report import tables

    result = shown(lambda: flows.climb(**settings), lambda found: tables.verdicts([found]), style)
    return exit_code([result], fail_on) or int(result.best_id is None)
