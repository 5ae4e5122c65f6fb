"""The shell parser. Its grammar misreads some valid scripts, so those parts are rewritten first."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from research.bench.audit.scan import Scan

_HEREDOC = re.compile(rb"""(?<!<)<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|[^\s;&|<>()'"`])+)""")
_LIFTED = "/dev/here-document/"
_ROUNDS = 8
_LANGUAGE = Language(tree_sitter_bash.language())


@cache
def _commands() -> Query:
    return Query(_LANGUAGE, "[(command) (file_redirect) (declaration_command) (unset_command)] @it")


def _tree(source: bytes, scan: Scan) -> Node:
    scan.spend(len(source))
    return Parser(_LANGUAGE).parse(source).root_node


def text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def parse(script: str, scan: Scan) -> Node:
    source = script.removeprefix("\ufeff").replace("\r\n", "\n").encode(errors="replace") + b"\n"
    source, root = _without_heredocs(source, scan)
    if root.has_error and b"<>" in source:  # The grammar does not know this redirection.
        root = _tree(source := source.replace(b"<>", b"< "), scan)
    for _ in range(_ROUNDS):
        across_lines = _repairs(source, root) if source.count(b"\n") > 1 else ()
        if not (repairs := sorted({*across_lines, *_split_words(source, root)})):
            return root
        pieces, done = [], 0
        for start, end, new in repairs:
            pieces += [source[done:start], new]
            done = end
        source = b"".join([*pieces, source[done:]])
        root = _tree(source, scan)
    scan.unresolved("the shell parser cannot tell where its commands end")
    return root


def heredoc(path: str) -> tuple[str, bool] | None:
    """Return the here-document that `parse` encoded in this path, and whether the shell expands it."""
    match = re.fullmatch(rf"{_LIFTED}([qx])((?:[0-9a-f]{{2}})*)", path)
    return (bytes.fromhex(match[2]).decode(errors="replace"), match[1] == "x") if match else None


def awaited(script: str, scan: Scan) -> str | None:
    """Return the line that would end a here-document that is still open."""
    if "<<" not in script:
        return None
    source, root = _without_heredocs(script.encode(errors="replace"), scan)
    for match in _HEREDOC.finditer(source) if root.has_error else ():
        if _operator(root, match.start()) in ("<<", "<<-"):
            return _delimiter(match).decode(errors="replace")
    return None


def _delimiter(match: re.Match[bytes]) -> bytes:
    return match[2].translate(None, b"'\"\\")


def _operator(root: Node, place: int) -> str | None:
    node = root.descendant_for_byte_range(place, place + 1)
    return node.type if node and node.parent and node.parent.type != "binary_expression" else None


def _without_heredocs(source: bytes, scan: Scan) -> tuple[bytes, Node]:
    """Parse with here-documents rewritten. The grammar fails at `<<END 2>&1 | tail`, and misses substitutions.

    Each `<<END` becomes `< PATH`. The parser then says which were operators, and the others are put back.
    """
    if b"<<" not in source:
        return source, _tree(source, scan)
    lines = source.split(b"\n")
    places: dict[tuple[bool, bytes], list[int]] = defaultdict(list)
    for number, line in enumerate(lines):
        places[False, line].append(number)
        places[True, line.lstrip(b"\t")].append(number)
    quoted: set[tuple[int, int]] = set()
    while True:
        scan.spend(len(source))
        made, lifted, number = bytearray(), {}, 0
        while number < len(lines):
            line, done, last = lines[number], 0, number
            while last + 1 < len(lines) and b"<<" in line and lines[last].endswith(b"\\"):
                line, last = line[:-1] + lines[last + 1], last + 1
                scan.spend(len(line))
            for match in _HEREDOC.finditer(line):
                ends = places.get((bool(match[1]), _delimiter(match)), [])
                if (number, match.start()) in quoted or (index := bisect_right(ends, last)) == len(ends):
                    continue
                if line.rfind(b"((", 0, match.start()) > line.rfind(b"))", 0, match.start()):
                    continue  # A shift in arithmetic.
                body = b"".join(
                    (row.lstrip(b"\t") if match[1] else row) + b"\n" for row in lines[last + 1 : ends[index]]
                )
                made += line[done : match.start()]
                lifted[len(made)] = number, match.start()
                made += f"< {_LIFTED}{'x' if match[2] == _delimiter(match) else 'q'}{body.hex()} ".encode()
                done, last = match.end(), ends[index]
            made += line[done:] + b"\n"
            number = last + 1
        root = _tree(bytes(made), scan)
        wrong = next((origin for place, origin in lifted.items() if _operator(root, place) != "<"), None)
        if wrong is None:
            return bytes(made), root
        quoted.add(wrong)


def _split_words(source: bytes, root: Node) -> Iterator[tuple[int, int, bytes]]:
    """Yield edits that rejoin words, which the grammar splits at a backslash after a quote or an expansion."""
    for match in re.finditer(rb"""(?<=['"`)}\]\w])\\[^\n]""", source):
        word = root.descendant_for_byte_range(match.start(), match.end())
        if word and word.type == "word" and word.start_byte == match.start():
            plain = re.sub(rb"(?s)\\(.)", rb"\1", source[word.start_byte : word.end_byte])
            yield word.start_byte, word.end_byte, b"'" + plain.replace(b"'", b"'\"'\"'") + b"'"


def _repairs(source: bytes, root: Node) -> Iterator[tuple[int, int, bytes]]:
    """Yield edits for line ends, where the grammar can join two commands or split a continued word."""
    for node in QueryCursor(_commands()).captures(root).get("it", ()):
        if node.has_error or source.find(b"\n", node.start_byte, node.end_byte) < 0:
            continue
        for before, after in pairwise(child for child in node.children if child.type != "comment"):
            gap = source[before.end_byte : after.start_byte]
            if gap == b"\\\n":
                yield before.end_byte, after.start_byte, b""
            elif b"\n" in gap.replace(b"\\\n", b"") or source.startswith(b"\n", after.start_byte):
                yield before.end_byte, before.end_byte, b";"
    for match in re.finditer(rb"\n(?=\\[^\n])", source):
        word = root.descendant_for_byte_range(match.start(), match.end())
        if word and word.type == "word":
            yield match.end(), match.end(), b" "
