"""The invariants that hold, as a file to drop into the project."""

from collections.abc import Sequence

from research.infer.language.declarations import Program
from research.infer.language.monitors import Monitor
from research.infer.naming import Names
from research.infer.verdicts import Invariant
from research.text import brief


def file(invariants: Sequence[Invariant], program: Program) -> str | None:
    """With a copy of each test case that they were checked in, since a monitor does nothing until one asserts it."""
    keepers = [invariant for invariant in invariants if invariant.rank]
    if not keepers or keepers[0].bound is None:
        return None
    names, bound, specs = Names(program.names | {test.name for test in program.tests}), keepers[0].bound, []
    parts = [
        f"// From `research infer`. Held for {bound.schedules} schedules of seed {bound.seed}. That is no proof."
    ]
    for invariant in keepers:
        monitor = Monitor(invariant.spec_code)
        specs.append(names.free(monitor.name))
        code = monitor.renamed(specs[-1], {name: names.free(name) for name in monitor.helpers})
        parts.append(f"// {brief(invariant.intent or invariant.name, 400)}\n{code.strip()}")
    for test in program.tests:
        if _has_case(test.name, bound.tests):
            copy = test.wired(names.free(f"inferred_{test.name}"), specs)
            if _has_case(test.name, bound.left_out):
                copy = f"// The project does not finish some of these cases by itself.\n// {copy}"
            parts.append(copy)
    return "\n\n".join(parts) + "\n"


def _has_case(test: str, cases: Sequence[str]) -> bool:
    return any(case == test or case.startswith(f"{test}___") for case in cases)
