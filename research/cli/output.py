"""Results on stdout."""

import json
import sys
from typing import Protocol

import click
from pydantic_core import to_jsonable_python
from rich.console import Console, RenderableType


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
