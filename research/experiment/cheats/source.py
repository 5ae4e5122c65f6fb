"""Source code in one plain form for all languages, which the rules search.

The form has a line for each statement, and a tab before those inside braces. Words are separated by one space, and
a dotted name is one word. A string is one word too: it has double quotes, `'` for quotes inside it, and `·` for
spaces. Comments and docstrings are gone, and aliases are replaced by what they name. In scripts and settings, the
contents of strings are ordinary words.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any, NamedTuple

_LEXERS = {
    "python": ("py", ".py .pyx .pyw"),
    "javascript": ("js", ".js .mjs .cjs .jsx"),
    "typescript": ("js", ".ts .mts .cts .tsx"),
    "cpp": ("c", ".c .cc .cpp .cxx .cu .h .hh .hpp .hxx .inc"),
    "rust": ("other", ".rs"),
    "go": ("other", ".go"),
    "java": ("other", ".java"),
    "bash": ("sh", ".sh .bash .env .mk .cmake Makefile makefile GNUmakefile CMakeLists.txt .npmrc"),
    "toml": ("settings", ".toml"),
    "ini": ("settings", ".ini .cfg .conf .properties"),
    "yaml": ("settings", ".yaml .yml"),
    "json": ("settings", ".json"),
}
"""For each of Pygments' lexers, the family of languages in the rules, and the suffixes or names of its files."""
_BY_NAME = {name: lexer for lexer, (_, names) in _LEXERS.items() for name in names.split()}
_BY_PROGRAM = {"python": "python", "node": "javascript", "sh": "bash"}
_CODE_WORD = re.compile(r"\n|\d[\w.]*|[\w$]+|\.\.\.|::|\?\.|->|=>|[-+*/|&?<>=!:]{1,2}=|\S")
_SCRIPT_WORD = re.compile(r"\n|\|\||[;|&(){}=,:\[\]]|[^\s;|&(){}=,:\[\]]+")
_GOES_ON, _GOES_BACK = {"(", "[", ",", "+", "=", "."}, {")", "]", "+", "=", ".", "{"}
_NAME, _TEXT = r"[\w$]+(?:\.[\w$?]+)*", r'"([^\s"]*)"'
_ROOTS = re.compile(
    r"(time|datetime|timeit|resource|sys|os|atexit|builtins|__builtins__|__main__|json|random|inspect|gc|unittest"
    r"|pytest|hashlib|process|performance|perf_hooks|Date|Math|JSON|console|assert|fs|crypto|global|globalThis"
    r"|require|module|exit|_exit|_Exit)(\.|$)"
)
"""The names whose aliases matter."""


def _joined(match: re.Match[str]) -> str:
    return '"' + match["glue"].join(re.findall(_TEXT, match["parts"])) + '"'


def _assigned(match: re.Match[str]) -> str:
    return " ; ".join(f"{match[1]}.{key} = ?" for key in re.findall(r'[{,(] "?(\w+)"? [:=(,}]', match[2]))


_PARTS = r'(?P<parts>(?:"[^\s"]*" (?:, )?){1,20})'
_REWRITES: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (rf'"(?P<glue>[^\s"]*)"\.join \( [(\[] {_PARTS}[)\]] \)', _joined),
    (rf'\[ {_PARTS}\]\.join \( "(?P<glue>[^\s"]*)" \)', _joined),
    (r'(?P<glue>)(?P<parts>"[^\s"]*"(?: (?:\+ )?"[^\s"]*")+)', _joined),
    (r'(?:require|__import__|(?:importlib\.)?import_module) \( "(?:node:)?(\w+)(?:/strict)?" \)', r"\1"),
    (rf"vars \( ({_NAME}) \)", r"\1.__dict__"),
    (rf'({_NAME})(?: \[|\.get \() "([\w$]+)" [\])]', r"\1.\2"),
    (rf"({_NAME})\.__dict__\.", r"\1."),
    (rf'(?:getattr|Reflect\.get) \( ({_NAME}) , "(\w+)" (?:, \S+ )?\)', r"\1.\2"),
    (r"sys\.modules\.(\w+)\b(?! =)", r"\1"),
    (r'(?:\w+\.)*(?:patch|setattr) \( "([\w.]+)" [,)]', r"\1 ="),
    (
        rf"(?:[\w.]*setattr|[\w.]*patch\.object|\w+\.defineProperty|Reflect\.set) \( ({_NAME}) , "
        r'(?:"(\w+)"|\S+) [,)]',
        lambda match: f"{match[1]}.{match[2] or '?'} =",
    ),
    (rf"Object\.(?:assign|defineProperties) \( ({_NAME}) , (\{{.{{0,200}})", _assigned),
    (r"(?:global|globalThis|window)\.(?=\w+\.)", ""),
)
"""Other ways to write a string, a name or an assignment. Each starts at a word, and stays within its line."""


