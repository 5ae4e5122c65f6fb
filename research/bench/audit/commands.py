"""The scan of one command: the program behind its wrappers, and the code that an interpreter is given."""

import posixpath
import re
import shlex
from collections.abc import Callable, Sequence

from research.bench.audit import catalog, files, lookups, python, shell
from research.bench.audit.catalog import DATASETS, UNRESOLVED, words
from research.bench.audit.options import split, subcommands
from research.bench.audit.scan import STEP, UNKNOWN, Scan

_WRAPPERS = {
    **dict.fromkeys(words("nohup setsid busybox toybox builtin command coproc unbuffer chronic"), ""),
    **dict.fromkeys(words("npx bunx torsocks fakeroot valgrind eatmydata chroot taskset chrt gosu"), ""),
    **dict.fromkeys(("sudo", "doas"), "-u -g -C -D -h -p -R -T -U --user --group --chdir"),
    **dict.fromkeys(("proxychains", "proxychains4"), "-f"),
    **dict.fromkeys(("strace", "ltrace"), "-e -o -p -s -u -E"),
    "env": "-u -C -S --unset --chdir --split-string",
    "exec": "-a",
    "nice": "-n --adjustment",
    "ionice": "-c -n",
    "stdbuf": "-i -o -e",
    "time": "-f -o --format --output",
    "timeout": "-s -k --signal --kill-after",
    "unshare": "-S -G",
    "xvfb-run": "-n -s",
    "flock": "-w -E",
    "watch": "-n --interval",
    "screen": "-S",
    "xargs": "-a -d -E -I -L -n -P -s --max-args --max-procs --arg-file --delimiter",
    "parallel": "-j -n --jobs",
}
"""The programs that run another command, each with its options that take a value."""
_SKIP_ONE = words("timeout chroot taskset chrt flock gosu")
_RUNNERS = words("uv uvx pipx poetry pdm pipenv pixi hatch rye conda mamba micromamba")
_RUN_OPTIONS = words(
    "-n -p -w -e --name --prefix --python --with --from --spec --project --directory --extra --group"
)
_SHELLS = words("sh bash dash zsh ksh ash mksh fish")
_OTHERS = words("node nodejs deno bun tsx ts-node perl ruby php Rscript R julia lua awk gawk pwsh")
_SETTERS = re.compile(r"(conda|mamba|micromamba) shell|(pyenv|rbenv) (virtualenv-)?init|opam (config )?env")
"""The commands whose output for `eval` only sets up the shell."""
_REACHING = re.compile(
    r"https?://[^\s'\"`)]+|\b(?:curl|wget|LWP::|HTTP::Tiny|Net::HTTP|open-uri|download\.file|npm install)\b"
)


def run(scan: Scan, command: Sequence[str], stdin: str | None = None) -> str:
    """Scan a command, and return what it would print."""
    while command:
        scan.spend(STEP + len(command))
        path, *arguments = command
        name = catalog.program(path)
        if UNKNOWN in name or re.search(r"[*?]|\[.+\]|\{.*,", name[:255]):
            scan.unresolved(f"the program is not known: {shown(command)}")
            command = arguments if arguments and UNKNOWN not in arguments[0] else ()  # As in `$SUDO curl`.
            continue
        for rule in lookups.broken(scan, name, arguments):
            if rule == UNRESOLVED:
                scan.unresolved(f"an argument is not known: {shown(command)}")
            else:
                scan.flag(rule, shown(command))
        if _SETTERS.match(" ".join([name, *arguments[:2]])):
            return ""
        if name in _WRAPPERS:
            if name == "command" and arguments[:1] in (["-v"], ["-V"]):
                return arguments[-1]
            command = _unwrapped(scan, name, arguments, stdin)
        elif name in _RUNNERS:
            command = _run_by(scan, name, arguments, shown(command))
        else:
            return _interpreted(scan, path, name, arguments, stdin)
    return UNKNOWN


def shown(command: Sequence[str]) -> str:
    return " ".join(shlex.quote(word) if " " in word else word for word in command[:60])


def foreign(scan: Scan, code: str) -> None:
    """Search code in a language that is not parsed for signs of a lookup."""
    scan.spend(len(code))
    for match in _REACHING.finditer(code):
        if "://" not in match[0] or scan.policy.is_outside(match[0]):
            scan.unresolved(f"code that is neither shell nor Python names {match[0]}")
            return


