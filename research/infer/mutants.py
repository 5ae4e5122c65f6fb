"""Small faults in the system's machines. An invariant that catches many says more than one that catches none."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from research.infer.calls import Caller, Probe
from research.infer.exploring import Baseline, explore
from research.infer.language.declarations import Program
from research.infer.language.tokens import Code, Edit
from research.infer.sources import Sources
from research.text import brief

SCHEDULES = 200
_SECONDS = 20
_CASES = 2
_SWAPS = {
    "==": "!=",
    "!=": "==",
    "<": "<=",
    "<=": "<",
    ">": ">=",
    ">=": ">",
    "&&": "||",
    "||": "&&",
    "+": "-",
    "-": "+",
}
_SWAPS |= {"true": "false", "false": "true"}


class Mutant(NamedTuple):
    what: str
    file: str
    edit: Edit


def _edits(code: Code, body: range, program: Program) -> Iterator[tuple[int, str, Edit]]:
    skip_to = 0
    for index in body:
        word = code[index]
        if word in ("assert", "print", "announce"):  # These are how the system is watched, and no part of it.
            skip_to = code.find(index, ";")
        if index <= skip_to:
            continue
        if word in _SWAPS:
            yield index, f"{word} becomes {_SWAPS[word]}", (*code.spans[index], _SWAPS[word])
        elif word == "if" and code[index + 1] == "(":
            condition = code.between(index + 1, end := code.partner[index + 1] + 1)
            for value in ("true", "false"):
                yield index, f"`if {condition}` is always {value}", (*code.span(index + 1, end), f"({value})")
        elif word == "send":
            statement, span = code.between(index, end := code.find(index, ";") + 1), code.span(index, end)
            yield index, f"`{statement}` is lost", (*span, "{}")
            yield index, f"`{statement}` happens twice", (*span, f"{{ {statement} {statement} }}")
        elif others := program.siblings(word):
            yield index, f"{word} becomes {others[0]}", (*code.spans[index], others[0])


def make(sources: Sources, seed: int) -> list[Mutant]:
    """In a seeded order. Test drivers are left alone."""
    program, found = sources.program, []
    drivers = {test.main for test in program.tests}
    for name, code in sources.codes.items():
        for part in code.declarations if "PTst" not in name.split("/") else ():
            if code[part.start] == "fun" or (
                code[part.start] == "machine" and code[part.start + 1] not in drivers
            ):
                found += [
                    Mutant(brief(f"{name}:{code.line(at)}: {what}", 200), name, edit)
                    for at, what, edit in _edits(code, part, program)
                ]
    random.Random(seed).shuffle(found)
    return list({mutant.what: mutant for mutant in found}.values())


def catchers(
    call: Caller, sources: Sources, baseline: Baseline, mutant: Mutant, probes: Sequence[Probe]
) -> list[Probe] | None:
    """Those that fail on the mutant before it fails by itself. `None` if it does not compile."""
    bound = call.bound.model_copy(
        update={"schedules": min(call.bound.schedules, SCHEDULES), "seconds": _SECONDS}
    )
    call = call.mutated(
        {mutant.file: sources.codes[mutant.file].edited([mutant.edit])}, f"mutant {mutant.what[:40]}: ", bound
    )
    mutated = Baseline.over(call, baseline.complete[:_CASES])
    if all(finding.kind == "crashed" for finding in mutated.findings.values()):
        return None
    caught: list[Probe] = []
    for case in mutated.findings:
        found = explore(call, mutated, case, [each for each in probes if each not in caught], traces=False)
        caught += [
            each for each, finding in found.items() if finding.kind == "failed" and finding.is_violation
        ]
    return caught
