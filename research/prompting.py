"""Prompts are templates in a `prompts` folder of the package that uses them."""

import json
import re
import shlex
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from research.text import brief


def fenced(text: str, limit: int = 20_000) -> str:
    """In a fence that nothing in the text can close."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-limit // 2 :]}"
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
