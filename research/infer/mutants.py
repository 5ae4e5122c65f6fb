"""Small faults in the system's machines. An invariant that catches many says more than one that catches none."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from research._util.text import brief
from research.infer.baseline import Baseline, complete
from research.infer.client import CheckerClient, shares
from research.infer.findings import is_violation
from research.infer.language.declarations import PProgram
from research.infer.language.tokens import Code, Edit
from research.infer.probes import Group, Probe
from research.infer.procedure import CheckerRequest
from research.infer.sources import Sources

SCHEDULES = 200
_SECONDS = 20
_CASES = 2
_PAIRS = (("==", "!="), ("<", "<="), (">", ">="), ("&&", "||"), ("+", "-"), ("true", "false"))
_SWAPS = dict(_PAIRS) | {second: first for first, second in _PAIRS}


class Mutant(NamedTuple):
    what: str
    file: str
    edit: Edit

    def files(self, sources: Sources) -> dict[str, str]:
        return {self.file: sources.codes[self.file].edited([self.edit])}


def _edits(code: Code, body: range, program: PProgram) -> Iterator[tuple[int, str, Edit]]:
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
    """Return all mutants, in a seeded order. Test drivers are left alone."""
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


def catchers(client: CheckerClient, baseline: Baseline, probes: Group, number: int) -> dict[str, set[Probe]]:
    """Return, for `number` mutants that compile, the monitors that object before the mutant fails by itself."""
    smaller = {
        "schedules": min(client.bound.schedules, SCHEDULES),
        "seconds": min(client.bound.seconds, _SECONDS),
    }
    bound, cases = client.bound.model_copy(update=smaller), tuple(complete(baseline))[:_CASES]
    spare = make(client.sources, bound.seed)[: 2 * number] if number else []
    by_prefix = {probe.prefix: probe for probe in probes}
    caught: dict[str, set[Probe]] = {}
    while wave := spare[: number - len(caught)]:
        del spare[: len(wave)]
        parts = [(mutant, share) for mutant in wave for share in shares(probes)]
        requests = [
            CheckerRequest(
                bound=bound, probes=tuple(share), cases=cases, mutation=mutant.files(client.sources)
            )
            for mutant, share in parts
        ]
        for (mutant, _), answer in zip(parts, client.ask(requests), strict=True):
            if answer and any(finding.kind != "crashed" for finding in answer.system.values()):
                caught.setdefault(mutant.what, set()).update(
                    by_prefix[prefix]
                    for prefix, finding in answer.findings.items()
                    if finding.kind == "failed" and is_violation(finding.why)
                )
    return caught
