"""`research compare`."""

from collections.abc import Sequence
from typing import Any

import click

from research.cli.options import options, output_format
from research.cli.sweep import CONFIRMING, fail_on


class _WithCommand(click.Command):
    """Click drops the `--` that tells the revisions from the command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["command"] = args[end + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


@click.command(cls=_WithCommand)
@click.argument("base")
@click.argument("head", required=False)
@click.option(
    "--merge-base/--no-merge-base",
    default=True,
    help="Compare with where HEAD left BASE (the default), or with BASE itself.",
)
@click.option(
    "--setup", multiple=True, metavar="COMMAND", help="Run this once for each side, untimed. Can be repeated."
)
@click.option("--setup-network", is_flag=True, help="Let the set-up reach the network.")
@click.option("--image", metavar="NAME", help="Run in this Docker image, or Dockerfile.")
@click.option(
    "--metric",
    metavar="NAME",
    help="wall_s (the default), cpu_s, max_rss_mb, or one that the command prints.",
)
@click.option(
    "--direction", type=click.Choice(["higher-is-better", "lower-is-better"]), help="Of a printed metric."
)
@click.option(
    "--metrics-from", metavar="SOURCE", help="pytest-benchmark, criterion, hyperfine, or a .json file."
)
@click.option("--timeout", metavar="TIME", help="Of one run. By default, 15m.")
@click.option("--tolerance", metavar="SIZE", help="A slowdown that does not fail the check, such as 2%.")
@click.option(
    "--allow-unread",
    is_flag=True,
    default=None,
    help="Judge even if the command reads no code in a language that the change touches.",
)
@fail_on
@options("results_dir", "sandbox", "jobs", "seed", "fresh", *CONFIRMING, "max_runs", "max_time", "max_usd")
@output_format
def compare(
    command: Sequence[str], setup: Sequence[str], fail_on: Sequence[str], style: str | None, **settings: Any
) -> int:
    """Say whether a revision is faster or slower than another.

    HEAD is by default the working tree. With --fail-on, a comparison that could not be judged fails too.

    \b
    research compare main my-branch -- pytest -q
    """
    from research import flows
    from research.cli.output import shown
    from research.spec.fields import words
    from research.sweep.report.comparison import ComparisonView

    try:
        vector = words(command[0]) if len(command) == 1 else command
        steps = [words(step) for step in setup]
    except ValueError as error:
        raise click.UsageError(f"Cannot split the command into words: {error}.") from None
    result = shown(lambda: flows.compare(command=vector, setup=steps, **settings), ComparisonView, style)
    if result.answer == "unknown":
        return 12 if fail_on else 1
    verdict = "loser" if result.answer == "mixed" else result.verdict
    return 12 if verdict in fail_on and not result.within_tolerance else 0
