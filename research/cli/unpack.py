"""The `research runs unpack` command."""

from pathlib import Path
from typing import Any

import click

from research.cli.options import Command, options
from research.cli.results import results_at


@click.command(cls=Command)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--run", metavar="RUN", help="By default, the newest benchmark.")
@click.option("--task", metavar="PATTERN", default="*", help="Only these tasks, such as 'text/*'.")
@options("queue", "results_dir")
def unpack(folder: Path, run: str | None, task: str, **place: Any) -> None:
    """Write each attempt of a benchmark as files: its result, trajectory and changes."""
    from research._util.text import count
    from research.bench import stored
    from research.bench.unpack import write

    written = write(stored.find(run, results_at(place)), folder, task)
    click.echo(f"Wrote {count(written, 'attempt')} to {folder}")
