"""Prompts are templates in a `prompts` folder of the package that uses them."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterable
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from research._util.text import brief, shortened
from research.spec.hypothesis import Scenario
from research.workspace.layers import Workspace


def named_files(scenarios: Iterable[Scenario], workspace: Workspace) -> list[str]:
    """Return the files that the commands name, which show how the program is measured."""
    words = (word for scenario in scenarios for part in scenario.command for word in part.split())
    return [path for path in map(posixpath.normpath, words) if workspace.file(path)]


def quotable(workspace: Workspace, paths: Iterable[str], room: int) -> dict[str, str]:
    """Return those of the text files that fit whole in `room` bytes."""
    quoted = {}
    for path in dict.fromkeys(paths):
        file = workspace.file(path)
        if file and file.kind != "link" and len(file.content) <= room and b"\0" not in file.content:
            quoted[path], room = file.content.decode(errors="replace"), room - len(file.content)
    return quoted


def fenced(text: str, limit: int = 20_000) -> str:
    """Return the text in a Markdown fence that nothing in it can close."""
    text = shortened(text.replace("\r\n", "\n"), limit, head=limit // 2)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.removesuffix(chr(10))}\n{fence}"


@cache
def _environment(package: str) -> Environment:
    loader = PackageLoader(package, "prompts")
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"brief": brief, "fenced": fenced, "shell": shlex.join, "json": json.dumps}
    return environment


def prompt(package: str, name: str, /, **values: object) -> str:
    return _environment(package).get_template(name).render(values).strip()