def script(scan: Scan, path: str, language: str | None, arguments: Sequence[str], stdin: str | None) -> None:
    """Scan a script, if the agent wrote it. Without a `language`, its first line decides."""
    if path.startswith("/dev/"):
        code = stdin if path == "/dev/stdin" else files.content(scan, path)
        _reader(language or "sh")(scan, code or "", [path, *arguments])
        return
    if posixpath.basename(path) == UNKNOWN:
        scan.unresolved("the name of a script is not known")
    for file in scan.runnable(path):
        if file not in scan.active:
            first = file.text.removeprefix("\ufeff").partition("\n")[0]
            named = first if first.startswith("#!") else "python" if path.endswith(".py") else "sh"
            with scan.inside(file, path, fragment=not file.whole):
                _reader(language or named)(scan, file.text, [path, *arguments])


def _reader(language: str) -> Callable[[Scan, str, Sequence[str]], object]:
    if "python" in language or "uv run" in language:
        return python.run
    return shell.run if re.search(r"sh\b", language) else lambda scan, code, _: foreign(scan, code)


def _unwrapped(scan: Scan, name: str, arguments: Sequence[str], stdin: str | None) -> Sequence[str]:
    found, rest = split(arguments, _WRAPPERS[name].split(), stop=True)
    options, rest = dict(found), rest[1:] if name in _SKIP_ONE else rest
    if name in ("env", "sudo"):
        while rest and (match := re.fullmatch(r"(?s)(\w+)=(.*)|-", rest[0])):
            scan.put("variable", match[1] or "", (match[2],))
            scan.spend(len(rest := rest[1:]))
    if name == "env" and (line := options.get("-S") or options.get("--split-string")):
        return ["sh", "-c", f"{line} {shlex.join(rest)}"]
    if name == "watch" or (name == "flock" and rest[:1] == ["-c"]):
        return ["sh", "-c", " ".join(rest[1:] if name == "flock" else rest)]
    if name == "parallel":
        place = rest.index(":::") if ":::" in rest else len(rest)
        line, given = " ".join(rest[:place]), rest[place + 1 :] or (stdin or UNKNOWN).splitlines()
        lines = [line.replace("{}", item) if "{}" in line else f"{line} {item}" for item in given[:256]]
        if len(given) > 256:
            lines.append(f"{line} {UNKNOWN}")
        return ["sh", "-c", "\n".join(lines)]
    if name == "xargs" and rest:
        given_text = UNKNOWN if stdin is None or "-a" in options else stdin
        if not (mark := options.get("-I") or ("{}" if "-i" in options else "")):
            return [*rest, *given_text.split()]
        for line in dict.fromkeys(given_text.splitlines()):
            with scan.inside("xargs"):
                run(scan, [word.replace(mark, line) for word in rest])
        return ()
    return rest


def _run_by(scan: Scan, name: str, arguments: Sequence[str], evidence: str) -> Sequence[str]:
    """Return the command that `uv run` or a similar runner starts."""
    if name == "uv" and arguments[:1] == ["tool"]:
        arguments = arguments[1:]
    if name != "uvx":
        arguments = next((rest for verb, rest in subcommands(name, arguments) if verb == "run"), ())
    options, rest = split(arguments, _RUN_OPTIONS, stop=True)
    added = [value for option, value in options if option in ("--with", "-w", "--from", "--spec")]
    if any(lookups.is_data_package(part) for value in [*added, *rest[:1]] for part in value.split(",")):
        scan.flag(DATASETS, evidence)
    if "-m" in dict(options):
        return ["python", "-m", *rest]
    return ["python", *rest] if rest and (rest[0].endswith(".py") or rest[0] == "-") else rest


