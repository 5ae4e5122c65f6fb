"""A candidate's code: one `spec` and its helpers. It can be renamed, compared, and turned into canaries."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from research.errors import Rejected
from research.frozen import digest
from research.infer.language.declarations import declared_names
from research.infer.language.tokens import Code, Edit, is_name

TRIPPED = "research canary"
_HELPERS = ("fun", "type", "enum")


class Canary(NamedTuple):
    what: str
    code: str


class Monitor:
    def __init__(self, text: str) -> None:
        """Raises `Rejected`. A machine or a test case could change the system, and not just watch it."""
        self.code = code = Code(text)
        for part in code.declarations:
            if code[part.start] not in ("spec", *_HELPERS):
                raise code.problem(
                    part.start,
                    f"`{code[part.start]}` is not allowed here; give one spec, with any fun, type and enum",
                )
        specs = [part for part in code.declarations if code[part.start] == "spec"]
        if len(specs) != 1:
            raise Rejected(f"it declares {len(specs)} specs; give exactly one")
        start = specs[0].start
        if not is_name(code[start + 1]) or code[start + 2] != "observes":
            raise code.problem(start, "it must begin `spec Name observes eFirst, eSecond {`")
        self.name, self.body = code[start + 1], code.find(start, "{")
        self.observes = [word for word in code.words[start + 3 : self.body] if word != ","]
        self.names = [name for part in code.declarations for name in declared_names(code, part)]

    def _uses(self) -> Iterator[int]:
        """Of names that are no tuple's field."""
        code, labels = self.code, set[int]()
        for opening, closing in code.partner.items():
            # A function's parameters look like a tuple type's fields, but follow a name or a keyword such as `do`.
            if code[opening] == "(" and (
                code[opening + 2] == "=" or not is_name(code[opening - 1]) or code[opening - 1] == "default"
            ):
                labels.update(i for i in code.level(opening + 1, closing) if code[i + 1] in (":", "="))
        return (
            i for i, word in enumerate(code.words) if is_name(word) and code[i - 1] != "." and i not in labels
        )

    def renamed(self, names: Mapping[str, str]) -> str:
        code = self.code
        return code.edited(
            (*code.spans[index], names[code[index]]) for index in self._uses() if code[index] in names
        )

    def prefixed(self, prefix: str) -> str:
        """So that any number of monitors can be compiled together."""
        return self.renamed({name: prefix + name for name in self.names})

    @property
    def shape(self) -> str:
        """Equal for monitors that differ only in their own names, layout, comments and messages."""
        code, words = self.code, list(self.code.words)
        own = set(self.names)
        for index, word in enumerate(words):
            if word in ("state", "fun"):
                own.add(code[index + 1])
            elif word == "var":
                own.update(words[index + 1 : code.find(index, ":", ";") : 2])
            elif word in ("do", "with", "entry") and code[index + 1] == "(":
                own.add(code[index + 2])
        numbers: dict[str, int] = {}
        for index in self._uses():
            if code[index] in own:
                words[index] = f"#{numbers.setdefault(code[index], len(numbers))}"
        for _, comma, end in self._assertions():
            if end == comma + 2 and code[comma + 1].startswith(
                '"'
            ):  # Any other message could raise an error.
                words[comma:end] = [""] * (end - comma)
        return digest([word for word in words if word])

    def _assertions(self) -> Iterator[tuple[int, int, int]]:
        """Where each begins, where its condition ends, and where it ends."""
        for index, word in enumerate(self.code.words):
            if word == "assert":
                yield index, self.code.find(index, ",", ";"), self.code.find(index, ";")

    def _condition(self, start: int, end: int) -> range:
        while self.code[start] == "(" and self.code.partner[start] == end - 1:
            start, end = start + 1, end - 1
        return range(start, end)

    def _is_trivial(self, condition: range) -> bool:
        words = self.code.words[condition.start : condition.stop]
        half = len(words) // 2
        return words == ["true"] or (
            words[half:][:1] in (["=="], ["<="], [">="]) and words[:half] == words[half + 1 :]
        )

    @property
    def asserts_nothing(self) -> bool:
        """All of its assertions are true as they stand."""
        conditions = [self._condition(start + 1, comma) for start, comma, _ in self._assertions()]
        return bool(conditions) and all(map(self._is_trivial, conditions)) and "hot" not in self.code.words

    def _false_where_guarded(self, condition: range) -> str:
        """The guard of `a ==> b` or of `!a || b` is kept, like those around the assertion."""
        code, start = self.code, condition.start
        operators = {code[index]: index for index in reversed(list(code.level(start, condition.stop)))}
        if "<==>" not in operators and "==>" in operators:
            return f"!({code.between(start, operators['==>'])})"
        if "<==>" not in operators and "||" in operators and code[start] == "!":
            return code.between(start, operators["||"])
        return "false"

    def canaries(self) -> Iterator[Canary]:
        """Copies that must fail: one for each assertion, and one for each hot state, which must be entered."""
        code = self.code
        for start, comma, end in self._assertions():
            condition = self._condition(start + 1, comma)
            if not self._is_trivial(condition):
                edit = (*code.span(start + 1, end), f'{self._false_where_guarded(condition)}, "{TRIPPED}"')
                yield Canary(
                    f"`assert {code.between(start + 1, comma)}` on line {code.line(start)}",
                    code.edited([edit]),
                )
        for index, word in enumerate(code.words):
            if word == "hot" and code[index + 3] == "{":
                yield Canary(f"the hot state {code[index + 2]}", code.edited(self._on_entry(index + 3)))

    def _on_entry(self, state: int) -> list[Edit]:
        code, trip = self.code, f'{{ assert false, "{TRIPPED}"; }}'
        entry = next((index for index in code.level(state + 1) if code[index] == "entry"), None)
        if entry is None:
            return [(code.spans[state][1], code.spans[state][1], f" entry {trip}")]
        end = code.find(entry, "{", ";")
        return [(*code.span(entry, code.partner.get(end, end) + 1), f"entry {trip}")]


def without_prefixes(text: str) -> str:
    """A checker's message, with the names that the user wrote."""
    return re.sub(r"PImplementation\.|(?:monitors/)?Rm\d+x(?:c\d+x)?_", "", text)
