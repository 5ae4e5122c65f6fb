"""`research deploy` and `research serve`."""

import shlex
from typing import Any

import click

from research.cli.options import Command, command, options


def _deploy(settings: dict[str, Any]) -> str:
    from research import deployments

    done = deployments.deploy(**settings)
    click.echo(f"Deployed to the work pool {done.pool}: {', '.join(done.names)}.")
    shown = ", ".join(f"{name}={value}" for name, value in done.parameters.items() if name != "queue")
    click.echo(f"The nightly sweep starts at '{done.cron}', {done.timezone} time, with {shown}.")
    return done.pool


@command
@click.option("--cron", metavar="SCHEDULE", help="When the nightly sweep starts. By default, '0 2 * * *'.")
@click.option("--timezone", metavar="NAME", help="Of the schedule. By default, this machine's.")
@click.option("--pool", metavar="NAME", help="The work pool. By default, research.")
@click.option(
    "--pool-image", metavar="NAME", help="Use a Docker pool, whose jobs run in this image of the harness."
)
@click.option("--prefix", metavar="NAME", help="For a second project on one server: sweep/NAME-nightly.")
@click.option("--reset", is_flag=True, help="Forget the earlier options. By default, those left out stay.")
@options("queue", "results_dir", "sandbox", "jobs", "dask", "max_runs", "max_time", "notify")
def deploy(**settings: Any) -> None:
    """Create or update the project's work pool and deployments."""
    _deploy(settings)
    flags = [f"--{name}={settings[name]}" for name in ("queue", "prefix") if settings[name]]
    click.echo(f"They need a worker: `{shlex.join(['research', 'serve', *flags])}`")


@click.command(cls=Command, params=deploy.params)
def serve(**settings: Any) -> None:
    """Sweep every night: server, pool, deployments and a worker."""
    pool = _deploy(settings)
    from research.deployments.worker import work

    click.echo("Starting a worker. Ctrl-C stops it.")
    work(pool)
