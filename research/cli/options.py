"""Flags, made from the option models when a command is used, so that `research --help` need not load them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin

import click

from research import registry

if TYPE_CHECKING:
    from research.spec.option import Declared

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class _Deferred:
    """A stand-in, among a command's parameters, for flags that are still to be made."""

    make: Callable[[], Sequence[click.Option]]


class Command(click.Command):
    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        self.params = [
            flag for each in self.params for flag in (each.make() if isinstance(each, _Deferred) else [each])
        ]
        return super().get_params(ctx)


def command(function: Callable[..., Any]) -> Command:
    """Make the function a command whose flags may be deferred."""
    return click.command(cls=Command)(function)


def deferring(make: Callable[[], Sequence[click.Option]]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        vars(function).setdefault("__click_params__", []).append(_Deferred(make))
        return function

    return decorate


def options(*names: str, of: str = "sweep") -> Callable[[F], F]:
    """Give a command these flags of a flow."""
    return deferring(lambda: _flags({name: _declared(of)[name] for name in names}))


def flow_options(flow: str, *, without: Collection[str] = ()) -> Callable[[F], F]:
    """Give a command all flags of a flow."""
    return deferring(
        lambda: _flags({name: each for name, each in _declared(flow).items() if name not in without})
    )


def _declared(flow: str) -> Mapping[str, "Declared"]:
    declared: Mapping[str, Declared] = registry.FLOWS[flow].load("options").declared()
    return declared


def _flags(declared: Mapping[str, "Declared"]) -> list[click.Option]:
    flags = [_flag(name, each) for name, each in declared.items() if each.option.is_flag]
    if "sandbox" in declared:
        flags.append(
            click.Option(["--no-sandbox"], is_flag=True, hidden=True, expose_value=False, callback=_refuse)
        )
    return flags


def spellings(name: str, declared: "Declared") -> list[str]:
    dashed = name.replace("_", "-")
    return [
        *declared.option.flags,
        f"--{dashed}/--no-{dashed}" if declared.option.has_negation else f"--{dashed}",
    ]


def _flag(name: str, declared: "Declared") -> click.Option:
    option, kind, names = declared.option, declared.type, [*spellings(name, declared), name]
    if kind is bool:
        return click.Option(names, is_flag=True, default=None, help=option.help)
    first = get_args(kind)[0] if get_args(kind) and get_origin(kind) is not Sequence else kind
    multiple = get_origin(first) is Sequence
    single = get_args(first)[0] if multiple else kind
    types: dict[Any, Any] = {int: int, float: float, Path: click.Path(path_type=Path)}

    def check(_context: click.Context, _flag: click.Parameter, value: object) -> object:
        if isinstance(value, int | float) and (problem := declared.problem(value)):
            raise click.BadParameter(problem)
        return value

    return click.Option(
        names,
        callback=check,
        type=types.get(single, str),
        multiple=multiple,
        metavar=option.metavar or ("N" if single is int else "NAME"),
        help=option.help,
        shell_complete=_sandboxes if name == "sandbox" else None,
    )


def _sandboxes(_context: click.Context, _option: click.Parameter, begun: str) -> list[str]:
    from research.sandbox.backends import registered

    return sorted(name for name in registered() if name.startswith(begun))


def _refuse(_context: click.Context, _option: click.Parameter, given: bool) -> None:
    if given:
        raise click.UsageError(
            "--no-sandbox is refused: candidate code never runs on the host. See `research doctor`."
        )


output_format = click.option(
    "--format",
    "style",
    type=click.Choice(["table", "json", "markdown"], case_sensitive=False),
    help="By default, a table on a terminal and JSON otherwise.",
)
