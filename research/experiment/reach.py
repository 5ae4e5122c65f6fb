"""Whether the set-up and the runs reached a change, from the files that they read."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Self, TypeAlias

from research import limits
from research._util.text import some
from research.experiment import gate
from research.experiment.doubts import Doubt
from research.experiment.questions import Question
from research.store.models import Estimate
from research.verdicts import VerdictName
from research.workspace import dates, trees

_SUFFIXES = {
    "Python": "py",
    "C or C++": "c h cc cpp cxx hh hpp hxx pyx pxd cu f f90",
    "Rust": "rs",
    "Go": "go",
    "JVM": "java kt scala clj",
    "JavaScript": "js mjs cjs jsx ts tsx",
    "Ruby": "rb",
    "PHP": "php",
    "Perl": "pl pm",
    "Lua": "lua",
    "R": "r",
    "Julia": "jl",
    "C#": "cs",
    "Swift": "swift",
    "Zig": "zig",
    "Haskell": "hs",
    "OCaml": "ml",
    "Elixir or Erlang": "ex erl",
}
_LANGUAGES = {f".{suffix}": name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_WRITTEN = re.compile(
    r"(?i)(\.(toml|ya?ml|ini|cfg|conf|sh|sql|html|css|md|rst|in|mk|cmake|gradle|proto)|file|lists\.txt)$"
)
_NOT_THE_PROGRAM = (".*/", "doc/", "docs/", "examples/", "scripts/", "/setup.py", "/noxfile.py", "*.config.*")
_IN_SRC = " in src"
_WITNESSES = 32
"""The most unchanged files to watch of each kind."""
_MOST_WITNESSES = len(_SUFFIXES) * _WITNESSES
_MOST_CHANGED = limits.WATCHED_FILES - _MOST_WITNESSES
_BEYOND_CHANCE = 0.001
ArmRuns: TypeAlias = Iterable[Mapping[str, Any]]
"""One arm's stored runs."""


def is_source(path: str) -> bool:
    """True if the name is that of a file that people write, and not of one that a run may have left."""
    return bool(_language(path) or _WRITTEN.search(path))


def _language(path: str) -> str | None:
    return _LANGUAGES.get(PurePosixPath(path).suffix.lower())


def _program(question: Question, paths: Iterable[str]) -> dict[str, list[str]]:
    """Return the code under test among these paths, by kind. Tests and a command's scripts are not that.

    Code in `src` is a kind of its own, since what lies beside that folder is often built from it.
    """
    hypothesis = question.hypothesis
    commands = [s.command for s in hypothesis.scenarios]
    named = {PurePosixPath(word).name for command in commands for part in command for word in part.split()}
    code = [path for path in paths if _language(path) and PurePosixPath(path).name not in named]
    protected = set(gate.matching((*hypothesis.protected, *_NOT_THE_PROGRAM), code))
    found: dict[str, list[str]] = {}
    for path in code:
        if path not in protected and path.isprintable():
            kind = f"{_language(path)} code{_IN_SRC if '/src/' in f'/{path}' else ''}"
            found.setdefault(kind, []).append(path)
    return found


def witnesses(question: Question) -> list[str]:
    """Return unchanged code in the change's languages. If a run reads it, it uses the workspace's own code.

    They are the files nearest to the top, and first those that every import of a package reads.
    """
    changed, files = question.changed_paths, question.treatment.workspace
    unchanged = set(files.paths()).difference(changed)
    others = _program(question, (p for p in unchanged if not dates.is_output(files.tree_with(p), p)))

    def rank(path: str) -> tuple[bool, int, str]:
        return PurePosixPath(path).stem not in ("__init__", "lib", "main", "index"), path.count("/"), path

    kinds = {name for kind in _program(question, changed) for name in (kind, _narrower(kind))}
    chosen = (path for kind in sorted(kinds) for path in sorted(others.get(kind, ()), key=rank)[:_WITNESSES])
    return list(chosen)[:_MOST_WITNESSES]


