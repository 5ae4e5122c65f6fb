"""A candidate's code: one `spec` and its helpers. It can be renamed and compared."""

import re
from collections.abc import Collection, Iterator, Mapping

from research._util.base_model import digest
from research.errors import Rejected
from research.infer.language.declarations import declared_names
from research.infer.language.tokens import Code, is_name

_HELPERS = ("fun", "type", "enum")
_BEFORE_PARAMETER = ("do", "with", "entry")


class Monitor:
    def __init__(self, text: str) -> None:
        """Read a monitor, or raise `Rejected`. A machine or a test case could change the system, and is refused."""
        self.code = code = Code(text)
        for part in code.declarations:
            if code[part.start] not in ("spec", *_HELPERS):
                allowed = "give one spec, with any fun, type and enum"
                raise code.problem(part.start, f"`{code[part.start]}` is not allowed here; {allowed}")
        specs = [part for part in code.declarations if code[part.start] == "spec"]
        if len(specs) != 1:
            raise Rejected(f"it declares {len(specs)} specs; give exactly one")
        start = specs[0].start
        if not is_name(code[start + 1]) or code[start + 2] != "observes":
            raise code.problem(start, "it must begin `spec Name observes eFirst, eSecond {`")
        self.name, self.body = code[start + 1], code.find(start, "{")
        self.observes = [word for word in code.words[start + 3 : self.body] if word != ","]
        self._name_at = start + 1
        parts = (part for part in code.declarations if part != specs[0])
        self.helpers = [name for part in parts for name in declared_names(code, part)]

    def _uses(self) -> Iterator[int]:
        """Return the position of each name that is not a tuple's field."""
        code, labels = self.code, set[int]()
        for opening, closing in code.partner.items():
            # A function's parameters look like a tuple type's fields.
            is_parameters = code[opening - 1] in _BEFORE_PARAMETER or code[opening - 2] == "fun"
            if code[opening] == "(" and not is_parameters:
                labels.update(i for i in code.level(opening + 1, closing) if code[i + 1] in (":", "="))
        return (
            i for i, word in enumerate(code.words) if is_name(word) and code[i - 1] != "." and i not in labels
        )

    def renamed(self, name: str, helpers: Mapping[str, str]) -> str:
        """Return the code with new names. A spec cannot refer to itself, so its own name changes in one place."""
        code = self.code
        new = {i: helpers[code[i]] for i in self._uses() if code[i] in helpers} if helpers else {}
        return code.edited((*code.spans[i], word) for i, word in (new | {self._name_at: name}).items())

    def prefixed(self, prefix: str) -> str:
        """Return the code with prefixed names, so that any number of monitors can be compiled together."""
        return self.renamed(prefix + self.name, {name: prefix + name for name in self.helpers})

    def shape(self, taken: Collection[str]) -> str:
        """Return a digest that ignores the monitor's own names, layout, comments and messages.

        A name that the project has `taken` may mean the project's thing in one place and the monitor's in another.
        """
        code, words = self.code, list(self.code.words)
        own = set(self.helpers)
        for index, word in enumerate(words):
            if word in ("state", "fun"):
                own.add(code[index + 1])
            elif word == "var":
                own.update(code.variables(index))
            elif word in _BEFORE_PARAMETER and code[index + 1] == "(":
                own.add(code[index + 2])
        numbers: dict[str, int] = {}
        for index in self._uses():
            if index != self._name_at and code[index] in own and code[index] not in taken:
                words[index] = f"#{numbers.setdefault(code[index], len(numbers))}"
        words[self._name_at] = ""
        for _, comma, end in self.assertions():
            # Any message but a plain string could raise an error.
            if end == comma + 2 and code[comma + 1].startswith('"'):
                words[comma:end] = [""] * (end - comma)
        return digest([word for word in words if word])

    def assertions(self) -> Iterator[tuple[int, int, int]]:
        """Yield where each assertion begins, where its condition ends, and where it ends."""
        for index in self.code.positions("assert"):
            yield index, self.code.find(index, ",", ";"), self.code.find(index, ";")


def without_prefixes(text: str) -> str:
    """Return a checker's message with the names that the user wrote."""
    return re.sub(r"PImplementation\.|(?:monitors/)?Rm\d+x(?:c\d+x)?_", "", text)
