"""Copies of a monitor that must fail if it is exercised at all."""

from collections.abc import Iterator
from typing import NamedTuple

from research._util.base_model import digest
from research.infer.language.monitors import Monitor
from research.infer.language.tokens import Code, Edit


class Canary(NamedTuple):
    what: str
    code: str
    is_assert_false: bool = False
    """True if it was made from `assert false`, which no passing monitor reaches."""
    is_own: bool = False
    """True if it came with the candidate."""


def marker(monitor: Monitor) -> str:
    """Return the message of the monitor's canaries, which its own text cannot hold."""
    return f"canary {digest(monitor.code.text)[:16]}"


def derive(monitor: Monitor) -> Iterator[Canary]:
    """Yield a canary for each guarded claim of each assertion, and for each hot state, which must be entered."""
    code, message = monitor.code, f'"{marker(monitor)}"'
    for start, comma, end in monitor.assertions():
        claim = code.between(start + 1, comma)
        what = f"`assert {claim}` on line {code.line(start)}"
        for condition in dict.fromkeys(_falsified(code, start + 1, comma)):
            edit = (*code.span(start, end), f"assert {condition}, {message}")
            yield Canary(what, code.edited([edit]), is_assert_false=claim == "false")
    for index in code.positions("hot"):
        if code[index + 3] == "{":
            edit = _as_entry(code, index + 3, f"entry {{ assert false, {message}; }}")
            yield Canary(f"the hot state {code[index + 2]}", code.edited([edit]))


def refuses_some_event(monitor: Monitor) -> bool:
    """True if a state neither handles nor ignores an event that the monitor observes."""
    code = monitor.code
    states = (index + 2 for index in code.positions("state") if code[index + 2] == "{")
    return any(set(monitor.observes) - {code[i] for i in code.level(state + 1)} for state in states)


def _unwrapped(code: Code, start: int, end: int) -> tuple[int, int]:
    while code[start] == "(" and code.partner[start] == end - 1:
        start, end = start + 1, end - 1
    return start, end


def _falsified(code: Code, start: int, end: int) -> Iterator[str]:
    """Yield the condition with each claim in turn made false, and that claim's guards kept."""
    start, end = _unwrapped(code, start, end)
    words = {code[index] for index in code.level(start, end)}
    loosest = next((word for word in ("<==>", "==>", "||", "&&") if word in words), None)
    if loosest in (None, "<==>"):
        yield from () if _is_truism(code.words[start:end]) else ("false",)
        return
    cuts = [index for index in code.level(start, end) if code[index] == loosest]
    operands = [(before + 1, after) for before, after in zip([start - 1, *cuts], [*cuts, end], strict=True)]
    if loosest == "&&":
        for operand in operands:
            yield from _falsified(code, *operand)
        return
    guards = [operand for operand in operands[:-1] if loosest == "==>" or _is_denial(code, *operand)]
    for claim in _falsified(code, *operands[-1]):
        if not guards:
            yield "false"
            continue
        guard = f"{'!' if loosest == '==>' else ''}({code.between(start, guards[-1][1])})"
        yield guard if claim == "false" or guards[-1] != operands[-2] else f"{guard} || {claim}"


def _is_denial(code: Code, start: int, end: int) -> bool:
    """True for the `!a` of `!a || b` or the `x != 1` of `x != 1 || b`, which are implications. `a || b` is a choice."""
    start, end = _unwrapped(code, start, end)
    return code[start] == "!" or any(code[index] == "!=" for index in code.level(start, end))


def _is_truism(words: list[str]) -> bool:
    half = len(words) // 2
    is_reflexive = words[half:][:1] in (["=="], ["<="], [">="]) and words[:half] == words[half + 1 :]
    return is_reflexive or words in (["true"], ["!", "false"])


def _as_entry(code: Code, state: int, entry: str) -> Edit:
    old = code.first("entry", state + 1)
    if old is None:
        return code.spans[state][1], code.spans[state][1], f" {entry}"
    end = code.find(old, "{", ";")
    return *code.span(old, code.partner.get(end, end) + 1), entry
