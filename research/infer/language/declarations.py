"""The declarations of a P program: events and their payloads, types, and test cases."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from research.infer.language.tokens import Code, is_name
from research.limits import NESTING

COLLECTIONS = ("set", "seq", "map")
_ASSERTS = re.compile(r"(?:[( ]*assert [\w, ]+? in\b)*[( ]*assert\b")
"""This matches up to the innermost `assert` that covers a whole module. The checker runs its specs first."""


@dataclass(frozen=True)
class Type:
    text: str
    """The type as it can be written in a declaration."""
    kind: str
    """A primitive's name, a collection's, `tuple`, `enum`, `machine`, or `unknown`."""
    fields: dict[str, "Type"] = field(default_factory=dict)
    """A tuple's fields, by name or by position; or a collection's element, as "0"."""
    values: tuple[str, ...] = ()


class Test(NamedTuple):
    name: str
    main: str
    before: str
    after: str
    """The declaration before its name, and from there to its module."""
    module: str

    def wired(self, name: str, monitors: Iterable[str]) -> str:
        """Return a copy that asserts the monitors, ahead of the project's own specs, which could end a schedule."""
        listed, module = ", ".join(monitors), self.module
        if listed and (own := _ASSERTS.match(module)):
            module = f"{own[0]} {listed},{module[own.end() :]}"
        elif listed:
            module = f"assert {listed} in ({module})"
        return f"{self.before} {name} {self.after} {module};"


class PProgram:
    def __init__(self, sources: Iterable[Code]) -> None:
        self._payloads: dict[str, tuple[Code, int] | None] = {"halt": None}
        self._aliases: dict[str, tuple[Code, int]] = {}
        self._known: dict[str, Type] = {}
        self.names: set[str] = set()
        self.tests: list[Test] = []
        self.emitted: dict[str, str] = {}
        """The statement that emits each event: `send`, or `announce` if it is never sent."""
        self.sources = list(sources)
        for code in self.sources:
            for part in code.declarations:
                self._declare(code, part)
            self._note_emitted(code)

    def _declare(self, code: Code, part: range) -> None:
        keyword, name, at = code[part.start], code[part.start + 1], part.start
        self.names.update(declared_names(code, part))
        if keyword == "event":
            colon = code.first(":", at, part.stop)
            self._payloads[name] = None if colon is None else (code, colon + 1)
        elif keyword == "type" and code[at + 2] == "=":
            self._aliases[name] = code, at + 3
        elif keyword == "enum":
            self._known[name] = Type(name, "enum", values=tuple(declared_names(code, part)[1:]))
        elif keyword in ("machine", "interface"):
            self._known[name] = Type("machine", "machine")
        elif keyword == "test" and "refines" not in code.words[at : part.stop]:
            main = next(
                (i for i in code.level(at, part.stop) if code[i] == "[" and code[i + 1] == "main"), None
            )
            if main is not None:
                colon = code.find(main, ":") + 1
                before, after = code.between(at, main - 1), code.between(main, colon)
                module = code.between(colon, part.stop - 1)
                self.tests.append(Test(code[main - 1], code[main + 3], before, after, module))

    def _note_emitted(self, code: Code) -> None:
        for index, word in enumerate(code.words):
            if word == "announce":
                self.emitted.setdefault(code[index + 1], word)
            elif word == "send" and (comma := next((i for i in code.level(index) if code[i] in ",;"), None)):
                self.emitted[code[comma + 1]] = word

    @property
    def events(self) -> list[str]:
        return list(self._payloads)

    def siblings(self, word: str) -> list[str]:
        """Return the other values of the enum that has this one."""
        values = next((kind.values for kind in self._known.values() if word in kind.values), ())
        return [value for value in values if value != word]

    def payload(self, event: str) -> Type | None:
        place = self._payloads.get(event)
        return self.type_at(*place) if place else None

    def type_at(self, code: Code, index: int, depth: int = 0) -> Type:
        word = code[index]
        if depth > NESTING:
            return Type(word, "unknown")
        if word == "(" or (word in COLLECTIONS and code[index + 1] == "["):
            opening = index if word == "(" else index + 1
            fields = {}
            for position, start in enumerate(_items(code, opening)):
                name, at = (code[start], start + 2) if code[start + 1] == ":" else (str(position), start)
                fields[name] = self.type_at(code, at, depth + 1)
            return Type(
                code.between(index, code.partner[opening] + 1), "tuple" if word == "(" else word, fields
            )
        if word in self._aliases and word not in self._known:
            self._known[word] = Type(word, "unknown")  # What an alias of itself comes to.
            self._known[word] = self.type_at(*self._aliases[word], depth + 1)
        if word in self._known:
            return replace(self._known[word], text=word)
        return Type(word, word if word in ("int", "bool", "float", "string", "machine") else "unknown")


def _items(code: Code, opening: int) -> Iterator[int]:
    """Return where each item of a bracketed list starts."""
    inside = code.level(opening + 1, code.partner[opening])
    return (index for index in inside if index == opening + 1 or code[index - 1] == ",")


def declared_names(code: Code, part: range) -> list[str]:
    """Return the names that a declaration adds to the program, which include an enum's values."""
    name = code[part.start + 1]
    if code[part.start] == "enum" and code[part.start + 2] == "{":
        return [name, *(code[index] for index in _items(code, part.start + 2))]
    return [name] if is_name(name) else []
