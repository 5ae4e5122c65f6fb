"""Results on stdout."""

import json
import sys
from collections.abc import Callable
from typing import Protocol, TypeVar, cast

import click
from pydantic_core import to_jsonable_python
from rich.console import Console, RenderableType

from research.errors import OverBudget

T = TypeVar("T")


class View(Protocol):
    def markdown(self) -> str: ...

    def terminal(self) -> RenderableType: ...


def chosen(style: str | None) -> str:
    return style or ("table" if sys.stdout.isatty() else "json")


def show(data: object, view: View, style: str | None) -> None:
    match chosen(style):
        case "json":
            click.echo(json.dumps(to_jsonable_python(data), indent=2))
        case "markdown":
            click.echo(view.markdown())
        case _:
            console = Console(highlight=False)
            if not console.is_terminal:
                console.width = max(console.width, 120)
            console.print(view.terminal())


def shown(
    flow: Callable[[], T],
    view: Callable[[T], View],
    style: str | None,
    data: Callable[[T], object] = lambda r: r,
) -> T:
    """Run a flow and show its results, also those that it had when the budget ended it."""
    try:
        results = flow()
    except OverBudget as error:
        if error.results is not None:
            show(data(cast(T, error.results)), view(cast(T, error.results)), style)
        raise
    show(data(results), view(results), style)
    return results