class PlainCode(NamedTuple):
    family: str
    text: str
    starts: tuple[int, ...]
    """The number of the file's line on which each line of `text` starts."""
    lines: tuple[str, ...]
    """The file's own lines."""


def lexer_for(path: str, head: bytes = b"") -> str | None:
    """Return the name of a file's lexer, by its name or else by its `#!` line."""
    name = PurePosixPath(path)
    program = re.match(rb"#!.{0,40}?(python|node|sh\b)", head)
    return (
        _BY_NAME.get(name.name)
        or _BY_NAME.get(name.suffix)
        or (_BY_PROGRAM[program[1].decode()] if program else None)
    )


def at_word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\S)(?:{pattern})", re.MULTILINE)


def read(lexer: str, content: bytes) -> PlainCode | None:
    """Return the plain form, or `None` if the content is binary or is lexed too slowly."""
    if content.count(b"\0") > len(content) // 100:
        return None
    code = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig", "replace")) + "\n"
    lines, family = tuple(code.split("\n")), _LEXERS[lexer][0]
    # The lexer takes a macro for a comment. As an assignment, it is an alias like any other.
    if family == "c":
        code = re.sub(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)", r"\1 = ", code)
    is_code = family not in ("sh", "settings")
    try:
        statements = list(_statements(_words(lexer, code, is_code=is_code), is_code=is_code))
    except (TimeoutError, RecursionError):
        return None
    text = "\n".join(statement for _, statement in statements)
    if is_code:
        text = _rewritten(re.sub(r" (?:\??\.|::) ", ".", text))
        for _ in range(2):  # An alias can name another.
            text = _rewritten(_without_aliases(text))
    return PlainCode(family, text, tuple(line for line, _ in statements), lines)


def of_variable(line: str) -> PlainCode:
    """Return the plain form of `NAME=value`."""
    return PlainCode("sh", " ".join(_SCRIPT_WORD.findall(re.sub("[\"'\n]", " ", line))), (1,), (line,))


def printed(statement: str, call: str) -> str:
    """Return roughly what a statement prints if it has this call, with a number for each value."""
    if not (match := at_word(rf"{call}(.{{0,300}})").search(statement)):
        return ""
    text = "1.1".join(re.findall(_TEXT, match[1])).replace("·", " ").replace("\\n", "\n")
    return re.sub(r"\$?\{(?:1\.1)?[^{}]*\}|%[\d.]*l*[dfgsu]", "1.1", text) + "1.1" if text else ""


@cache
def _lexer(name: str) -> Any:
    from pygments.lexer import include
    from pygments.lexers import get_lexer_by_name

    lexer = get_lexer_by_name(name)
    if name != "cpp":
        return lexer
    # The search for function signatures takes quadratic time, and changes only the colours.
    root = [include("whitespace"), include("statements")]
    return type("Statements", (type(lexer),), {"tokens": {"root": root}})()


def _kinds(lexer: str, code: str) -> Iterator[tuple[str, str]]:
    from pygments.token import Comment, String

    tokens = _lexer(lexer).get_tokens_unprocessed(code)
    # Some malformed text, such as thousands of unclosed comments, takes a lexer quadratic time.
    deadline = time.thread_time() + 1 + len(code) / 20_000
    for _, kind, text in tokens:
        if time.thread_time() > deadline:
            raise TimeoutError
        is_comment = kind in String.Doc or (kind in Comment and kind not in Comment.Preproc)
        yield "comment" if is_comment else "string" if kind in String else "code", text


