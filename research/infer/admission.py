"""The static gate's result for each candidate, and the clusters of candidates that state one property."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from research._util.base_model import Frozen
from research._util.text import brief
from research.errors import Rejected
from research.infer import gate
from research.infer.candidates import GATE_PREFIX, CandidateEntry
from research.infer.language.declarations import PProgram
from research.infer.language.monitors import Monitor
from research.infer.language.repairs import mend
from research.infer.probes import Probe
from research.infer.verdicts import CheckOutcome


class GatedMonitor(Frozen):
    code: str = ""
    canary: str | None = None
    mended: tuple[str, ...] = ()
    repairs: int = 0
    probe: Probe | None = None
    """The monitor as the checker gets it, or `None` if the gate or the compiler refused it."""
    observes: tuple[str, ...] = ()
    shape: str = ""
    """A digest that is equal for monitors with the same code."""
    outcome: CheckOutcome | None = None

    def refused(self, detail: str) -> Self:
        outcome = CheckOutcome(verdict="COMPILE-ERR", owner="monitor", detail=detail)
        return self.model_copy(update={"probe": None, "outcome": outcome})


class GatedMonitors(Frozen):
    by_number: dict[int, GatedMonitor]


def admit(entry: CandidateEntry, number: int, program: PProgram) -> GatedMonitor:
    """Mend a candidate and gate it. The result has no outcome if the monitor is worth compiling."""
    if (candidate := entry.candidate) is None:
        return GatedMonitor().refused(entry.problem or "")
    code, canary, mended = candidate.spec_code, candidate.canary, list[str]()
    with suppress(Rejected):
        canary = mend(canary)[0] if canary else None
    try:
        code, mended = mend(code)
        monitor = Monitor(code)
        if found := gate.problems(monitor, program, candidate.observes):
            raise Rejected(". ".join(found[:10]))
        return GatedMonitor(
            code=code,
            canary=canary,
            mended=tuple(mended),
            shape=monitor.shape(program.names),
            probe=Probe.of(monitor, f"Rm{number}x_"),
            observes=tuple(monitor.observes),
        )
    except Rejected as error:
        unusable = GatedMonitor(code=code, canary=canary, mended=tuple(mended))
        return unusable.refused(f"{GATE_PREFIX}{brief(str(error), 3000)}.")


def clusters(entries: Sequence[CandidateEntry], monitors: Mapping[int, GatedMonitor]) -> list[int]:
    """Return each candidate's cluster. The same code, or the same formula over the same events, is one property."""
    roots: dict[object, object] = {}

    def root(key: object) -> object:
        while (parent := roots.setdefault(key, key)) != key:
            roots[key], key = roots.setdefault(parent, parent), parent
        return key

    for number, monitor in monitors.items():
        if monitor.probe and (candidate := entries[number].candidate):
            roots[root(monitor.shape)] = root(number)
            if formula := candidate.formula.key:
                roots[root((formula, frozenset(monitor.observes)))] = root(number)
    found: dict[object, int] = {}
    return [found.setdefault(root(number), len(found) + 1) for number in range(len(entries))]
