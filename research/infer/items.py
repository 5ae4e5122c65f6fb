"""A candidate on its way through the gate."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from research._util.text import brief
from research.errors import Rejected
from research.infer import gate
from research.infer.candidates import CandidateEntry
from research.infer.language.declarations import PProgram
from research.infer.language.monitors import Monitor
from research.infer.language.repairs import mend
from research.infer.names import Names
from research.infer.probes import Probe
from research.infer.verdicts import CheckOutcome


@dataclass(eq=False)
class Item:
    name: str
    entry: CandidateEntry
    number: int
    code: str = ""
    canary: str | None = None
    monitor: Monitor | None = None
    mended: list[str] = field(default_factory=list)
    repairs: int = 0
    outcome: CheckOutcome | None = None
    key: str = ""
    """Equal for the same code."""
    cluster: int = 0
    _probe: Probe | None = None

    def admit(self, text: str, program: PProgram) -> None:
        """Mend it and gate it. It has no outcome if it is worth compiling."""
        self.code, self.monitor, self.outcome = text, None, None
        candidate = self.entry.candidate
        assert candidate
        try:
            self.code, self.mended = mend(text)
            monitor = Monitor(self.code)
            if found := gate.problems(monitor, program, () if self.repairs else candidate.observes):
                raise Rejected(". ".join(found[:10]))
            self.key, self.monitor = monitor.shape(program.names), monitor
            self._probe = Probe.of(monitor, f"Rm{self.number}x_")
        except Rejected as error:
            self.refuse(gate.PREFIX + brief(str(error), 3000) + ".")
        try:
            self.canary = mend(candidate.canary)[0] if candidate.canary else None
        except Rejected:
            self.canary = candidate.canary

    def refuse(self, detail: str) -> None:
        self.monitor, self.outcome = None, CheckOutcome(verdict="COMPILE-ERR", owner="monitor", detail=detail)

    @property
    def probe(self) -> Probe:
        assert self._probe
        return self._probe


def admitted(entries: Sequence[CandidateEntry], program: PProgram) -> list[Item]:
    """Names that are taken get a number."""
    items, names = [], Names()
    for number, entry in enumerate(entries):
        items.append(item := Item(names.free(entry.name), entry, number))
        if entry.candidate:
            item.admit(entry.candidate.spec_code, program)
        else:
            item.refuse(gate.PREFIX + f"{entry.problem}.")
    return items


def cluster(items: Sequence[Item]) -> None:
    """The same code, or the same formula over the same events, is the same property."""
    roots: dict[object, object] = {}

    def root(key: object) -> object:
        while (parent := roots.setdefault(key, key)) != key:
            roots[key], key = roots.setdefault(parent, parent), parent
        return key

    for item in items:
        if item.monitor and item.entry.candidate:
            formula = item.entry.candidate.formula.key
            for key in (item.key, *([(formula, frozenset(item.monitor.observes))] if formula else ())):
                roots[root(key)] = root(item)
    numbers: dict[object, int] = {}
    for item in items:
        item.cluster = numbers.setdefault(root(item), len(numbers) + 1)
