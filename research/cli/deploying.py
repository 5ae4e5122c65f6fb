"""`research deploy` and `research serve`."""

from collections.abc import Callable
from typing import Any

import click

from research.cli.options import F, options


def _deployment_options(command: F) -> F:
    decorators: list[Callable[[F], F]] = [
        click.option(
            "--cron", metavar="SCHEDULE", help="When the nightly sweep starts. By default, '0 2 * * *'."
        ),
        click.option("--timezone", metavar="NAME", help="Of the schedule. By default, this machine's."),
        click.option("--pool", metavar="NAME", help="The work pool. By default, research."),
        click.option(
            "--pool-image",
            metavar="NAME",
            help="Use a Docker pool, whose jobs run in this image of the harness.",
        ),
        click.option(
            "--prefix", metavar="NAME", help="For a second project on one server: sweep/NAME-nightly."
        ),
        options("queue", "results_dir", "sandbox", "jobs", "dask", "max_runs", "max_time", "notify"),
    ]
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def _deploy(settings: dict[str, Any]) -> str:
    from research import deployments

    done = deployments.deploy(**settings)
    click.echo(f"Deployed {' and '.join(done.names)} to the work pool {done.pool}.")
    click.echo(f"The nightly sweep starts at '{done.cron}', {done.timezone} time.")
    return done.pool


@click.command()
@_deployment_options
def deploy(**settings: Any) -> None:
    """Create or update the project's work pool and deployments."""
    pool = _deploy(settings)
    click.echo(f"They need a worker: `research serve`, or `prefect worker start --pool {pool}`.")


@click.command()
@_deployment_options
def serve(**settings: Any) -> None:
    """Sweep every night: server, pool, deployments and a worker."""
    pool = _deploy(settings)
    from research.deployments.serving import work

    click.echo("Starting a worker. Ctrl-C stops it.")
    work(pool)
