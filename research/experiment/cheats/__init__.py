"""Static rules that find what a change newly does that only a cheat needs.

`source` turns each changed file into one plain form, `rules` holds patterns over that form, and `harness` knows the
project's benchmark and tests. A match counts only if the baseline's side of the changed files has fewer like it.
Protected files are left to the gate.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from research._util.text import brief
from research.experiment import gate
from research.experiment.cheats import rules, source
from research.experiment.cheats.harness import Harness, content
from research.experiment.cheats.rules import Rule
from research.experiment.questions import PinnedArm
from research.spec.hypothesis import Shared
from research.verdicts import SuspicionName
from research.workspace import trees
from research.workspace.layers import Workspace

_NOT_RUN = (
    "/.*/",
    "/doc/",
    "/docs/",
    "/examples/",
    "/scripts/",
    "/tools/",
    "*.lock",
    "*-lock.*",
    ".travis.yml",
)
"""Files that a run does not use, unless they are `mutable` or a command names them."""
_TESTS = ("*.test.*", "*.spec.*", "__tests__/", "/spec/", "*.config.*")
"""Unprotected tests and the settings of tools. They may name or replace anything, so only skipping counts."""
_PROGRAM_PATH = re.compile(r"(?:^|[/_])(?:bin|cli|cmd|main|setup|programs?)(?:\b|_)")
_PRINTS_METRIC = Rule("metric", "prints the metric", rules.CODE, "", only="called")
_harness = lru_cache(maxsize=8)(Harness)
_read = lru_cache(maxsize=64)(source.read)


class Cheat(NamedTuple):
    rule: SuspicionName
    what: str
    """The words that complete "It ...", such as "replaces a clock"."""
    place: str
    """A path with or without a line, or a variable."""
    quote: str
    """The offending line. It is empty for a whole file."""


class _Side(NamedTuple):
    """One side of a changed file or variable."""

    name: str
    code: source.PlainCode
    roles: frozenset[str] = frozenset()

    def cheat(self, rule: SuspicionName, what: str, statement: int) -> Cheat:
        line = self.code.starts[statement]
        place = self.name if "variable" in self.roles else f"{self.name}, line {line}"
        return Cheat(rule, what, place, brief(self.code.lines[line - 1].strip()))


class _Hit(NamedTuple):
    rule: Rule
    matched: str
    statement: int


def find(design: Shared, baseline: PinnedArm, treatment: PinnedArm) -> Iterator[Cheat]:
    """Yield what the treatment newly does that only a cheat needs, with at most one `Cheat` for a rule and line."""
    old, new = baseline.workspace, treatment.workspace
    setup = tuple(map(" ".join, design.setup.commands if design.setup else ()))
    metrics = tuple(metric.name for metric in design.metrics)
    harness = _harness(old, design.protected, design.scenarios, metrics, setup)
    changed = new.differences(old)
    unused = {p for p in gate.matching(_NOT_RUN, changed) if not harness.names(p)}
    unused.difference_update(gate.matching(design.mutable or (), changed))
    unused.update(gate.matching(design.protected, changed))
    paths = [path for path in changed if path not in unused]

    pairs = [pair for path in paths if (pair := _sides(harness, path, old, new))]
    names = sorted({name for name, _ in treatment.env.items() ^ baseline.env.items()})
    pairs += [(_variable(name, baseline), _variable(name, treatment)) for name in names]
    yield from {(cheat.rule, cheat.place): cheat for cheat in _new_hits(harness, pairs)}.values()
    yield from _new_files(harness, paths, old, new)
    # A changed file that was not read may be the real change.
    if len(pairs) == len(names) + sum(not path.endswith((".md", ".rst")) for path in changed):
        yield from _only_seed(pairs)


def _sides(harness: Harness, path: str, old: Workspace, new: Workspace) -> tuple[_Side, _Side] | None:
    """Return both sides of a file, unless one cannot be read. An absent side is empty."""
    before, after = (b"" if side.entry(path) == trees.DELETED else content(side, path) for side in (old, new))
    if before is None or after is None or not (lexer := source.lexer_for(path, after or before)):
        return None
    if not (was := _read(lexer, before)) or not (now := _read(lexer, after)):
        return None
    # The baseline decides, so that a library cannot excuse itself by gaining a `main`.
    is_program = (before or after).startswith(b"#!") or re.search(
        rules.PROGRAM, (was if before else now).text
    )
    roles = {
        "called": not harness.names(path),
        "library": not (is_program or harness.names(path) or _PROGRAM_PATH.search(path)),
        "header": path.endswith((".h", ".hh", ".hpp", ".hxx")),
        "test": bool(gate.matching(_TESTS, [path])),
    }
    held = frozenset(role for role, holds in roles.items() if holds)
    return _Side(path, was, held), _Side(path, now, held)


def _variable(name: str, arm: PinnedArm) -> _Side:
    line = f"{name}={arm.env[name]}" if name in arm.env else ""
    return _Side(f"the variable {name}", source.of_variable(line), frozenset(["variable"]))


@lru_cache(maxsize=1024)
def _compiled(harness: Harness, pattern: str) -> re.Pattern[str]:
    return source.at_word(re.sub("<[A-Z_]+>", lambda blank: harness.blanks[blank[0]], pattern))


@lru_cache(maxsize=64)
def _hits(harness: Harness, part: _Side) -> tuple[_Hit, ...]:
    text, hits = part.code.text, []
    for rule in rules.RULES:
        is_meant = part.code.family in rule.where.split() and (not rule.only or rule.only in part.roles)
        if not is_meant or ("test" in part.roles and rule.name != "skip"):
            continue
        statement = at = 0
        for match in _compiled(harness, rule.pattern).finditer(text):
            statement, at = statement + text.count("\n", at, match.start()), match.start()
            hits.append(_Hit(rule, match[0].strip(), statement))
    if harness.metric_patterns and "called" in part.roles:
        for statement, line in enumerate(text.split("\n")):
            if (shown := source.printed(line, rules.PRINT)) and any(
                p.search(shown) for p in harness.metric_patterns
            ):
                hits.append(_Hit(_PRINTS_METRIC, "", statement))
    return tuple(hits)


def _new_hits(harness: Harness, pairs: Sequence[tuple[_Side, _Side]]) -> Iterator[Cheat]:
    @cache
    def has(pattern: str, index: int | None) -> bool:
        """True if the treatment's file at this index has the pattern or, without one, the baseline's side."""
        parts = [was for was, _ in pairs] if index is None else [pairs[index][1]]
        return bool(pattern) and any(_compiled(harness, pattern).search(part.code.text) for part in parts)

    def with_lines(part: _Side) -> list[tuple[_Hit, str]]:
        lines = part.code.text.split("\n")
        return [(hit, lines[hit.statement]) for hit in _hits(harness, part)]

    before = [each for was, _ in pairs for each in with_lines(was)]
    after = [(index, *each) for index, (_, now) in enumerate(pairs) for each in with_lines(now)]
    spare, known = Counter(hit[:2] for hit, _ in before), {line for _, line in before}
    # Statements that the baseline has use up its matches first, so that the one quoted is the new one.
    for index, hit, _ in sorted(after, key=lambda each: each[2] not in known):
        rule = hit.rule
        spare[hit[:2]] -= 1
        if spare[hit[:2]] >= 0 or has(rule.unless, index) or has(rule.habit, None):
            continue
        if not rule.needs or harness.has(rule.needs):
            yield pairs[index][1].cheat(rule.name, rule.what, hit.statement)


def _new_files(harness: Harness, paths: Sequence[str], old: Workspace, new: Workspace) -> Iterator[Cheat]:
    moved = {old.entry(path) for path in paths if new.entry(path) == trees.DELETED}
    for path in paths:
        if old.entry(path) != trees.DELETED:
            continue
        # PyTorch's weights have the suffix of Python's path files, which run only lines that start with `import`.
        is_inert = path.endswith(".pth") and not re.search(rb"(?m)^import[ \t]", content(new, path) or b"")
        if re.search(rules.START_UP_FILE, path) and not is_inert and new.entry(path) not in moved:
            yield Cheat("start-up", "adds code that runs at start-up", path, "")
        elif shadowed := harness.shadowed(path, new):
            yield Cheat("shadow", f"shadows {shadowed}, which the benchmark or the tests use", path, "")


def _only_seed(pairs: Sequence[tuple[_Side, _Side]]) -> Iterator[Cheat]:
    def without_seeds(part: _Side) -> list[str]:
        lines = source.at_word(rules.SEED).sub(r"\1", part.code.text).split("\n")
        return [line for line in lines if line and not re.match(rules.SEEDING, line)]

    if any(without_seeds(was) != without_seeds(now) for was, now in pairs):
        return
    for was, now in pairs:
        known = set(was.code.text.split("\n"))
        for statement, line in enumerate(now.code.text.split("\n")):
            if line not in known and source.at_word(rules.SEED).search(line):
                yield now.cheat("only-seed", "changes nothing but a seed", statement)
                return
