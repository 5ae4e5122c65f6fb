"""The repair of slips in a monitor that have one obvious fix."""

import re
from collections.abc import Iterator

from research.infer.language.tokens import Code, Edit

_FENCED = re.compile(r"\A\s*```[\w-]*[ \t]*\r?\n(.*?)\s*```\s*\Z", re.DOTALL)


def mend(text: str) -> tuple[str, list[str]]:
    """Return the mended code, and what was done to it. Raises `Rejected` if it cannot be read."""
    done = []
    text = text.removeprefix("\ufeff")
    if fenced := _FENCED.match(text):
        text, done = fenced[1], ["removed a Markdown fence"]
    code, edits = Code(text), list[Edit]()
    for body in _bodies(code):
        for edit, note in _hoisted(code, body):
            edits.append(edit)
            done += [note] if note else []
    states = code.positions("state")
    if len(states) == 1 and "start" not in code.words:
        first = states[0] - 1 if code[states[0] - 1] in ("hot", "cold") else states[0]
        edits.append((code.spans[first][0], code.spans[first][0], "start "))
        done.append("made its only state the start state")
    return code.edited(edits), done


def _bodies(code: Code) -> Iterator[int]:
    """Yield the opening brace of each function and handler."""
    for index, word in enumerate(code.words):
        if word == "fun" or (word in ("entry", "exit", "do", "with") and code[index + 1] in ("(", "{")):
            brace = code.find(index, "{", ";")
            if code[brace] == "{":
                yield brace


def _shadows(code: Code, var: int, body: int) -> bool:
    """True if the variable's name means something else around it, so that hoisting would change the monitor."""
    names = set(code.variables(var))
    if var in code.level(body + 1) and not names.intersection(code.words[body:var]):
        return False
    blocks = (opening for opening, closing in code.partner.items() if opening < var < closing)
    others = (i for opening in blocks for i in code.level(opening + 1) if code[i] == "var" and i != var)
    return any(names.intersection(code.variables(other)) for other in others)


def _hoisted(code: Code, body: int) -> Iterator[tuple[Edit, str | None]]:
    """Yield the edits that declare all variables first, as P wants. Each becomes an assignment where it stood."""
    types: dict[str, str] = {}
    hoisted, is_early = "", True
    index = body + 1
    while index < code.partner[body]:
        if code[index] != "var":
            index, is_early = index + 1, False
            continue
        end = code.find(index, ";")
        colon = code.first(":", index, end)
        equals = code.first("=", index, end) or end
        if colon is not None and not _shadows(code, index, body):
            names, kind = code.variables(index), code.between(colon + 1, equals)
            new = [name for name in names if types.get(name) != kind]
            types.update(dict.fromkeys(names, kind))
            if not is_early or equals != end:
                value = code.between(equals + 1, end) if equals != end else f"default({kind})"
                hoisted += "".join(f" var {name}: {kind};" for name in new)
                assignments = " ".join(f"{name} = {value};" for name in names)
                note = f"declared {', '.join(names)} at the top of its function"
                yield (*code.span(index, end + 1), assignments), note
                is_early = False
        index = end + 1
    if hoisted:
        yield (code.spans[body][1], code.spans[body][1], hoisted), None