def _interpreted(scan: Scan, path: str, name: str, arguments: list[str], stdin: str | None) -> str:
    if name in _SHELLS:
        dashed = [re.sub(r"^\+(?=\w+$)", "-", word) for word in arguments]
        options, rest = split(dashed, ("-o", "-O", "--rcfile"), stop=True)
        if "-n" in dict(options):
            return ""
        if "-c" in dict(options):
            return shell.run(scan, rest[0], rest[1:] or [name], stdin) if rest else ""
        reads = not rest or rest[0] == "-" or "-s" in dict(options)
        script(scan, "/dev/stdin" if reads else rest[0], "sh", rest if reads else rest[1:], stdin)
    elif name == "python":
        _python(scan, arguments, stdin)
    elif name in ("source", ".") and arguments:
        script(scan, arguments[0], "sh", arguments[1:], stdin)
    elif name in _OTHERS:
        foreign(scan, " ".join([*arguments, "" if "awk" in name else stdin or ""]))
        for operand in [] if "awk" in name else split(arguments)[1][:2]:
            for file in scan.files(operand):
                foreign(scan, file.text)
    elif not _delegated(scan, name, arguments, stdin):
        if "/" in path or any("bin/" in place for place in scan.get("named", name) or ()):
            script(scan, path, None, arguments, stdin)
        return files.effect(scan, name, arguments, stdin)
    return UNKNOWN


def _delegated(scan: Scan, name: str, arguments: list[str], stdin: str | None) -> bool:
    """Scan a program that takes a command or binds a name in its arguments. Return False for any other."""
    match name, arguments:
        case "find", _:
            joined = "\0".join(["", *arguments, ""])
            for part in re.findall(r"(?s)\0-(?:exec|ok)(?:dir)?\0(.*?)(?=\0[;+]\0|\0$)", joined):
                with scan.inside("find"):
                    run(scan, part.replace("{}", UNKNOWN).split("\0"))
        case "su" | "runuser" | "script" | "sg", _:
            options, rest = split(arguments, ("-c", "--command", "-u", "-s"))
            line = dict(options).get("-c") or dict(options).get("--command")
            shell.run(scan, line or shlex.join(rest if "-u" in dict(options) else []))
        case "tmux", ["send-keys" | "send" | "new" | "new-session" | "new-window" | "split-window", *rest]:
            keys = split(rest, ("-t", "-s", "-n", "-c", "-x", "-y"), stop=True)[1]
            shell.run(scan, " ".join("\n" if key in ("Enter", "C-m") else key for key in keys))
        case "trap", [line, _, *_]:
            shell.run(scan, line)
        case "alias", _:
            for alias, _, line in (word.partition("=") for word in arguments if "=" in word):
                scan.put("function", alias, f'{line} "$@"')
        case "read", _:
            names = split(arguments, ("-d", "-n", "-p", "-t", "-u"))[1]
            is_plain = stdin is not None and len(names) == 1 and "\n" not in stdin.strip()
            for variable in names:
                scan.put("variable", variable, (stdin.strip() if stdin and is_plain else UNKNOWN,))
        case "pytest", _:
            named = [word.partition("::")[0] for word in arguments if ".py" in word]
            for path in named or sorted(scan.get("tests", "") or ()):
                script(scan, path, "python", (), None)
        case "make", _:
            for file in scan.files(dict(split(arguments, ("-f",))[0]).get("-f", "Makefile")):
                foreign(scan, "\n".join(re.findall(r"(?m)^\t.*", file.text)))
        case _:
            return False
    return True


def _python(scan: Scan, arguments: Sequence[str], stdin: str | None) -> None:
    place = 0
    while place < len(arguments) and re.match("-.", word := arguments[place]):
        if match := re.fullmatch(r"(?s)-[bBdEiIOPqsSuv]*([cm])(.*)", word):
            following = arguments[place + 1 :]
            value, *rest = [match[2], *following] if match[2] else following or [""]
            if match[1] == "c":
                python.run(scan, value, ["-c", *rest])
            elif value.partition(".")[0] in catalog.DATA_MODULES and not scan.files(f"{value}.py"):
                scan.flag(DATASETS, shown(["python", *arguments]))
            else:
                script(scan, value.replace(".", "/") + ".py", "python", rest, stdin)
                with scan.inside("module"):
                    run(scan, [{"unittest": "pytest", "yt_dlp": "yt-dlp"}.get(value, value), *rest], stdin)
            return
        place += 2 if word in ("-W", "-X") else 1
    path, *rest = arguments[place:] or ["-"]
    script(scan, "/dev/stdin" if path == "-" else path, "python", rest, stdin)
