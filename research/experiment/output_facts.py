"""An output as a set of facts, so that each can be found to repeat or to vary on its own."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from research.metrics.outputs import blanked

_TOKEN = re.compile(r"[-+]?\w++(?:[.+-]\w++)*+")
_VALUE = re.compile(r"\d|^[a-f]{8,}$")
_RULE = re.compile(r"([=*_~#\u2500-\u259f-])\1+")
"""A rule or a bar, whose length follows from the text beside it."""
_BLANK = re.compile(r"\s*+(?:[(\[][\s\0]*\0[\s\0]*[)\]]|\0+)\s*")
_KEY = re.compile(r'"([^"\\]{1,80})": ')
_ANY_VALUE = r"[\w.+-]+"
_PLACE = "\1"


class OutputLine(NamedTuple):
    text: str
    shape: str
    """The line without its incidental parts, and with a mark in place of each word that holds a digit."""
    values: tuple[re.Match[str], ...]


class Fact(NamedTuple):
    """Something that can be asked of an output, such as the second value in the third line of some shape."""

    stream: str
    kind: Literal["count", "value", "values", "order", "lines", "label"]
    shape: str = ""
    row: int = 0
    column: int = 0


@dataclass(frozen=True)
class OutputFacts:
    lines: Mapping[str, Sequence[OutputLine]]
    answers: Mapping[Fact, object]


@lru_cache(maxsize=2**14)
def _line(text: str, year: int, ignored: tuple[re.Pattern[str], ...]) -> OutputLine:
    steady = blanked(text, year, ignored)
    values = tuple(token for token in _TOKEN.finditer(steady) if _VALUE.search(token[0]))
    shape = _TOKEN.sub(lambda token: _PLACE if _VALUE.search(token[0]) else token[0], steady)
    if values or steady != text:
        shape = _RULE.sub(r"\1", _BLANK.sub(" ", shape))
    if values:  # Columns are padded to the width of their numbers.
        shape = "".join(shape.split())
    return OutputLine(text, shape.rstrip(), values)


def read(
    outputs: Mapping[str, str], year: int, ignored: tuple[re.Pattern[str], ...], *, shape_only: bool
) -> OutputFacts:
    lines = {
        stream: [line for each in text.split("\n") if (line := _line(each, year, ignored)).shape]
        for stream, text in outputs.items()
    }
    answers: dict[Fact, object] = {}
    for stream, own in lines.items():
        if shape_only:
            answers |= {Fact(stream, "label", label): True for line in own for label in labels(line)}
            continue
        alike: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        for line in own:
            alike[line.shape].append(tuple(value[0] for value in line.values))
        for shape, rows in alike.items():
            answers[Fact(stream, "count", shape)] = len(rows)
            for row, values in enumerate(rows):
                answers |= {Fact(stream, "value", shape, row, n): value for n, value in enumerate(values)}
            if rows[1:]:  # Threads may print the same lines in any order.
                answers[Fact(stream, "values", shape)] = hash(tuple(sorted(rows)))
        answers[Fact(stream, "lines")] = len(own)
        answers[Fact(stream, "order")] = hash(tuple(line.shape for line in own))
    return OutputFacts(lines, answers)


def labels(line: OutputLine) -> list[str]:
    """Return what a line reports on: the outer keys of a JSON object, or else the word before its numbers."""
    if line.shape.startswith("{"):
        return _KEY.findall(line.text.lstrip(" {").partition("{")[0])
    word = re.search(r"[^\W\d]{2,}", line.shape and line.text[: line.values[0].start() if line.values else 0])
    return [word[0]] if word else []


def pattern_for_value(line: OutputLine, column: int) -> str:
    """Return a pattern that ignores this value by the words before it, or else its whole line."""
    label = re.search(r"[^\W\d][^\d,]*$", line.text[: line.values[column].start()][-40:])
    return _literal(label[0]) + _ANY_VALUE if label else pattern_for_line(line)


def pattern_for_line(line: OutputLine) -> str:
    """Return a pattern that ignores the lines that begin like this one."""
    pattern, text = r"^\s*", line.text.strip()
    for part in re.split(r"([\w.+-]*\d[\w.+-]*)", text[:60]):
        if not re.search(r"\d", part):
            pattern += _literal(part)
        elif re.search(r"[^\W\d]{2}", pattern):
            return pattern + ".*"
        else:
            pattern += _ANY_VALUE
    return pattern + (".*" if text[60:] else r"\s*$")


def _literal(text: str) -> str:
    """Escape only what must be, so that people can read the pattern. Reports show it between backticks."""
    escaped = re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", text).replace("`", ".")
    return re.sub(r"\s{2,}|\t", lambda _: r"\s+", escaped)
