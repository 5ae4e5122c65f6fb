"""`research compare`."""

from collections.abc import Sequence
from typing import Any

import click

from research.cli.options import Command, flow_options, output_format
from research.cli.output import shown
from research.cli.sweep import fail_on


class _WithCommand(Command):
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
@flow_options("compare")
@fail_on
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
    from research.spec.fields import words
    from research.sweep.report.comparison import ComparisonView

    try:
        vector = words(command[0]) if len(command) == 1 else command
        steps = [words(step) for step in setup]
    except ValueError as error:
        raise click.UsageError(f"Cannot split the command into words: {error}.") from None
    result = shown(lambda: flows.compare(command=vector, setup=steps, **settings), ComparisonView, style)
    if result.answer in ("unknown", "incorrect"):
        return 12 if fail_on else 1
    verdict = "loser" if result.answer == "mixed" else result.verdict
    return 12 if verdict in fail_on and not result.within_tolerance else 0
