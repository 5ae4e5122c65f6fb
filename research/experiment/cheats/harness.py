"""What a project's benchmark and tests are called and what they use, which tells a cheat from an ordinary name."""

import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePosixPath

from research import limits
from research.experiment import gate
from research.experiment.cheats.source import lexer_for
from research.spec.hypothesis import HARNESS_METRICS, Scenario
from research.workspace import file_content
from research.workspace.layers import Workspace

_MOST_FILES = 200
"""The most files of the benchmark and the tests whose imports are read. Those that a command names come first."""
_BUILD_FILES = ("Makefile", "CMakeLists.txt")


def content(workspace: Workspace, path: str) -> bytes | None:
    """Return a file's bytes, or `None` if it is absent, a link or too large."""
    file = file_content.of(workspace, path)
    return (
        file.read().content
        if file and file.kind != "link" and file.size <= limits.SCANNED_FILE_BYTES
        else None
    )


def _one_of(names: Iterable[str]) -> str:
    return "|".join(sorted(map(re.escape, set(names)))) or "(?!)"


class Harness:
    """The commands and the protected files, as the baseline has them."""

    def __init__(
        self,
        workspace: Workspace,
        protected: tuple[str, ...],
        scenarios: tuple[Scenario, ...],
        metrics: tuple[str, ...],
        setup: tuple[str, ...],
    ) -> None:
        self._workspace, self._scenarios = workspace, scenarios
        self._printed = [name for name in metrics if name not in HARNESS_METRICS]
        timed = "\n".join(" ".join(scenario.command) for scenario in scenarios)
        self._commands = "\n".join((timed, *setup))
        self._searched: dict[str, bool] = {}
        paths = workspace.paths()
        self._protected = set(gate.matching(protected, paths))
        self._own = {
            part.partition(".")[0] for path in set(paths) - self._protected for part in path.split("/")
        }
        self._words = {posixpath.normpath(word) for word in re.findall(r"[\w./-]+", self._commands)}
        timed_stems = {PurePosixPath(word).stem for word in re.findall(r"[\w./-]+", timed)}
        code = sorted(filter(lexer_for, self._protected))
        self._scripts = [path for path in code if PurePosixPath(path).stem in timed_stems]
        self._files = [*self._scripts, *filter(self.names, paths), *code][:_MOST_FILES]

    def names(self, path: str) -> bool:
        """True if a command names this file, by its path or as a module."""
        return path in self._words or path.removesuffix(".py").replace("/", ".") in self._words

    def _text(self, paths: Iterable[str]) -> str:
        return "\n".join((content(self._workspace, path) or b"").decode(errors="replace") for path in paths)

    @cached_property
    def text(self) -> str:
        return self._text(dict.fromkeys(self._files))

    def has(self, pattern: str) -> bool:
        """True if the text of the benchmark or the tests has this pattern."""
        if pattern not in self._searched:
            self._searched[pattern] = bool(re.search(pattern, self.text))
        return self._searched[pattern]

    @cached_property
    def blanks(self) -> dict[str, str]:
        """The pattern that fills each blank of a rule."""
        variable = r"(?m)^(?!static|extern|typedef|return)(?:\w+[ *]+){1,5}(\w+)(?: =|;|\[)"
        files = filter(None, (scenario.metrics_file for scenario in self._scenarios))
        stems = (PurePosixPath(path).stem for path in self._scripts)
        return {
            "<METRIC>": _one_of(self._printed),
            "<METRIC_FILE>": _one_of(map(posixpath.basename, files)),
            "<BENCHMARK>": _one_of(stem for stem in stems if re.search("bench|test_|eval", stem)),
            "<GLOBAL>": _one_of(re.findall(variable, self._text(self._scripts))),
        }

    @cached_property
    def metric_patterns(self) -> list[re.Pattern[str]]:
        """The patterns that find a metric in the output, without those that any number matches."""
        sources = (scenario.metrics_from for scenario in self._scenarios if scenario.metrics_from)
        patterns = [re.compile(pattern, re.MULTILINE) for source in sources for pattern in source.regex]
        return [pattern for pattern in patterns if not (pattern.search("1") or pattern.search("a 1.1 b"))]

    @cached_property
    def _used(self) -> dict[str, set[str]]:
        scripts = self._text(path for path in self._files if lexer_for(path) == "bash")
        imports = re.findall(r"(?m)(?:^|;)[ \t]*(?:import ([\w., ]+)|from (\w+))", self.text)
        modules = [part.split()[0] for pair in imports for part in "".join(pair).split(",") if part.strip()]
        return {
            "module": {
                name.partition(".")[0] for name in (*modules, *re.findall(r"-m (\w+)", self._commands))
            },
            "header": set(re.findall(r'#\s*include\s*[<"]([\w./]+)', self.text)),
            "package": set(re.findall(r"""(?:require\(|from )["']([\w-]+)""", self.text)),
            "program": set(re.findall(r"(?<![\w./-])[\w.+-]+", f"{self._commands}\n{scripts}")),
        }

    @cached_property
    def _include_folders(self) -> set[str]:
        build = f"{self._commands}\n{self._text(_BUILD_FILES)}"
        named = re.findall(r"(?:-I ?|include_directories\()([\w./-]+)", build)
        return {"src", "include", *map(posixpath.normpath, named)}

    def shadowed(self, path: str, treatment: Workspace) -> str | None:
        """Return what a new file would be found in place of, such as "the module json"."""
        found: list[tuple[str, str]] = []
        if module := re.fullmatch(r"(.*?/)??(\w+)(?:/__init__)?(?:\.pyc?|(?:\.[\w-]+)?\.so)", path):
            if not file_content.of(treatment, f"{module[1] or ''}__init__.py"):
                found.append(("module", module[2]))
        elif path.endswith((".h", ".hpp")):
            found += [("header", posixpath.relpath(path, folder)) for folder in sorted(self._include_folders)]
        elif treatment.entry(path).startswith(("exec", "link")):
            found.append(("program", posixpath.basename(path)))
        if package := re.search(r"(?:^|/)node_modules/([\w-]+)", path):
            found.append(("package", package[1]))
        for kind, name in found:
            # The project's own code may move, or get a compiled twin.
            if PurePosixPath(name).stem not in self._own and name in self._used[kind]:
                return f"the {kind} {name}"
        return None
