"""Reads what must be known of a Dockerfile before it is built."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from research import limits
from research.errors import MalformedInput

_QUOTED = r"""'[^']*'|"[^"]*"|"""
_HERE = re.compile(_QUOTED + r"""(?:^|\s)\d*<<-?(['"]?)([A-Za-z_][\w.-]*)\1""")
_NEWER = {
    "a flag of RUN": r"RUN\s+--",
    "a newer flag of COPY or ADD": r"(COPY|ADD)\s+(--\S+\s+)*--(?!from=|chown=)",
    "the platform's arguments": r".*\$\{?(TARGET|BUILD)(PLATFORM|ARCH|OS|VARIANT)\b",
}
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")


def instructions(text: str) -> list[str]:
    """Return the instructions, each on one line, without comments and the text of here-documents."""
    found, current = [], ""
    lines = iter(text.split("\n"))
    for line in map(str.rstrip, lines):
        if not line or line.lstrip().startswith("#"):
            continue
        current += line.removesuffix("\\")
        if not line.endswith("\\"):
            found.append(current.strip())
            current = ""
            for end in _documents(found[-1]):
                next((inner for inner in lines if inner.strip() == end), None)
    return [*found, current.strip()] if current else found


def _documents(line: str) -> list[str]:
    takes_them = re.match(r"(RUN|COPY|ADD)\s", line, re.IGNORECASE)
    return [match[2] for match in _HERE.finditer(line) if match[2]] if takes_them else []


def newer_feature(lines: Sequence[str]) -> str | None:
    """Return the name of a feature in use that only BuildKit has."""
    if any(map(_documents, lines)):
        return "a here-document"
    used = (name for name, form in _NEWER.items() for line in lines if re.match(form, line, re.IGNORECASE))
    return next(used, None)


def bases(lines: Sequence[str], path: Path) -> list[str]:
    """Return the images that the Dockerfile starts from, copies from or mounts."""
    arguments: dict[str, str] = {}
    stages: list[str] = []
    found: list[str] = []
    for word, *rest in map(str.split, filter(None, lines)):
        flags = list(takewhile(lambda part: part.startswith("--"), rest))
        plain = rest[len(flags) :]
        if word.upper() == "ARG" and not stages:
            pairs = (part.partition("=") for part in rest)
            arguments |= {name: _expanded(value, arguments, path) for name, _, value in pairs}
        sources = plain[:1] if word.upper() == "FROM" else re.findall(r"[-=,]from=([^,\s]+)", " ".join(flags))
        names = (_expanded(source, arguments, path) for source in sources)
        internal = (*filter(None, stages), "scratch")
        found += [name for name in names if name.lower() not in internal and not name.isdigit()]
        if word.upper() == "FROM":
            stages.append(plain[2].lower() if len(plain) > 2 else "")
    if not stages or "" in found:
        raise MalformedInput(f"{path} names no image to start from. Add a line such as `FROM ubuntu:24.04`.")
    return found


def _expanded(text: str, arguments: dict[str, str], path: Path) -> str:
    def value(use: re.Match[str]) -> str:
        # An ARG that repeats itself doubles with each line.
        if len(found := arguments.get(use[1] or use[2]) or use[3] or "") > limits.NAME_CHARS:
            raise MalformedInput(
                f"{path}: {use[0][:60]} has over {limits.NAME_CHARS:,} characters. Shorten it."
            )
        return found

    return _VARIABLE.sub(value, text.strip("\"'"))
