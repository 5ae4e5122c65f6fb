"""Reads metrics with the user's regular expressions. A number is read whole and with its unit, or refused."""

import re
from collections import deque
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from research._util.text import brief, printable, some
from research.metrics import units
from research.metrics.readings import Readings, Unreadable, exact_integers, finite

_NEAR = 200
"""The number of characters that are examined on each side of a match."""
_COMPARED_MATCHES = 10_000
_MINUS = "-\N{MINUS SIGN}"
_SEPARATORS = ",_'\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE} "
_DECIMAL = r"(?:\d+(?:\.\d+)?|\.\d+)"
_PLAIN = re.compile(rf"{_DECIMAL}(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(rf"(?<![\d.])[1-9]\d{{0,2}}([{_SEPARATORS}])\d{{3}}(?:\1\d{{3}})*(?:\.\d+)?(?!\d)")
_WITH_COMMAS = re.compile(r"\d+(?:,\d+)+(?:\.\d+)?")
_DURATION = re.compile(rf"(?<![\w.])(?=\d+[hm])(?:(\d+)h ?)?(?:(\d+)m(?:in)? ?)?({_DECIMAL})s\b")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)(?!\d)")
_WORD = r"%|[^\W\d_]{1,20}(?:/[^\W\d_]{1,20})?"
_NEXT_WORD = re.compile(rf"[ \t]*({_WORD})(?![\w=:])")
_WITH_UNIT = re.compile(rf"(.*[\d.])\s*({_WORD})")
_PROGRESS = re.compile(
    r"(?<![^\W_])(?:step|epoch|iter|iteration|round|trial)[ =:#\[]*\d|\d%\||\d/\d+ (?:\[[=>.]|━)",
    re.IGNORECASE,
)
"""A count of steps, or a progress bar."""
_NAME = re.compile(r"(?<![\w.])[^\W\d_][\w/\[\].=-]*")
_SETTING = re.compile(r"^([^/]*)=.*|=-?\d*\.\d.*")
_NO_NAMES = frozenset({"nan", "inf", "debug", "info", "warn", "warning"})


class Quantity(NamedTuple):
    value: int | float
    unit: str = ""


def number(text: str) -> int | float | None:
    """Parse a number as programs print it, also with its thousands grouped."""
    text = text.strip().replace(_MINUS[1], "-")
    if grouped := _GROUPED.fullmatch(text.lstrip("+-")):
        text = text.replace(grouped[1], "")
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return None


def read(regex: Sequence[str], texts: Sequence[str], wanted: Sequence[str]) -> Readings:
    """Read each metric from its last match. A group without a name stands for the only metric."""
    texts = [printable(text.removeprefix("\ufeff")) for text in texts]
    metrics, with_units, unreadable = {}, {}, {}
    for name in wanted:
        try:
            value, unit = _last(*matches(regex, texts, name, is_alone=len(wanted) == 1))
        except Unreadable as error:
            unreadable[name] = str(error)
            continue
        if finite(value) is None:
            unreadable[name] = f"the pattern matched {brief(str(value), 40)!r}, which is not a finite number"
            continue
        metrics[name] = value
        if unit:
            with_units[units.labelled(name, unit)] = value
    return Readings(metrics=metrics | with_units, unreadable=unreadable, integers=exact_integers(metrics))


def matches(
    regex: Sequence[str], texts: Sequence[str], name: str, *, is_alone: bool = True
) -> tuple[Sequence[re.Match[str]], str | int]:
    """Return the metric's matches and its group, from the first text and the last pattern that have any."""
    for text, pattern in product(texts, reversed(regex)):
        named = re.compile(pattern).groupindex
        group = name if named else 1
        if name in named or not named:
            every = re.finditer(pattern, text, re.MULTILINE)
            if found := deque((match for match in every if match[group] is not None), _COMPARED_MATCHES):
                if not named and not is_alone:
                    raise Unreadable(f"with several metrics, its group needs a name: (?P<{name}>...)")
                return found, group
    raise Unreadable("no pattern in metricsFrom matches it")


def _last(found: Sequence[re.Match[str]], group: str | int) -> Quantity:
    """Return the last match's value, provided that the matches form one series and the series ends with it."""
    names = dict.fromkeys(filter(None, (_name(match.string, *match.span(group)) for match in found)))
    if len(names) > 1 and not _is_summed_up(found, group, list(names)):
        raise Unreadable(
            f"the pattern matches several benchmarks ({some(names)}). "
            "Put the name of one in the pattern, with a metric for each"
        )
    result = quantity(found[-1], group)
    _refuse_later_value(found[-1], group, result.unit)
    return result


def _is_summed_up(found: Sequence[re.Match[str]], group: str | int, names: Sequence[str]) -> bool:
    """True if the matches are a log of `loss` that ends with one line such as `final loss`."""
    if len(names) > 2 or len(found) < 3 or not names[1].endswith(f" {names[0]}"):
        return False
    return _name(found[-2].string, *found[-2].span(group)) != names[1]


