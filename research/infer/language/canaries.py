"""Copies of a monitor that must fail if it is exercised at all."""

from collections.abc import Iterator
from typing import NamedTuple

from research.frozen import digest
from research.infer.language.monitors import Monitor
from research.infer.language.tokens import Code, Edit


class Canary(NamedTuple):
    what: str
    code: str


def marker(monitor: Monitor) -> str:
    """The message of its canaries, which its own text cannot hold."""
    return f"canary {digest(monitor.code.text)[:16]}"


def derive(monitor: Monitor) -> Iterator[Canary]:
    """One for each guarded claim of each assertion, and one for each hot state, which must be entered."""
    code, message = monitor.code, f'"{marker(monitor)}"'
    for start, comma, end in monitor.assertions():
        what = f"`assert {code.between(start + 1, comma)}` on line {code.line(start)}"
        for condition in dict.fromkeys(_falsified(code, start + 1, comma)):
            yield Canary(what, code.edited([(*code.span(start + 1, end), f"{condition}, {message}")]))
    for index, word in enumerate(code.words):
        if word == "hot" and code[index + 3] == "{":
            edit = _as_entry(code, index + 3, f"entry {{ assert false, {message}; }}")
            yield Canary(f"the hot state {code[index + 2]}", code.edited([edit]))


def asserts_only_truisms(monitor: Monitor) -> bool:
    return any(monitor.assertions()) and not any(derive(monitor))


def refuses_some_event(monitor: Monitor) -> bool:
    """A state neither handles nor ignores an event that the monitor observes."""
    code = monitor.code
    states = (
        index + 2 for index, word in enumerate(code.words) if word == "state" and code[index + 2] == "{"
    )
    return any(set(monitor.observes) - {code[i] for i in code.level(state + 1)} for state in states)


def _falsified(code: Code, start: int, end: int) -> Iterator[str]:
    """The condition with one claim made false. `a` guards `b` in `a ==> b` and in `a || b`, as an `if` would."""
    while code[start] == "(" and code.partner[start] == end - 1:
        start, end = start + 1, end - 1
    operators: dict[str, list[int]] = {}
    for index in code.level(start, end):
        operators.setdefault(code[index], []).append(index)
    loosest = next((word for word in ("<==>", "==>", "||", "&&") if word in operators), None)
    if loosest in ("==>", "||"):
        last = operators[loosest][-1]
        guard = f"{'!' * (loosest == '==>')}({code.between(start, last)})"
        for claim in _falsified(code, last + 1, end):
            yield guard if claim == "false" else f"{guard} || {claim}"
    elif loosest == "&&":
        for before, after in zip([start - 1, *operators["&&"]], [*operators["&&"], end], strict=True):
            yield from _falsified(code, before + 1, after)
    elif not _is_truism(code.words[start:end]):
        yield "false"


def _is_truism(words: list[str]) -> bool:
    half = len(words) // 2
    is_reflexive = words[half:][:1] in (["=="], ["<="], [">="]) and words[:half] == words[half + 1 :]
    return is_reflexive or words in (["true"], ["!", "false"])


def _as_entry(code: Code, state: int, entry: str) -> Edit:
    old = next((index for index in code.level(state + 1) if code[index] == "entry"), None)
    if old is None:
        return code.spans[state][1], code.spans[state][1], f" {entry}"
    end = code.find(old, "{", ";")
    return *code.span(old, code.partner.get(end, end) + 1), entry
