"""What a shell's words stand for, as far as that is known without running anything."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from research.bench.audit import syntax
from research.bench.audit.scan import UNKNOWN, Scan
from research.bench.audit.syntax import text

_SPLIT, _APART = "\ue000", "\ue001"
"""The marks between the words of an unquoted expansion, and between those of `"$@"`, which may be empty."""
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|0?[0-7]{1,3}|[nt\\'\"])")
_USUAL = {"SHELL": ("sh",), "BASH": ("bash",), "IFS": (" ",), "HOSTNAME": ("localhost",)}
_VARIABLE = re.compile(r"\$\{?(\w+|[@*])(?:\[([@*]|[0-9]{1,6})\])?(?:(:?[-=?]).*)?\}?", re.DOTALL)


def unescaped(escaped: str) -> str:
    """Resolve backslash escapes as `$'…'`, `printf` and `echo -e` do."""

    def character(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "xu01234567":
            return chr(int(code[1:], 16) if code[0] in "xu" else int(code, 8))
        return {"n": "\n", "t": "\t"}.get(code, code)

    return _ESCAPE.sub(character, escaped)


@dataclass
class Words:
    scan: Scan
    arguments: Sequence[str]
    """The script's arguments, from `$0` on."""
    output: Callable[[Node], str]
    """A function that scans a node's commands, and returns what they would print."""

    def many(self, node: Node) -> list[str]:
        value = self._value(node, quoted=False)
        if _SPLIT not in value and _APART not in value:
            return [value] if value or node.type in ("string", "raw_string") else []
        return [word for word in re.split(f"[{_SPLIT}{_APART}]", value) if word]

    def one(self, node: Node) -> str:
        return self._value(node, quoted=True).replace(_APART, " ")

    def document(self, body: str) -> str:
        """Expand a here-document, as a string in double quotes in which a double quote is a plain character."""
        if not re.search(r"[$`\\]", body):
            return body
        kept = r"\\[^\"]|\$\((?:[^()]|\([^()]*\))*\)|\$\{[^{}]*\}|`[^`]*`"
        literal = r"\\?\"|\$(?![\w({@*#?!$-])"
        escaped = re.sub(
            rf"({kept})|{literal}", lambda m: m[1] or "".join(f"\\{c}" for c in m[0]), body, flags=re.DOTALL
        )
        root = syntax.parse(f'x="{escaped}"', self.scan)
        if root.has_error or not (value := root.children[0].child_by_field_name("value")):
            self.scan.unresolved(f"cannot parse the here-document {body}")
            return body
        return self.one(value)

    def _value(self, node: Node, *, quoted: bool) -> str:
        match node.type:
            case "word" | "number" | "variable_name" | "$" | "==" | "=~" | "regex" | "extglob_pattern":
                word = text(node)
                return re.sub(r"(?s)\\(.)", r"\1", word) if "\\" in word else word
            case "raw_string":
                return text(node)[1:-1]
            case "ansi_c_string":
                return unescaped(text(node)[2:-1])
            case "string":
                return self._string(node)
            case "concatenation" | "command_name" | "translated_string":
                parts = node.named_children if node.type == "translated_string" else node.children
                return "".join(self._value(part, quoted=quoted) for part in parts)
            case "simple_expansion" | "expansion":
                values = self._variable(node)
            case "command_substitution":
                values = [self.output(node).rstrip("\n")]
            case "process_substitution":
                self.scan.put("pipe", path := f"/dev/fd/{node.start_byte + 63}", self.output(node))
                return path
            case _:
                self.output(node)
                return UNKNOWN
        self.scan.spend(sum(map(len, values)))
        return _APART.join(values) if quoted else re.sub(r"\s+", _SPLIT, " ".join(values))

    def _string(self, node: Node) -> str:
        """Expand a quoted string from its source, since its child nodes omit line ends and include blanks."""
        source, parts, done = node.text or b"", [], 1

        def literal(part: bytes) -> str:
            return re.sub(r'\\([$`"\\])|\\\n', r"\1", part.decode(errors="replace"))

        for child in node.named_children:
            if child.type != "string_content":
                start = child.end_byte - len((child.text or b"").lstrip()) - node.start_byte
                parts += [literal(source[done:start]), self._value(child, quoted=True)]
                done = child.end_byte - node.start_byte
        return "".join([*parts, literal(source[done:-1])])

    def _variable(self, node: Node) -> Sequence[str]:
        inner = [self.one(child) for child in node.named_children[1:]]
        if not (match := _VARIABLE.fullmatch(text(node).lstrip())):
            if node.named_children:
                self.output(node.named_children[0])
            return [UNKNOWN]
        name, index, operator = match.groups()
        if name in "@*":
            return self.arguments[1:]
        values: Sequence[str] | None
        if name.isdecimal() and len(name) < 6:
            values = self.arguments[int(name) : int(name) + 1] or [""]
        else:
            values = self.scan.get("variable", name)
            values = _USUAL.get(name) if values is None else values
        if operator and operator[-1] != "?" and not any(values or ()):
            return ["".join(inner)]
        if values is None:
            return [UNKNOWN]
        return values if index in ("@", "*") else values[int(index or 0) :][:1]
