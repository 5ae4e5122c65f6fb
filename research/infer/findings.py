"""The result of one exploration, and the checker's messages and traces as a person reads them."""

import re
from typing import Literal, Self

from research._util.base_model import Frozen
from research._util.text import brief, count, printable
from research.infer.checkers import CheckerReport
from research.infer.language.monitors import without_prefixes
from research.infer.probes import SYSTEM, Probe

_STEPS_SHOWN = 30
_PLACE = re.compile(r"^Assertion Failed: (.+?:\d+:\d+) ?")
_OUT_OF_STEPS = re.compile(r"Scheduling steps bound of|\S+ detected potential liveness bug")
_ENDLESS = re.compile(r"\S+ in state \S+ exceeded the work bound")
_VIOLATION = re.compile(r"Assertion Failed|\S+ detected liveness bug")
_UNHANDLED = re.compile(r"\S+ received event '\S+' that cannot be handled")
_SEEN = re.compile(
    r"<MonitorLog> (\S+) is processing event '(\w+)(?: with payload \((.*)\))?' in state '\w+'"
)


class ExplorationResult(Frozen):
    kind: Literal["passed", "failed", "cut", "limit", "crashed", "unpaid"]
    """`failed` is a monitor's failure. `cut` is the system's own, which says nothing of a monitor."""
    schedules: int = 0
    """The number of schedules explored, including the one that failed."""
    message: str = ""
    """The checker's own message."""
    why: str = ""
    steps: str = ""

    @classmethod
    def of(cls, report: CheckerReport, wanted: int, steps: str) -> Self:
        number, message = report.schedules, report.message[:4000]
        if report.status == "ok" and number >= wanted:
            return cls(kind="passed", schedules=number)
        if report.status == "ok":
            why = f"the time ran out after {count(number, 'schedule')} (--timeout)"
            return cls(kind="limit", schedules=number, why=why)
        if _OUT_OF_STEPS.match(message):
            why = f"schedule {number:,} reached the limit on steps (--max-steps)"
            return cls(kind="limit", schedules=number, message=message, why=why)
        why = brief(_as_written(message.partition("\nfrom location")[0]), 600)
        kind: Literal["limit", "failed"] = "limit" if _ENDLESS.match(message) else "failed"
        return cls(kind=kind, schedules=number, message=message, why=why, steps=steps)

    @property
    def is_timeout(self) -> bool:
        return self.kind == "limit" and not self.message

    def repeats(self, other: "ExplorationResult", *, with_place: bool = True) -> bool:
        """True if both stop in the same schedule, for the same reason."""
        own, others = (signature(each.message, with_place=with_place) for each in (self, other))
        return bool(own) and (own, self.schedules) == (others, other.schedules)

    def names(self, probe: Probe) -> bool:
        place = _PLACE.match(self.message)
        return probe.prefix in (place[1] if place else self.message.partition("\n")[0])


def signature(message: str, *, with_place: bool = True) -> str:
    """Return a failure's message without the values of one run. An assertion is known by where it stands."""
    if with_place and (place := _PLACE.match(message)):
        return place[1]
    words = _PLACE.sub("", message).partition("\n")[0]
    if not with_place:
        words = without_prefixes(words)
    if words.startswith("Deadlock detected"):  # How many machines wait varies with the schedule.
        return "Deadlock of " + ", ".join(sorted(set(re.findall(r"(\w+)\(", words))))
    return re.sub(r"<.*>|\d+", "#", words).strip()


def is_violation(why: str) -> bool:
    """True if the checker's message says that the monitor objected, rather than crashed."""
    return bool(_VIOLATION.match(why))


def is_unhandled(why: str) -> bool:
    """True if the monitor met an event that it does not handle. That is a slip, or how a state machine objects."""
    return bool(_UNHANDLED.match(why))


def _as_written(text: str) -> str:
    return re.sub(rf"(^Assertion Failed: |\[){SYSTEM}/", r"\1", without_prefixes(text))


def errors_in(output: str) -> str:
    """Return the compiler's errors, without the list of files that comes first."""
    first = re.search(r"(?m)^\[[\w ]*Error", output)
    lines = output[first.start() if first else 0 :].splitlines()
    lines = [line for line in lines if not line.startswith(("Warning:", "---", "====", "......."))]
    return brief(_as_written(" ".join(lines)), 1500)


def _payload(logged: str) -> str:
    """Rewrite a tuple, which the checker logs as `<a:1, b:2, >`, as P writes it."""
    return re.sub(r"(<|, )(\w+):", r"\1\2=", logged).replace(", >", ")").replace("<", "(")


def steps_in(trace: str, monitor: Probe | None) -> str:
    """Return the events that the monitor saw or, without a monitor, the system's last steps."""
    first, *lines = trace.lstrip("\n").split("\n")  # The first may be cut.
    if monitor is None:
        logs = ("<SendLog>", "<StateLog>", "<AnnounceLog>")
        steps = [line.partition("> ")[2] for line in lines if line.startswith(logs)]
    else:
        seen = (match for match in map(_SEEN.match, lines) if match and monitor.prefix in match[1])
        steps = [f"{match[2]} {_payload(match[3] or '')}".strip() for match in seen]
    shown = [f"{number}. {brief(step, 400)}" for number, step in enumerate(steps[-_STEPS_SHOWN:], 1)]
    if len(steps) > _STEPS_SHOWN or not first.startswith("<TestLog>"):
        shown.insert(0, "(earlier steps are left out)")
    return printable(without_prefixes("\n".join(shown)))
