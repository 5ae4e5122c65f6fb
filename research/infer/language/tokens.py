"""P source as tokens. Comments are gone and a string is one token, so neither can pass for code."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from research.errors import Rejected
from research.limits import NESTING

_TOKEN = re.compile(
    r"""(?P<skip>\s+|//[^\r\n]*|/\*.*?\*/)|(?P<open>/\*)|"(?:[^"\\]|\\.)*+"|[A-Za-z_]\w*|\d+"""
    r"""|<==>|==>|[=!<>+-]=|&&|\|\||->|\$\$|.""",
    re.DOTALL | re.ASCII,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_ENDS = dict.fromkeys(("machine", "spec", "scenario", "enum", "Lemma", "Theorem", "Proof"), "{") | {
    "fun": "{;"
}
Edit = tuple[int, int, str]
"""An edit is the start and the end of some characters, and the text that replaces them."""


def is_name(word: str) -> bool:
    return word.isascii() and word.isidentifier()


class Code:
    """The tokens of one text. A comment, string or bracket that is not closed raises `Rejected`."""

    def __init__(self, text: str) -> None:
        self.text = text
        found = [match for match in _TOKEN.finditer(text) if not match["skip"]]
        self.words = [match[0] for match in found]
        self.spans = [match.span() for match in found]
        self.partner: dict[int, int] = {}
        """The position of the closing bracket, by that of the opening one."""
        stack: list[int] = []
        for index, word in enumerate(self.words):
            if word in ("/*", '"'):
                raise self.problem(index, f"this {'comment' if word == '/*' else 'string'} is never closed")
            if word in _CLOSERS:
                stack.append(index)
                if len(stack) > NESTING:
                    raise self.problem(index, f"brackets nest over {NESTING} deep")
            elif word in _CLOSERS.values():
                if not stack or _CLOSERS[self.words[stack[-1]]] != word:
                    raise self.problem(index, f"this {word} closes nothing")
                self.partner[stack.pop()] = index
        if stack:
            raise self.problem(stack[-1], f"this {self.words[stack[-1]]} is never closed")

    def __getitem__(self, index: int) -> str:
        return self.words[index] if 0 <= index < len(self.words) else ""

    def line(self, index: int) -> int:
        return self.text.count("\n", 0, self.spans[min(index, len(self.spans) - 1)][0]) + 1

    def problem(self, index: int, message: str) -> Rejected:
        return Rejected(f"line {self.line(index)}: {message}")

    def level(self, start: int = 0, end: int | None = None) -> Iterator[int]:
        """Yield the tokens from `start` up to `end`, without what is inside brackets."""
        index = start
        while index < (len(self.words) if end is None else end) and self[index] not in _CLOSERS.values():
            yield index
            index = self.partner.get(index, index) + 1

    def positions(self, *words: str) -> list[int]:
        """Return every position of these words, at any level."""
        return [index for index, word in enumerate(self.words) if word in words]

    def first(self, word: str, start: int, end: int | None = None) -> int | None:
        """Return the position of the word's first use at this level, if it has one."""
        return next((index for index in self.level(start, end) if self[index] == word), None)

    def variables(self, var: int) -> list[str]:
        """Return the names that the `var` at this position declares."""
        return self.words[var + 1 : self.find(var, ":", ";") : 2]

    def find(self, start: int, *words: str) -> int:
        """Return the position of the next of these words at this level."""
        if (found := next((index for index in self.level(start) if self[index] in words), None)) is None:
            raise self.problem(start, f"{' or '.join(words)} is missing after `{self[start]}`")
        return found

    def between(self, start: int, end: int) -> str:
        """Return the source of these tokens, on one line and without comments."""
        gaps = (
            "" if i == start or self.spans[i - 1][1] == self.spans[i][0] else " " for i in range(start, end)
        )
        return "".join(gap + word for gap, word in zip(gaps, self.words[start:end], strict=True))

    def span(self, start: int, end: int) -> tuple[int, int]:
        return self.spans[start][0], self.spans[end - 1][1]

    def edited(self, edits: Iterable[Edit]) -> str:
        """Return the edited text. Lines keep their numbers, so the checker's messages fit the original."""
        parts, done = [], 0
        for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
            parts += [self.text[done:start], new, "\n" * self.text.count("\n", start, end)]
            done = end
        return "".join([*parts, self.text[done:]])

    @cached_property
    def declarations(self) -> list[range]:
        """The tokens of each top-level declaration, which begins with its keyword."""
        found, start = [], None
        for index in self.level():
            start = index if start is None else start
            if self[index] in _ENDS.get(self[start], ";"):
                found.append(range(start, self.partner.get(index, index) + 1))
                start = None
        return [*found, *([] if start is None else [range(start, len(self.words))])]
