"""The `research audit` command."""

from typing import Any

import click

from research.cli.options import Command, options, output_format
from research.cli.results import results_at
from research.errors import Tainted


@click.command(cls=Command)
@click.argument("run", required=False)
@click.option(
    "--policy",
    type=click.Choice(["report", "strict"], case_sensitive=False),
    default="report",
    help="strict exits 23 unless every attempt is clean. By default, it only reports.",
)
@options("queue", "results_dir")
@output_format
def audit(run: str | None, policy: str, style: str | None, **place: Any) -> None:
    """Look for forbidden lookups and missing traces in a benchmark.

    RUN is any unique part of a benchmark's id, its folder, or the folder of a Harbor job. By default, it is the
    newest benchmark.
    """
    from research.bench import stored
    from research.bench.audit import audit as audited
    from research.bench.report.audit import findings
    from research.cli.output import show

    found = audited(stored.find(run, results_at(place)))
    show(found, findings(found), style)
    if policy == "strict" and (found.tainted or found.untraced or not found.clean):
        raise Tainted(
            f"{found.run_id} is not clean: {found.tainted:,} tainted and {found.untraced:,} untraced "
            f"of {len(found.attempts):,}."
        )
