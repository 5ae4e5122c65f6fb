"""The checks of a monitor that need no compiler."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from research._util.text import some
from research.infer.language.declarations import PProgram, Type
from research.infer.language.monitors import Monitor
from research.infer.language.tokens import Code, is_name


def problems(monitor: Monitor, program: PProgram, listed: Iterable[str] = ()) -> list[str]:
    """Return the monitor's problems, each with what would be right. `listed` is the candidate's `observes`."""
    code, events = monitor.code, set(program.events)
    found = [_undeclared(name, program) for name in (*monitor.observes, *listed) if name not in events]
    raised = {code[index + 1] for index in code.positions("raise")}
    has_types = any(code[part.start] in ("type", "enum") for part in code.declarations)
    own = PProgram([*program.sources, code]) if has_types else program
    for index, names in _handlers(code):
        for name in names:
            if name not in events:
                found.append(_undeclared(name, program))
            elif name not in monitor.observes and name not in raised:
                found.append(
                    f"line {code.line(index)}: it handles {name}, but does not observe it; add it after `observes`"
                )
        if code[index] == "on" and (parameter := _parameter(code, index)) is not None:
            for name in (name for name in names if name in events):
                found += _payload_problems(code, parameter, name, own)
    return list(dict.fromkeys(found))


def _undeclared(name: str, program: PProgram) -> str:
    near = get_close_matches(name, program.events, n=1)
    hint = f"did you mean {near[0]}? The events are" if near else "the events are"
    return f"the event {name} is not declared; {hint} {some(program.events[1:], 40)}"


def _handlers(code: Code) -> Iterator[tuple[int, list[str]]]:
    for index in code.positions("on", "ignore", "defer"):
        end = code.find(index, "do", "goto", ";", "{")
        yield index, [name for name in code.words[index + 1 : end] if is_name(name) and name != "null"]


def _parameter(code: Code, handler: int) -> int | None:
    """Return the opening bracket of the handler's parameter, also in a function that the handler names."""
    action = code.find(handler, "do", "with", ";", "{")
    if code[action] not in ("do", "with"):
        return None
    start = action + 1
    if is_name(code[start]):
        start = next((i + 2 for i in code.positions("fun") if code[i + 1] == code[start]), 0)
    return start if code[start] == "(" and code[start + 2] == ":" else None


def _payload_problems(code: Code, parameter: int, event: str, program: PProgram) -> Iterator[str]:
    name, payload, line = code[parameter + 1], program.payload(event), code.line(parameter)
    declared, body = program.type_at(code, parameter + 3), code.find(parameter, "{", ";")
    if payload is None:
        if declared.kind not in ("unknown", "machine"):  # Those can be null.
            yield f"line {line}: {event} has no payload; remove the parameter {name}"
        return
    if declared.kind == payload.kind == "tuple" and (extra := declared.fields.keys() - payload.fields.keys()):
        yield f"line {line}: {_no_field(min(extra), f'the payload of {event}', payload)}"
    for index in range(body, code.partner.get(body, body)):
        if code[index] == name and code[index - 1] != ".":
            kind, place, at = payload, f"the payload of {event}", index
            while code[at + 1] == "." and kind.kind != "unknown" and declared.text not in ("any", "data"):
                if kind.kind != "tuple" or code[at + 2] not in kind.fields:
                    yield f"line {code.line(at)}: {_no_field(code[at + 2], place, kind)}"
                    break
                at += 2
                kind, place = kind.fields[code[at]], code.between(index, at + 1)


def _no_field(name: str, place: str, kind: Type) -> str:
    fields = ", ".join(f"{field}: {inner.text}" for field, inner in kind.fields.items())
    return f"{place} has no field {name}; " + (
        f"its fields are {fields}" if kind.kind == "tuple" else f"it is {kind.text}"
    )
