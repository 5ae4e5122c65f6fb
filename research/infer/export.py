"""The invariants that hold, as a file to drop into the project."""

from collections.abc import Sequence
from pathlib import Path

from research._util.text import brief
from research.errors import UsageError
from research.infer.language.declarations import PProgram
from research.infer.language.monitors import Monitor
from research.infer.names import UniqueNames
from research.infer.verdicts import Invariant

_OPENING = "// From `research infer`."


def check_place(path: Path) -> None:
    """Refuse a path that holds anything but an earlier export, such as a source file."""
    if not path.resolve().parent.is_dir():
        raise UsageError(f"--export names {path}, whose folder does not exist.")
    if path.is_file() and path.stat().st_size:
        with path.open(encoding="utf-8-sig", errors="replace") as existing:
            if existing.read(len(_OPENING)) != _OPENING:
                raise UsageError(
                    f"{path} exists, and is not an earlier export. Give --export a new file's name."
                )


def p_source(invariants: Sequence[Invariant], program: PProgram) -> str | None:
    """Return the ranked monitors as P source, with a copy of each test case that asserts them."""
    exported = [invariant for invariant in invariants if invariant.rank]
    if not exported or (bound := exported[0].bound) is None:
        return None
    names = UniqueNames(program.names | {test.name for test in program.tests})
    specs = []
    parts = [f"{_OPENING} Held for {bound.schedules} schedules of seed {bound.seed}. That is no proof."]
    for invariant in exported:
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
