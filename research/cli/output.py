"""Results on stdout. Every command imports this module, so it loads its libraries only when it prints."""

import json
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

import click

from research.errors import OverBudget

if TYPE_CHECKING:
    from rich.console import RenderableType

T = TypeVar("T")


class View(Protocol):
    def markdown(self) -> str: ...

    def terminal(self) -> "RenderableType": ...


def chosen(style: str | None) -> str:
    return style or ("table" if sys.stdout.isatty() else "json")


def show(data: object, view: View, style: str | None) -> None:
    from pydantic_core import to_jsonable_python
    from rich.console import Console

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


def show_facts(data: Mapping[str, object], style: str | None) -> None:
    from research.report.tables import facts

    show(data, facts(data), style)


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
        if (finished := cast(T, error.results)) is not None:
            show(data(finished), view(finished), style)
        raise
    show(data(results), view(results), style)
    return results
