"""The runtime's prompts, which are files with `$name` placeholders. Jinja is avoided to keep the import light."""

from functools import cache
from importlib.resources import files
from string import Template


@cache
def _template(name: str) -> Template:
    return Template((files("research.agent") / "prompts" / f"{name}.md").read_text(encoding="utf-8").strip())


def render(name: str, /, **values: object) -> str:
    return _template(name).substitute(values)
