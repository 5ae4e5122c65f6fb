"""Renders a report inside the frame and style that all reports share. Templates escape all text."""

import re
import shlex
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from research._util import text
from research.report import tables, words
from research.verdicts import VERDICTS


def _shown(value: object) -> object:
    if value is None:
        return ""
    return text.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _with_code(sentence: str) -> Markup:
    """Escape one of the harness's own sentences, and show the text between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text.printable(sentence)))))


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("research.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals["VERDICTS"] = VERDICTS
    environment.filters.update(
        brief=text.brief,
        code=_with_code,
        commit=words.commit,
        counted=text.count,
        duration=words.duration,
        moment=words.moment,
        number=tables.number,
        shell=shlex.join,
        whole="{:,}".format,
    )
    return environment


def render(package: str, template: str, manifest: object = None, **context: object) -> str:
    """Render a template of this package. It extends frame.html, which needs a `title` and the `manifest`."""
    return _environment(package).get_template(template).render(context, manifest=manifest)
