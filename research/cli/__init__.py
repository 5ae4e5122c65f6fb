"""The `research` command. Commands import what they need as they run, so that `--help` is quick."""

import atexit
import gc
import os
import sys

import click

from research import __version__
from research._util import stdio
from research.cli import baselines, bench, climb, compare, deploy, infer, results, score, start, sweep
from research.errors import NO_ROOM, DiskFull, ResearchError

_SECTIONS = {
    "Get started": (start.demo, start.init, start.doctor),
    "Measure": (
        sweep.sweep,
        sweep.screen,
        sweep.validate,
        sweep.propose,
        sweep.plan,
        compare.compare,
    ),
    "Search": (climb.climb, infer.infer),
    "Benchmark agents": (
        bench.freeze,
        bench.run,
        score.score,
        score.audit,
        baselines.baseline,
        baselines.constraints,
        baselines.registry,
    ),
    "Run every night": (deploy.serve, deploy.deploy),
    "Read results": results.COMMANDS,
    "Maintain": (start.server, start.gc, start.completion),
}
results.runs.add_command(score.diff)
results.runs.add_command(score.unpack)


class _Sections(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{command.name:11}", command.get_short_help_str(70)) for command in commands]
                )


@click.group(
    cls=_Sections,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="research", message="%(prog)s %(version)s")
def cli() -> None:
    """Run proposed changes in a sandbox, and learn which really help."""


def main() -> None:
    # Arrow's own allocator reserves a gigabyte at once, which counts against `ulimit -d`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Importing Prefect makes a million objects that live to the end. Scanning them again and again, and once
    # more at exit, takes a quarter of a cached sweep's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    stdio.outlive_readers()
    try:
        code = cli.main(prog_name="research", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except click.Abort:
        click.echo("Interrupted. Finished runs are kept, and the same command continues.", err=True)
        code = 130
    except (ResearchError, OSError) as error:
        from research._util.text import printable

        full = isinstance(error, OSError) and error.errno in NO_ROOM and error.filename
        click.echo(f"Error: {printable(str(DiskFull(full) if full else error))}", err=True)
        code = error.exit_code if isinstance(error, ResearchError) else 1
    sys.exit(code)