def _narrower(kind: str) -> str:
    return kind.removesuffix(_IN_SRC) + _IN_SRC


@dataclass(frozen=True)
class Reach:
    """The parts of a change that no run read. It is empty if reads could not be traced."""

    unread: tuple[str, ...] = ()
    """The changed files that nothing read, if that is all of the change."""
    unread_code: tuple[str, ...] = ()
    """The changed code under test that nothing read."""
    bypassed: tuple[str, ...] = ()
    """The kinds of code in the change of which nothing read a file, changed or not."""
    may_still_matter: bool = False
    """True if the change can act unread: a file is new, deleted or made executable, or a set-up may copy it."""

    @classmethod
    def of(cls, question: Question, treatment: ArmRuns, baseline: ArmRuns) -> Self:
        ours, theirs = (
            [row["read"] for row in arm if row["read"] is not None] for arm in (treatment, baseline)
        )
        changed = question.changed_paths if ours else []
        deletes = any(question.treatment.workspace.entry(path) == trees.DELETED for path in changed)
        if not changed or (deletes and not theirs) or len(changed) > _MOST_CHANGED:
            return cls()
        read = {path for paths in (*ours, *theirs) for path in paths}
        code, reached = _program(question, changed), _program(question, read)
        # A change can include a rebuilt copy, such as a bundle, and then it is enough that this is read.
        used = {_narrower(kind) for kind in _program(question, read.intersection(changed))}
        used.update(reached)
        is_unread = not question.changed_variables and read.isdisjoint(changed)
        return cls(
            unread=tuple(changed) if is_unread else (),
            unread_code=tuple(path for paths in code.values() for path in paths if path not in read),
            bypassed=tuple(kind for kind in code if used.isdisjoint((kind, _narrower(kind)))),
            may_still_matter=bool(question.hypothesis.setup) or _changes_listing(question, changed),
        )

    def doubt(self, outcome: VerdictName, overall: Estimate, *, strict: bool) -> Doubt | None:
        """Return the verdict that replaces `outcome`, if the runs say nothing about the change.

        With `strict`, runs have watched witnesses, and it is not enough that they reached a part of it.
        """
        if strict and self.bypassed and outcome != "loser":
            return Doubt(
                verdict="insufficient-data",
                reason=f"Nothing read {some(self.unread_code)}, or the main {self.bypassed[0]}. "
                "The command may run a copy that was built or installed elsewhere.",
                action="Build the project with --setup. If the command is not meant to run it, pass --allow-unread.",
            )
        return unread_doubt(self.unread, outcome, overall, may_still_matter=self.may_still_matter)

    def warnings(self) -> tuple[str, ...]:
        """Return the warnings for a verdict that `doubt` lets stand."""
        if self.unread:
            return (f"No set-up or run was seen to read {some(self.unread)}. Check how it can matter.",)
        if self.unread_code:
            return (f"No set-up or run read {some(self.unread_code)}, so that part was not measured.",)
        return ()


def unread_doubt(
    unread: Collection[str], outcome: VerdictName, overall: Estimate, *, may_still_matter: bool
) -> Doubt | None:
    """Return the verdict on a change of which no file was read, unless its measured effect can still be real."""
    # A size can be measured without reading, and then the difference is the same in every round.
    is_constant = len(set(overall.bootstrap_ci or ())) == 1
    # A command can also use a copy and then delete it, which leaves no trace.
    is_clear = is_constant or (overall.p_value is not None and overall.p_value < _BEYOND_CHANCE)
    if not unread or (outcome in ("winner", "loser") and (may_still_matter or is_clear)):
        return None
    return Doubt(
        verdict="unread",
        reason=f"No set-up or run read {some(unread)}, so the change was not measured.",
        action="Add a `setup` that builds the changed files, or a scenario that runs them.",
    )


def _changes_listing(question: Question, paths: Collection[str]) -> bool:
    old, new = question.baseline.workspace, question.treatment.workspace
    return any(old.entry(path).partition(":")[0] != new.entry(path).partition(":")[0] for path in paths)
