"""The `research infer` command."""

from pathlib import Path
from typing import Any

import click

from research.cli.options import command, flow_options, output_format
from research.cli.output import shown
from research.cli.results import OUTPUT_FILE, write_output
from research.errors import ResearchError


@command
@click.argument("project", type=click.Path(exists=True, path_type=Path), default=".")
@flow_options("infer", without=["queue"])
@click.option("--emit-prompt", is_flag=True, help="Print a prompt that asks any model to score what holds.")
@click.option(
    "--export", type=OUTPUT_FILE, help="Write what holds as a .p file, with test cases that assert it."
)
@output_format
def infer(style: str | None, emit_prompt: bool, export: Path | None, **settings: Any) -> int:
    """Propose invariants of a P program, and check them.

    PROJECT is a .pproj file, a .p file or a folder. It is never written to.
    """
    from research.infer.export import check_place, p_source
    from research.infer.prompt_context import describe, rubric_prompt
    from research.infer.sources import Sources

    if export and str(export) != "-":
        check_place(export)
        settings["without"] = export  # The new export cannot build on the one that it replaces.
    sources = Sources.read(settings["project"], settings.get("without"))
    from research import flows
    from research.infer.report import tables

    if emit_prompt:
        invariants = flows.infer(**settings, as_last=not (settings["candidates"] or settings["proposers"]))
    else:
        invariants = shown(lambda: flows.infer(**settings), tables.invariants, style)
    holding = [each for each in invariants if each.rank]
    if (emit_prompt or export) and not holding:
        raise ResearchError("No invariant holds, so there is nothing to score or export.")
    if emit_prompt:
        click.echo(rubric_prompt(describe(sources), holding))
    if export:
        write_output(export, str(p_source(invariants, sources.program)).encode())
    return 10 if any(each.malformed for each in invariants) else 0
