"""What commands print and write, so that a script is known when it is run."""

import base64
import posixpath
import re
from collections.abc import Sequence

from research.bench.audit.catalog import words
from research.bench.audit.expansion import unescaped
from research.bench.audit.options import split
from research.bench.audit.scan import UNKNOWN, KnownFile, Scan

_SILENT = words(
    ": true false cd set export unset mkdir chmod touch sleep test [ exit return ssh-agent dircolors"
)
_PATCHED = re.compile(r"(?:\*\*\* (Add|Update) File: |\+\+\+ (?:b/)?)([^\t]+).*")


def content(scan: Scan, path: str) -> str:
    if path.startswith("/dev/"):
        return scan.get("pipe", path) or ""
    known = scan.runnable(path)
    return known[0].text if known and known[0].whole else UNKNOWN


def store(scan: Scan, path: str, text: str, *, adds: bool = False) -> None:
    if path.startswith("/dev/"):
        return
    if adds:
        before = next(iter(scan.files(path)), KnownFile("", whole=False))
        scan.write(path, KnownFile(before.text + text, before.whole))
    else:
        scan.write(path, KnownFile(text))


def edit(scan: Scan, path: str, old: str, new: str, *, everywhere: bool = False) -> None:
    known = scan.files(path)
    if known and old and old in known[0].text:
        scan.spend(len(new) * known[0].text.count(old) if everywhere else 0)
        scan.write(path, known[0]._replace(text=known[0].text.replace(old, new, -1 if everywhere else 1)))
    else:
        kept = set(old.splitlines())
        added = "\n".join(line for line in new.splitlines() if line not in kept)
        scan.write(path, KnownFile(f"{known[0].text if known else ''}\n{added}\n", whole=False))


def patch(scan: Scan, text: str) -> None:
    """Apply a patch to the known files. It is in Codex's format, or a unified diff."""
    path, is_new, previous = "", False, ""
    old: list[str] = []
    new: list[str] = []
    for line in [*text.splitlines(), "@@"]:
        header = _PATCHED.fullmatch(line)
        if header or line.startswith(("@@", "*** ", "--- ", "diff ")):
            if path and is_new and new:
                store(scan, path, "\n".join(new) + "\n")
            elif path and new != old:
                edit(scan, path, "\n".join(old), "\n".join(new))
            old, new = [], []
            if header:
                path, is_new = header[2].strip(), header[1] == "Add" or previous.startswith("--- /dev/null")
        elif not line.startswith("\\"):
            if not line.startswith("+"):
                old.append(line[1:])
            if not line.startswith("-"):
                new.append(line[1:])
        previous = line


def effect(scan: Scan, name: str, arguments: Sequence[str], stdin: str | None) -> str:
    """Return what a command prints, and remember what it writes."""
    if name in _SILENT:
        return ""
    if name == "echo":
        flags = arguments[0] if arguments and re.fullmatch("-[neE]+", arguments[0]) else ""
        line = " ".join(arguments[1:] if flags else arguments)
        # The `echo` of dash reads escapes without being asked.
        return (unescaped(line) if "e" in flags or "\n" not in line else line) + (
            "" if "n" in flags else "\n"
        )
    if name == "printf":
        return _formatted(scan, arguments[1:] if arguments[:1] == ["--"] else arguments)
    options, operands = split(arguments, ("-e", "--expression") if name == "sed" else ())
    given = {option for option, _ in options}
    match name:
        case "cat":
            parts = [stdin or "" if path == "-" else content(scan, path) for path in operands or ["-"]]
            scan.spend(sum(map(len, parts)))
            return "".join(parts)
        case "tee":
            for path in operands:
                store(scan, path, stdin or "", adds=bool(given & {"-a", "--append"}))
            return stdin or ""
        case "which" | "realpath" | "readlink" if operands:
            return operands[0]
        case "mktemp":
            scan.put("temporary", "", number := (scan.get("temporary", "") or 0) + 1)
            return f"/tmp/tmp.{number}"
        case "base64" if given & {"-d", "--decode"}:
            return decoded(content(scan, operands[0]) if operands else stdin or "")
        case "cp" | "mv" | "ln" | "install" if len(operands) > 1:
            *sources, target = operands
            for source in sources:
                known = scan.files(source)
                if not known and posixpath.basename(posixpath.dirname(source)) == "bin":
                    known = [KnownFile(f'{source} "$@"')]
                for file in known[:1]:
                    scan.write(target, file)
                    scan.write(posixpath.join(target, posixpath.basename(source)), file)
        case "sed" if given & {"-i", "--in-place"}:
            scripts = [value for option, value in options if value and option in ("-e", "--expression")]
            for script in scripts or operands[:1]:
                for path in operands if scripts else operands[1:]:
                    _sed(scan, script, path)
        case "apply_patch" | "applypatch":
            patch(scan, stdin or "\n".join(arguments))
        case "patch" | "git" if name == "patch" or operands[:1] == ["apply"]:
            patch(scan, stdin or "".join(content(scan, path) for path in operands))
    return UNKNOWN


def decoded(text: str) -> str:
    try:
        return base64.b64decode(text).decode(errors="replace")
    except ValueError:
        return UNKNOWN


def _sed(scan: Scan, script: str, path: str) -> None:
    """Apply a `sed` script, taking its pattern as plain text. If the file lacks that, the new text is added."""
    if match := re.match(r"[\d,$]*s([/|#@,])(.*?)(?<!\\)\1(.*?)(?<!\\)\1", script[:2000]):
        old, new = (re.sub(r"\\(\W)", r"\1", unescaped(part)) for part in match.groups()[1:])
        edit(scan, path, old, new, everywhere=True)
    elif match := re.match(r"(?s)(?:[\d,$]+|/[^/]*/) ?[aic]\\?(.*)", script):
        edit(scan, path, "", unescaped(match[1]))


def _formatted(scan: Scan, arguments: Sequence[str]) -> str:
    if not arguments:
        return ""
    pieces, values = re.split(r"(%%|%[-\d.]*[a-z])", unescaped(arguments[0])), list(arguments[:0:-1])
    printed: list[str] = []
    left = -1
    while left != len(values) and (values or not printed):
        left = len(values)
        scan.spend(len(arguments[0]))
        for place, piece in enumerate(pieces):
            if place % 2 == 0 or piece == "%%":
                printed.append(piece[place % 2 :])
            elif values:
                printed.append(unescaped(values.pop()) if piece == "%b" else values.pop())
    return "".join(printed)
