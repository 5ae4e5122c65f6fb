"""The commands that get a user started, and those that manage the local server."""

import os
import shlex
import tempfile
from dataclasses import astuple
from pathlib import Path
from typing import Any

import click

from research.cli.options import command, options, output_format
from research.cli.output import show
from research.cli.sweep import run_verdict_flow

_FOLDER = click.Path(file_okay=False, path_type=Path)


@command
@click.argument("folder", type=_FOLDER, default=".")
@click.option("--bench", "kind", flag_value="bench", help="Write an agent benchmark, and not a queue.")
@click.option("--infer", "kind", flag_value="infer", help="Write two P programs, and not a queue.")
def init(folder: Path, kind: str | None) -> None:
    """Write a small working project into FOLDER, by default this one."""
    from research.cli import scaffold
    from research.cli.suggestions import check_line

    write, next_step = {
        "bench": (scaffold.benchmark, "research freeze && research run"),
        "infer": (scaffold.p_programs, "research infer two-phase-commit"),
    }.get(kind or "", (scaffold.starter, "research sweep"))
    for path in write(folder):
        click.echo(f"Wrote {path}")
    if not kind and (line := check_line(folder)):
        click.echo(
            f"To have each change pass this project's tests, put this at the top of research.toml: {line}"
        )
    move = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f"Next: {move}{next_step}")


@command
@click.argument("folder", type=_FOLDER, required=False)
@options("sandbox", "jobs", "seed", "results_dir")
@output_format
def demo(folder: Path | None, style: str | None, **settings: Any) -> int:
    """Sweep a dozen changes to a SQLite import.

    The project is written into FOLDER, by default a new temporary one.
    """
    from research._util.progress import say
    from research.cli import scaffold

    folder = folder or Path(tempfile.mkdtemp(prefix="research-demo-"))
    say(f"The demo's project is in {folder}")
    queue = scaffold.demo(folder, settings["sandbox"])
    return run_verdict_flow("sweep", style, (), settings | {"queue": queue})


@command
@options("queue", "sandbox")
@output_format
def doctor(style: str | None, queue: Path | None, sandbox: str | None) -> int:
    """Say what is missing here, and how to get it."""
    from research.cli.doctor import examine
    from research.report.tables import Table

    checks = examine(queue, sandbox)
    show(checks, Table(["check", "state", "detail"], list(map(astuple, checks))), style or "table")
    return int(any(check.state == "problem" for check in checks))


@command
@click.option(
    "--older-than",
    metavar="DAYS",
    type=click.FloatRange(min=0),
    default=0,
    help="Keep what was used since. By default, nothing is kept.",
)
def gc(older_than: float) -> None:
    """Free snapshots, set-ups and cached images. Results are never touched."""
    from research import limits
    from research._util.home import home
    from research.errors import ResearchError
    from research.execution import caches

    freed = caches.collect(older_than * caches.DAY)
    if freed is None:
        raise ResearchError("A sweep is using the caches. Try again when it has finished.")
    click.echo(f"Freed {freed / limits.MIB:,.1f} MiB in {home()}.")


@command
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and options.

    Use it as: eval "$(research completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "research", "_RESEARCH_COMPLETE", f"{shell}_source")


@click.group()
def server() -> None:
    """Manage the local Prefect server."""


@server.command
def start() -> None:
    """Start it, unless it runs."""
    from research import server

    click.echo(f"Running at {server.ensure().url}")


@server.command
def stop() -> None:
    """Stop it, once it has recorded all that it was sent."""
    from research import server

    click.echo("Stopped." if server.stop() else "Not running.")


@server.command
def status() -> int:
    """Say whether it runs. Exits with 1 if not."""
    from research import server

    if (url := os.environ.get("PREFECT_API_URL")) and not server.is_local(url):
        click.echo(f"Flows use {url}, from PREFECT_API_URL, and not the local server.", err=True)
    if address := server.running():
        click.echo(f"Running at {address.url}. The password is in {server.login_file()}.")
        return 0
    click.echo("Not running. The next sweep starts it, as does `research server start`.")
    return 1


@server.command
def env() -> None:
    """Print the lines that point `prefect` at it, starting it if need be.

    Use it as: eval "$(research server env)"
    """
    from research import server

    address = server.ensure()
    variables = {
        "PREFECT_API_URL": address.api_url,
        "PREFECT_API_AUTH_STRING": address.login,
        "DO_NOT_TRACK": "1",
    }
    for name, value in variables.items():
        click.echo(f"export {name}={shlex.quote(value)}")
