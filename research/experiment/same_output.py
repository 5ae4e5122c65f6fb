"""Whether a treatment prints what the baseline does, in the parts that the baseline's own runs repeat.

A fact counts if all baseline runs agree on it, or if runs with one seed do. The second takes a repeat of a baseline
run, which is asked for only where the arms differ and nothing else says whether that is noise.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, TypeAlias

from research._util.text import brief, count
from research.experiment import checks, output_facts
from research.experiment.evidence import REPEAT
from research.experiment.output_facts import Fact, OutputFacts, OutputLine
from research.experiment.samples import higher_is_better
from research.spec.hypothesis import Scenario, Shared
from research.stats.metric_kinds import is_quality

Runs: TypeAlias = Sequence[Mapping[str, Any]]
"""Stored runs of one arm."""
_FEWEST_AGREEING = 3
_MOST_REPEATS = 4
"""A value that is one of two by chance agrees in this many repeats once in sixteen times."""
_RUNS_PER_FLUKE = 30
_QUOTED = 100
_BUILD_MESSAGES = (
    r"^\s*(?:\d+\s*)?\|.*|^\s*(?:-->|= (?:note|help):|Compiling |Running (?:unit)?tests\b).*",
    r"^(?:\S+: )?(?:warning|note)\b[^:]*:.*|^\S+: In (?:member )?function .*|,? \d+ warnings?\b(?: generated\.)?",
    r"^[^|]*(?:\|\s*[\d.]+\s*){4}\|.*",
)
"""What compilers and coverage tools print about the code in a check, which any edit changes."""
_FRACTIONS = r"\d*\.\d+(?:e[-+]?\d+)?"


class OutputDifference(NamedTuple):
    text: str
    """A whole sentence that quotes it."""
    patterns: tuple[str, ...]
    """The entries of `sameOutput.ignore` that accept it."""


class MissingRun(NamedTuple):
    """A run that must be made before the arms can be compared."""

    stage: str
    seed: int
    is_baseline: bool = True


class OutputFindings(NamedTuple):
    difference: OutputDifference | None
    repeats: Sequence[MissingRun]


def extent(design: Shared, scenario: Scenario) -> Literal["all", "shape", "nothing"]:
    """Return how much of a scenario's output is compared. A benchmark tool's tables follow from its timings."""
    if design.same_output.compare:
        return design.same_output.compare
    is_tool = scenario.metrics_from and scenario.metrics_from.lists_benchmarks
    return "shape" if is_tool or rates_the_output(design, scenario) else "all"


def rates_the_output(design: Shared, scenario: Scenario) -> bool:
    """True if the deciding metric is a quality, so that the output is meant to change."""
    metric, source = design.metrics[0], scenario.metrics_from
    if source and source.lists_benchmarks:
        return False
    return is_quality(metric.name, higher_is_better=higher_is_better(scenario, metric))


def compare(design: Shared, treatment: Runs, baseline: Runs) -> OutputFindings:
    """Compare the runs that kept their output, scenario by scenario, and then the check's."""
    differences, repeats = [], []
    for scenario in (*design.scenarios, None) if design.same_output.compare != "nothing" else ():
        name = scenario.id if scenario else checks.SCENARIO
        ours, theirs = (_read(design, scenario, arm, name) for arm in (treatment, baseline))
        # Tests that run side by side end in the order of their speed.
        found = _BothOutputs(ours, theirs, is_ordered=bool(scenario))
        if (seed := found.seed_to_repeat()) is not None:
            repeats.append(MissingRun(REPEAT if scenario else checks.STAGE, seed))
        if difference := next(found.differences(), None):
            place = f"In {brief(name, 60)}, its" if design.scenarios[1:] else "Its"
            differences.append(_describe(place if scenario else "The check's", *difference))
    return OutputFindings(next(iter(differences), None), list(dict.fromkeys(repeats)))


def _read(design: Shared, scenario: Scenario | None, runs: Runs, name: str) -> list[tuple[int, OutputFacts]]:
    patterns = [*design.same_output.ignore]
    shape_only = bool(scenario and extent(design, scenario) == "shape")
    if not shape_only:
        patterns += [
            rf"(?<!\w){re.escape(m.name)}[\"']?\s*[:=]\s*(?:{{[^}}]*}}?|[-+\w.]+)" for m in design.metrics
        ]
        patterns += scenario.metrics_from.regex if scenario and scenario.metrics_from else ()
    if not scenario:
        patterns += _BUILD_MESSAGES
        if extent(design, design.scenarios[0]) == "shape":
            patterns.append(_FRACTIONS)  # Tests are counted in whole numbers, and a loss is not.
    ignored = tuple(map(re.compile, patterns))
    return [
        (
            0 if shape_only else run["seed"],  # A shape does not follow the seed.
            output_facts.read(dict(run["outputs"]), run["started_at"].year, ignored, shape_only=shape_only),
        )
        for run in runs
        if run["scenario"] == name and "stdout" in dict(run["outputs"] or ())
    ]


