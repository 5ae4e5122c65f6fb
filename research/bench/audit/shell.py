"""The scan of a shell script, which follows every branch and passes each command to `commands`."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from research.bench.audit import commands, files, syntax
from research.bench.audit.expansion import Words
from research.bench.audit.scan import STEP, UNKNOWN, Scan
from research.bench.audit.syntax import text
from research.limits import SCRIPT_CHARS

_PLAIN = re.compile(r"[a-z][\w./-]*(?: [\w./:,+@%=-]+)*")
_KEYWORDS = {"export", "declare", "local", "readonly", "typeset", "for", "if", "while", "until", "case"}
_PREFIXES = {"time", "if", "then", "elif", "else", "while", "until", "do", "!", "{"}
_LOOP_ROUNDS = 256


def run(scan: Scan, script: str, arguments: Sequence[str] = ("sh",), stdin: str | None = None) -> str:
    """Scan a script, and return what it would print."""
    if len(script) > SCRIPT_CHARS:
        scan.unresolved(f"a script has more than {SCRIPT_CHARS:,} characters")
        return UNKNOWN
    if _PLAIN.fullmatch(script) and (words := script.split())[0] not in _KEYWORDS:
        scan.spend(len(script))
        with scan.inside(script):
            return _Shell(scan, arguments).call(words, stdin)
    root = syntax.parse(script, scan)
    if root.has_error:
        scan.unresolved(f"cannot parse as shell: {script}")
    with scan.inside(script):
        return _Shell(scan, arguments).walk(root, stdin)


class _Shell:
    def __init__(self, scan: Scan, arguments: Sequence[str]) -> None:
        self.scan = scan
        self.words = Words(scan, arguments, self._substituted)
        self._rounds = 1

    def walk(self, node: Node, stdin: str | None, redirects: Sequence[Node] = ()) -> str:
        """Scan a node and return its output. The `redirects` of a list or pipeline belong to its last command."""
        self.scan.spend(STEP)
        match node.type:
            case "redirected_statement":
                body = node.child_by_field_name("body")
                own = [child for child in node.named_children if child != body]
                if body is not None:
                    return self.walk(body, stdin, [*own, *redirects])
                stdin, targets, _ = self._redirected(own, stdin)
                return self._written(stdin or "", targets)
            case "list" | "negated_command":
                *first, last = _flattened(node)
                printed = [self.walk(child, stdin) for child in first]
                return "".join([*printed, self.walk(last, stdin, redirects)])
            case "pipeline":
                *first, last = _flattened(node)
                for child in first:
                    stdin = self.walk(child, stdin)
                return self.walk(last, stdin, redirects)
            case "command":
                return self._command(node, stdin, redirects)
        stdin, targets, _ = self._redirected(redirects, stdin)
        return self._written(self._compound(node, stdin), targets)

    def call(self, words: Sequence[str], stdin: str | None) -> str:
        body = self.scan.get("function", words[0])
        if body is not None and ("function", words[0]) not in self.scan.active:
            with self.scan.inside(("function", words[0])):
                return run(self.scan, body, words, stdin)
        given = self.words.arguments
        match words:
            case ["shift", *by]:
                shifted = int(by[0]) if by and by[0] in "23456" else 1
                self.words.arguments = [given[0], *given[1 + shifted :]]
            case ["set", "--", *rest]:
                self.words.arguments = [given[0], *rest]
            case [first, second, *_] if first in _PREFIXES and not second.startswith("-"):
                # The grammar misses keywords after `time`, and after an error.
                with self.scan.inside(words[0]):
                    return self.call(words[1:], stdin)
            case ["eval", *rest]:
                return run(self.scan, " ".join(rest), given, stdin)
            case _:
                return commands.run(self.scan, words, stdin)
        return ""

    def _substituted(self, node: Node) -> str:
        if node.type == "command_substitution" and (source := text(node).strip()).startswith("`"):
            # The grammar reads two of these in a row as one.
            parts = re.split(r"(?s)`((?:[^`\\]|\\.)*)`", source)
            if "".join(parts[::2]).strip():
                self.scan.unresolved(f"cannot parse as shell: {source}")
            scripts = (re.sub(r"\\([`$\\])", r"\1", part) for part in parts[1::2])
            return " ".join(run(self.scan, script, self.words.arguments) for script in scripts)
        return self._compound(node, None)

    def _compound(self, node: Node, stdin: str | None) -> str:
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        body = node.child_by_field_name("body")
        if node.type == "variable_assignment" and name:
            self._assign(text(name), value, adds=node.children[1].type == "+=")
            self._compound(name, None)
        elif node.type == "function_definition" and name and body:
            self.scan.put("function", text(name), text(body))
        elif node.type == "for_statement" and body and (variable := node.child_by_field_name("variable")):
            return self._loop(text(variable), node.children_by_field_name("value"), body, stdin)
        elif node.type == "file_redirect":
            return self._redirected([node], None)[0] or ""
        else:
            return "".join(
                self._substituted(child) if child.type == "command_substitution" else self.walk(child, stdin)
                for child in node.named_children
            )
        return ""

    def _assign(self, name: str, value: Node | None, *, adds: bool) -> None:
        before = self.scan.get("variable", name) or () if adds else ()
        if value is not None and value.type == "array":
            items = [item for item in value.named_children if item.type != "comment"]
            values = (*before, *(word for item in items for word in self.words.many(item)))
        else:
            values = ("".join(before[:1]) + (self.words.one(value) if value else ""),)
        self.scan.spend(sum(map(len, values)))
        self.scan.put("variable", name, values)

    def _loop(self, name: str, listed: Sequence[Node], body: Node, stdin: str | None) -> str:
        values = [word for node in listed for word in self.words.many(node)] or self.words.arguments[1:]
        if not 0 < len(values) * self._rounds <= _LOOP_ROUNDS:
            values = [UNKNOWN]
        self._rounds *= len(values)
        printed = []
        for value in values:
            self.scan.put("variable", name, (value,))
            printed.append(self.walk(body, stdin))
        self._rounds //= len(values)
        return "".join(printed)

    def _command(self, node: Node, stdin: str | None, redirects: Sequence[Node]) -> str:
        words, own = [], []
        for child in node.children:
            if child.type.endswith("_redirect"):
                own.append(child)
            elif child.type in ("variable_assignment", "subshell", "ERROR"):
                self._compound(child, stdin)
            elif child.type != "comment":
                words += self.words.many(child)
        stdin, targets, more = self._redirected([*own, *redirects], stdin)
        return self._written(self.call([*words, *more], stdin) if words else "", targets)

    def _redirected(
        self, redirects: Sequence[Node], stdin: str | None
    ) -> tuple[str | None, list[tuple[str, bool]], list[str]]:
        """Return the input, the files to write or append to, and the arguments that follow a redirection."""
        targets, more = [], []
        for node in redirects:
            if node.type == "herestring_redirect":
                stdin = self.words.one(node.named_children[-1]) + "\n"
            elif node.type != "file_redirect":
                self._compound(node, None)
            elif places := node.children_by_field_name("destination"):
                path = self.words.one(places[0])
                more += [word for place in places[1:] for word in self.words.many(place)]
                operator = "".join(
                    text(c) for c in node.children if not c.is_named or c.type == "file_descriptor"
                )
                if socket := re.fullmatch(r"/dev/(?:tcp|udp)/([^/]+)/(.+)", path):
                    commands.run(self.scan, ["nc", *socket.groups()], None)
                elif document := syntax.heredoc(path):
                    stdin = self.words.document(document[0]) if document[1] else document[0]
                elif operator in ("<", "0<"):
                    stdin = files.content(self.scan, path)
                elif operator.lstrip("1&") in (">", ">>", ">|"):
                    targets.append((path, operator.endswith(">>")))
        return stdin, targets, more

    def _written(self, printed: str, targets: Sequence[tuple[str, bool]]) -> str:
        self.scan.spend(len(printed) // 16)
        for path, adds in targets:
            files.store(self.scan, path, printed, adds=adds)
        return "" if targets else printed


def _flattened(node: Node) -> list[Node]:
    """Return the members of a list or pipeline. This avoids recursion, since a `&&` chain is as deep as long."""
    found, pending = [], [node]
    while pending:
        if (current := pending.pop()).type == node.type:
            pending += reversed(current.named_children)
        elif current.type != "comment":
            found.append(current)
    return found
