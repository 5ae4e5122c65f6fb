"""The rules for what to do about each verdict. Confidences order the rules, and are not measured rates."""

from collections.abc import Mapping
from typing import NamedTuple

from research.infer.findings import is_unhandled, is_violation
from research.infer.verdicts import THEN, Invariant

_GROUNDS = 3
_RARE = 100
"""The number of schedules that must pass before a template's failure is worth a look."""


class _Ruling(NamedTuple):
    development_action: str
    classification: str | None = None
    confidence: float | None = None
    explanation: str | None = None


def judged(invariant: Invariant, held_before: Mapping[str, int]) -> Invariant:
    """Return the invariant with its ruling. A model's judgement from an earlier inference stays."""
    if invariant.judged_by not in (None, "rule") or (ruling := _ruling(invariant, held_before)) is None:
        return invariant
    grounds = tuple((invariant.counterexample or "").splitlines()[-_GROUNDS:])
    return invariant.model_copy(update=ruling._asdict() | {"cex_grounding": grounds, "judged_by": "rule"})


def _ruling(invariant: Invariant, held_before: Mapping[str, int]) -> _Ruling | None:
    if invariant.holds:
        return _Ruling("add-to-tests")
    if invariant.verdict == "VACUOUS":
        return _Ruling("drop-vacuous")
    if invariant.owner == "sut":
        return _Ruling("debug-bug", "bug", 0.95, "The project fails like this without any candidate.")
    if invariant.verdict != "FAILS":
        return None
    # A stored counterexample ends with the checker's own message.
    why = (invariant.counterexample or "").rpartition("\n")[2].removeprefix(THEN)
    schedule = invariant.failed_at or 0
    # If it was checked for fewer schedules then, it may always have failed in this one.
    if held_before.get(invariant.spec_code, -1) >= schedule and (is_violation(why) or is_unhandled(why)):
        return _Ruling("debug-bug", "bug", 0.9, "It held on an earlier state of this project.")
    if is_unhandled(why):
        because = "A state neither handles nor ignores an event. If that is meant, it shows a bug."
        return _Ruling("drop-spurious", "monitor-bug", 0.6, because)
    if not is_violation(why):
        because = "The monitor breaks before it can object to anything."
        return _Ruling("drop-spurious", "monitor-bug", 0.9, because)
    if invariant.provenance != "template":
        because = "Someone meant the system to have this property. Read the counterexample."
        return _Ruling("debug-bug", "bug", 0.5, because)
    if schedule > _RARE:
        because = "It is only a template's guess, but one that nearly all schedules keep."
        return _Ruling("debug-bug", "bug", 0.3, because)
    because = "It is a template's guess, and ordinary schedules break it."
    return _Ruling("drop-spurious", "spurious", 0.8, because)
