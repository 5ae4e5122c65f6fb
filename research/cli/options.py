"""Flags, each defined once for all commands that take it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from research.help import HELP

F = TypeVar("F", bound=Callable[..., Any])
_COUNT = {"type": click.IntRange(min=1), "metavar": "N"}


def _sandboxes(_context: click.Context, _option: click.Parameter, begun: str) -> list[str]:
    from research.sandbox.backends import registered

    return sorted(name for name in registered() if name.startswith(begun))


_KINDS: dict[str, dict[str, Any]] = {
    "queue": {"type": click.Path(path_type=Path), "metavar": "FILE"},
    "results_dir": {"metavar": "DIR"},
    "sandbox": {"metavar": "NAME", "shell_complete": _sandboxes},
    "dask": {"metavar": "ADDRESS"},
    "notify": {"metavar": "BLOCK"},
    "retest": {"default": None},
    "propose": {"type": click.IntRange(min=0), "metavar": "N"},
    "jobs": _COUNT,
    "seed": {"type": click.IntRange(min=0), "metavar": "N"},
    "fresh": {"is_flag": True},
    "alpha": {"type": float, "metavar": "P"},
    "reps": _COUNT,
    "max_reps": _COUNT,
    "top_k": _COUNT,
    "max_runs": _COUNT,
    "max_time": {"metavar": "TIME"},
    "n_proposals": _COUNT,
    "rounds": {"type": click.IntRange(min=3), "metavar": "N"},
    "agent": {"metavar": "NAME"},
    "climber": {"metavar": "FILE:NAME"},
    "evaluations": _COUNT,
    "learning": {"default": None},
    "constraints": {"metavar": "FILE"},
    "baseline": {"metavar": "DIR"},
    "partial": {"is_flag": True},
    "candidates": {"type": click.Path(path_type=Path), "metavar": "FILE", "multiple": True},
    "proposers": {"metavar": "NAME", "multiple": True},
    "tests": {"metavar": "NAME", "multiple": True},
    "schedules": _COUNT,
    "max_steps": _COUNT,
    "timeout": {"metavar": "TIME"},
    "mutants": {"type": click.IntRange(min=0), "metavar": "N"},
    "checker": {"metavar": "NAME"},
    "image": {"metavar": "NAME"},
    "apply": {"type": click.Path(path_type=Path), "metavar": "FILE"},
    "weights": {"metavar": "A,B[,C]"},
    "max_usd": {"metavar": "DOLLARS"},
    "model": {"metavar": "NAME"},
    "base_url": {"metavar": "URL"},
    "api_key_env": {"metavar": "VARIABLE"},
    "temperature": {"type": float, "metavar": "T"},
}
MODEL = ("model", "base_url", "api_key_env")
_SWITCHES = {"retest": "--retest/--no-retest", "learning": "--learning/--no-learning"}
_SHORT = {"jobs": ["-j"], "n_proposals": ["-n"], "proposers": ["--proposer"], "tests": ["--test"]}


def _refuse_the_host(_context: click.Context, _option: click.Parameter, given: bool) -> None:
    if given:
        raise click.UsageError(
            "--no-sandbox is refused: candidate code never runs on the host. See `research doctor`."
        )


def options(*names: str) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        if "sandbox" in names:
            click.option(
                "--no-sandbox", is_flag=True, hidden=True, expose_value=False, callback=_refuse_the_host
            )(command)
        for name in reversed(names):
            flags = [*_SHORT.get(name, []), _SWITCHES.get(name) or f"--{name.replace('_', '-')}"]
            click.option(*flags, name, help=HELP[name], **_KINDS[name])(command)
        return command

    return decorate


output_format = click.option(
    "--format",
    "style",
    type=click.Choice(["table", "json", "markdown"], case_sensitive=False),
    help="By default, a table on a terminal and JSON otherwise.",
)