def _sides(text: str, start: int, end: int) -> tuple[str, str]:
    """Return the text before and after a span, on its line."""
    return text[max(0, start - _NEAR) : start].rpartition("\n")[2], text[end : end + _NEAR].partition("\n")[0]


def _name(text: str, start: int, end: int) -> str:
    """Return the words that label a number. A line that counts steps is part of a log, and has no label."""
    before, after = _sides(text, start, end)
    if _PROGRESS.search(before):
        return ""
    for side in (before, after):
        words = (_SETTING.sub(r"\1", word) for word in _NAME.findall(side))
        if kept := [word for word in words if word.lower() not in _NO_NAMES and not units.is_unit(word)]:
            return " ".join(kept)
    return ""


def _unit_at(text: str, place: int) -> str:
    word = _NEXT_WORD.match(text, place, place + _NEAR)
    return word[1] if word and units.is_unit(word[1]) else ""


def _around(kind: re.Pattern[str], line: str, start: int, end: int) -> re.Match[str] | None:
    return next(
        (found for found in kind.finditer(line) if found.start() <= start and end <= found.end()), None
    )


def _seconds(parts: re.Match[str]) -> Quantity:
    hours, minutes, seconds = (float(part or 0) for part in parts.groups())
    return Quantity(3600 * hours + 60 * minutes + seconds, "s")


def quantity(match: re.Match[str], group: str | int) -> Quantity:
    """Read the whole number around a group, since `[0-9.]+` holds only part of `-1.5e-05` or `1m2.5s`."""
    taken = match[group].strip()
    place = match.start(group) + match[group].find(taken)
    before, after = _sides(match.string, place, place + len(taken))
    line, start, end = before + taken + after, len(before), len(before) + len(taken)
    if len(taken) < _NEAR and (whole := _around(_DURATION, line, start, end) or _CLOCK.fullmatch(taken)):
        return _seconds(whole)
    if number(taken) is None and (own := _WITH_UNIT.fullmatch(taken[:_NEAR])) and units.is_unit(own[2]):
        taken, end = own[1], start + len(own[1])
    if len(taken) < _NEAR and (plain := _around(_PLAIN, line, start, end)):
        start, end = plain.span()
        if re.search(rf"(?:^|[\s=:(\[,])[{_MINUS}]$", line[:start]) and "-(" not in match.re.pattern:
            start -= 1
    if (value := number(line[start:end])) is None:
        raise Unreadable(f"the pattern matched {brief(taken, 40)!r}, which is not a finite number")
    # A comma or a colon may also separate two fields. A pattern that matches the mark says that it does.
    for mark, kind in ((",", _WITH_COMMAS), (":", _CLOCK)):
        longer = _around(kind, line, start + 1 if line[start] in _MINUS else start, end)
        if longer and mark not in taken and not _names_mark(match, group, mark, longer.start() < start):
            raise Unreadable(
                f"the pattern took {brief(taken, 40)!r} out of {brief(longer[0], 40)!r}. "
                f"Put the {mark!r} in the pattern: inside the group if that is one number, or else beside it"
            )
    return Quantity(value, _unit_at(line, end))


def _names_mark(match: re.Match[str], group: str | int, mark: str, is_before: bool) -> bool:
    """True if the pattern itself matched the mark on that side of the group."""
    before = match.string[match.start() : match.start(group)]
    after = match.string[match.end(group) : match.end()]
    beside = before.endswith(mark) or (not is_before and after.startswith(mark))
    return beside and mark in match.re.pattern


def _refuse_later_value(match: re.Match[str], group: str | int, unit: str) -> None:
    """Refuse an earlier line's value when the pattern misses a later one, like `loss: nan` or `took 1.4 s`."""
    text = match.string
    label = re.search(
        r"[^\W\d]+\W*$", text[max(match.start(), match.start(group) - _NEAR) : match.start(group)]
    )
    if label is None:
        return
    lead = re.escape(label[0].rstrip())
    value = re.compile(rf"(?<!\w){lead}[ \t]*(([{_MINUS}]?)(?:((?i:nan|inf|infinity))\b|{_PLAIN.pattern}))")
    name = _name(text, *match.span(group))
    for later in deque(value.finditer(text, match.end()), _COMPARED_MATCHES):
        other = _unit_at(text, later.end())
        is_rescaled = unit and other != unit and units.convert(1, other, unit) is not None
        if (later[2] or later[3] or is_rescaled) and _name(text, *later.span(1)) == name:
            # The line is of this series only if the pattern would match it with the earlier value in it.
            before, after = _sides(text, *later.span(1))
            if match.re.search(before + match[group] + after.replace(other, unit, 1)):
                raise Unreadable(
                    f"the pattern misses a later value, {brief(f'{later[1]} {other}', 40)!r}. "
                    r"Let it match any value and unit, as (\S+) does"
                )
