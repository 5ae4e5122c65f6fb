"""Makes the text of users and programs safe to show."""

import re
from collections.abc import Iterable

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return the text without the control characters and escape sequences that a terminal would obey."""
    return _CONTROL.sub("\ufffd", _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def brief(text: str, limit: int = 160) -> str:
    """Return the text as one printable line of at most `limit` characters."""
    line = " ".join(printable(text[: limit * 8]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def shortened(text: str, limit: int, *, head: int) -> str:
    """Return the first `head` characters and the last, `limit` in all, with a note on what is left out."""
    if (left_out := len(text) - limit) <= 0:
        return text
    return f"{text[:head]}\n[{left_out:,} characters left out]\n{text[head + left_out :]}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!", "…")) else ".")


def some(names: Iterable[str], limit: int = 3) -> str:
    items = list(names)
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(brief(item) for item in items[:limit]) + more


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def markdown(text: str) -> str:
    """Escape text for a Markdown table cell, so that it forms no markup, link, mention or line break."""
    escaped = re.sub(r"([\\`*_\[\]<>|~&$#])", r"\\\1", " ".join(printable(text).split()))
    return re.sub(r"(@|:(?=//)|(?<=www)\.)", "\\1\u200b", escaped)