class _BothOutputs:
    """The outputs of both arms in one scenario, each with its seed."""

    def __init__(
        self,
        ours: Sequence[tuple[int, OutputFacts]],
        theirs: Sequence[tuple[int, OutputFacts]],
        *,
        is_ordered: bool,
    ) -> None:
        self._theirs = [facts.answers for _, facts in theirs]
        by_seed: dict[int, list[OutputFacts]] = defaultdict(list)
        for seed, facts in theirs:
            by_seed[seed].append(facts)
        self._n_repeats = len(theirs) - len(by_seed)
        self._repeated = {seed: first.answers for seed, (first, *others) in by_seed.items() if others}
        noisy = {
            fact for first, *others in by_seed.values() for other in others for fact in _apart(first, other)
        }
        with_random_lines = {fact.stream for fact in noisy if fact.kind == "count"}
        pairs = [(seed, by_seed[seed][0], facts) for seed, facts in ours if seed in by_seed]
        apart = [(fact, *pair) for pair in pairs for fact in _apart(*pair[1:]) if fact not in noisy]
        times = Counter(fact for fact, *_ in apart)

        def counts(fact: Fact, old: OutputFacts, new: OutputFacts) -> bool:
            is_new = fact not in old.answers
            is_shuffled = old.answers.get(
                whole := Fact(fact.stream, "values", fact.shape), 0
            ) == new.answers.get(whole)
            if not is_ordered and (fact.kind == "order" or (fact.kind == "value" and is_shuffled)):
                return False
            if fact.kind in ("value", "values") and (is_new or fact not in new.answers):
                return False  # The count of such lines says that.
            if is_new and (fact.kind == "label" or fact.stream in with_random_lines):
                return False
            if is_new or fact.kind in ("label", "lines", "order"):  # A stray warning does that too.
                return times[fact] == len(pairs)
            return times[fact] > len(pairs) // _RUNS_PER_FLUKE

        self._apart = [(fact, seed, old, new) for fact, seed, old, new in apart if counts(fact, old, new)]

    def _is_constant(self, fact: Fact) -> bool:
        first, *others = (answers.get(fact) for answers in self._theirs)
        return len(self._theirs) >= _FEWEST_AGREEING and all(other == first for other in others)

    def seed_to_repeat(self) -> int | None:
        unsure = (seed for fact, seed, *_ in self._apart if not self._is_constant(fact))
        seeds = list(dict.fromkeys(unsure)) if self._n_repeats < _MOST_REPEATS else []
        return min(seeds, key=self._repeated.__contains__, default=None)

    def differences(self) -> Iterator[tuple[Fact, OutputFacts, OutputFacts]]:
        for fact, _, old, new in sorted(self._apart, key=lambda each: each[0].kind in ("lines", "order")):
            is_seeded = any(fact in answers for answers in self._repeated.values())
            if (is_seeded and self._n_repeats >= _MOST_REPEATS) or self._is_constant(fact):
                yield fact, old, new


def _apart(old: OutputFacts, new: OutputFacts) -> list[Fact]:
    """Return the facts on which two outputs differ, in the order of the first."""
    if old.answers == new.answers:
        return []
    return [fact for fact in {**old.answers, **new.answers} if old.answers.get(fact) != new.answers.get(fact)]


def _describe(whose: str, fact: Fact, old: OutputFacts, new: OutputFacts) -> OutputDifference:
    subject = f"{whose} {brief(fact.stream, 80)}"
    before, after = (facts.lines.get(fact.stream, ()) for facts in (old, new))
    theirs, ours = ([line for line in lines if line.shape == fact.shape] for lines in (before, after))
    if fact.kind == "value":
        was, now = theirs[fact.row], ours[fact.row]
        return _changed(subject, was, now, [output_facts.pattern_for_value(was, fact.column)], fact.column)
    if fact.kind == "label":
        was = next(line for line in before if fact.shape in output_facts.labels(line))
        text = f"{subject} no longer reports {fact.shape!r}, as in {_quote(was.text)}."
        return OutputDifference(text, (output_facts.pattern_for_line(was),))
    if fact.kind == "count" and theirs and ours:
        text = (
            f"{subject} has {count(len(ours), 'line')} like {_quote(ours[0].text)}, and not {len(theirs):,}."
        )
        return OutputDifference(text, (output_facts.pattern_for_line(ours[0]),))
    gone: OutputLine | None
    added: OutputLine | None
    if fact.kind == "count":
        known = {line.shape for line in before}
        gone = next(iter(theirs), None)
        others = ours or [line for line in after if line.shape not in known]
        added = max(others, key=lambda line: _in_common(line.shape, fact.shape), default=None)
    else:
        pairs = zip_longest(theirs, ours) if fact.kind == "values" else zip_longest(before, after)
        gone, added = next(pair for pair in pairs if _gist(pair[0], fact) != _gist(pair[1], fact))
    patterns = [output_facts.pattern_for_line(line) for line in (gone, added) if line]
    if gone and added:
        return _changed(subject, gone, added, patterns)
    text = f"lacks {_quote(gone.text)}" if gone else f"also has {_quote(added.text if added else '')}"
    return OutputDifference(f"{subject} {text}.", tuple(patterns))


def _gist(line: OutputLine | None, fact: Fact) -> object:
    return line and ([value[0] for value in line.values] if fact.kind == "values" else line.shape)


def _changed(
    subject: str, old: OutputLine, new: OutputLine, patterns: Sequence[str], column: int | None = None
) -> OutputDifference:
    same = _in_common(old.text, new.text)
    was, now = (
        _quote(line.text, same if column is None else line.values[column].start()) for line in (old, new)
    )
    return OutputDifference(
        f"{subject} has {now} where the baseline's has {was}.", tuple(dict.fromkeys(patterns))
    )


def quoted_apart(one: str, other: str) -> tuple[str, str]:
    """Quote two texts around their first difference."""
    return _quote(one, _in_common(one, other)), _quote(other, _in_common(one, other))


def _in_common(one: str, other: str) -> int:
    """Return the length of the start that two texts share."""
    return next(n for n, (a, b) in enumerate(zip_longest(f"{one}\n", other)) if a != b)


def _quote(text: str, place: int = 0) -> str:
    """Quote the part of a line around this place."""
    start = max(0, min(place - _QUOTED // 2, len(text) - _QUOTED))
    return repr(f"{'…' if start else ''}{brief(text[start:], _QUOTED)}")