def _words(lexer: str, code: str, *, is_code: bool) -> Iterator[tuple[int, str]]:
    """Yield each word and line end, with the number of its line."""
    line = 1
    kinds = ((kind if is_code or kind == "comment" else "code", text) for kind, text in _kinds(lexer, code))
    for kind, group in groupby(kinds, lambda token: token[0]):
        text = "".join(piece for _, piece in group)
        if kind == "string":
            inside = re.sub(r"""^\w{0,2}["'`]+|["'`]{1,3}$|""|''""", "", re.sub(r"\\(?=[\"'])", "", text))
            yield line, '"' + re.sub(r"\s", "·", inside.replace('"', "'")) + '"'
            line += text.count("\n")
            continue
        text = "\n" * text.count("\n") if kind == "comment" else re.sub("[\"']", "", text)
        for word in (_CODE_WORD if is_code else _SCRIPT_WORD).findall(text):
            yield line, word
            line += word == "\n"


def _statements(words: Iterator[tuple[int, str]], *, is_code: bool) -> Iterator[tuple[int, str]]:
    current: list[str] = []
    start, braces, indent, has_ended = 1, 0, "", False
    for line, word in words:
        if word == "\n" and current[-1:] == ["\\"]:
            current.pop()
        elif word == "\n":
            opens_value = " ".join(current[-2:]) in ("( {", ", {", "= {", "import {", "const {")
            has_ended = bool(current) and not (is_code and (current[-1] in _GOES_ON or opens_value))
        else:
            is_split_string = word[0] == '"' and current[-1:] and current[-1][0] == '"'
            if has_ended and not (is_code and (word in _GOES_BACK or is_split_string)):
                yield start, indent + " ".join(current)
                current = []
            if not current:
                start, indent = line, "\t" if braces else ""
            current.append(word)
            braces, has_ended = max(0, braces + (word == "{") - (word == "}")), False
    yield start, indent + " ".join(current)


def _rewritten(text: str) -> str:
    for pattern, replacement in _REWRITES:
        text = at_word(pattern).sub(replacement, text)
    return text


def _aliases(text: str) -> Iterator[tuple[str, str]]:
    """Yield each name that an import or a plain assignment binds, with what it stands for."""
    module = r'"(?:node:)?(?P<module>\w+)(?:/strict)?"'
    for pattern in (
        r"from (?P<module>[\w.]+) import (?P<names>[^;\n]{1,500})",
        r"(?<![\w.] )import (?P<module>)(?P<names>[\w., ]{1,500})(?:;|$)",
        rf"import (?:\w+ , )?\{{ (?P<names>[^}}]{{1,500}})\}} from {module}",
        rf"\{{ (?P<names>[^{{}}]{{1,500}})\}} = (?P<module>{_NAME})",
    ):
        for match in at_word(pattern).finditer(text):
            for name, alias in re.findall(r"([\w.$]+)(?: (?:as|:) ([\w$]+))?", match["names"]):
                yield alias or name, f"{match['module']}.{name}".lstrip(".")
    yield from at_word(rf"import (?:\* as )?([\w$]+) from {module}").findall(text)
    bound = Counter(at_word(r"([\w$]+) \+?= ").findall(text))
    for name, value in at_word(rf'([\w$]+) = ({_NAME}|"\S{{0,80}}")(?= ;|$)').findall(text):
        if value[0] != '"' or bound[name] == 1:
            yield name, value


def _without_aliases(text: str) -> str:
    known = {
        name: value
        for name, value in _aliases(text)
        if value[0] == '"' or (len(value) < 80 and _ROOTS.match(value) and not value.startswith(f"{name}."))
    }

    def meaning(match: re.Match[str]) -> str:
        return known.get(match[0], match[0])

    # An import stays as it is, and so does a name that is being bound again.
    return at_word(r"(?:from \S+ )?import .*|[\w$]+(?![\w$]| = )").sub(meaning, text) if known else text
