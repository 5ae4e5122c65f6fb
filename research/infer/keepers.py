"""The invariants that hold, as a file to drop into the project."""

from collections.abc import Sequence
from itertools import count

from research.infer.language.declarations import Program
from research.infer.language.monitors import Monitor
from research.infer.verdicts import Invariant
from research.text import brief


def file(invariants: Sequence[Invariant], program: Program) -> str | None:
    """With a copy of each test case that they were checked in, since a monitor does nothing until one asserts it."""
    keepers = [invariant for invariant in invariants if invariant.rank]
    if not keepers or keepers[0].bound is None:
        return None
    taken = set(program.names)

    def free(name: str) -> str:
        taken.add(found := next(n for i in count(1) if (n := name + f"_{i}" * (i > 1)) not in taken))
        return found

    bound, specs = keepers[0].bound, []
    parts = [
        f"// From `research infer`. Held for {bound.schedules} schedules of seed {bound.seed}. That is no proof."
    ]
    for invariant in keepers:
        monitor = Monitor(invariant.spec_code)
        names = {name: free(name) for name in monitor.names}
        specs.append(names[monitor.name])
        parts.append(f"// {brief(invariant.intent or invariant.name, 400)}\n{monitor.renamed(names).strip()}")
    checked = {case.partition("___")[0] for case in bound.tests} - {
        case.partition("___")[0] for case in bound.left_out
    }
    for test in program.tests:
        if test.name in checked:
            parts.append(test.wired(free(f"inferred_{test.name}"), specs))
    return "\n\n".join(parts) + "\n"
