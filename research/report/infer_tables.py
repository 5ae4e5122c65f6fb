"""An inference, for the terminal and for Markdown."""

from collections import Counter
from collections.abc import Sequence

from research.infer.stored import Summary
from research.infer.verdicts import Invariant
from research.report.tables import Table
from research.text import brief, count

_SPURIOUS_SHOWN = 10


def tally(invariants: Sequence[Invariant]) -> str:
    return ", ".join(f"{n:,} {name}" for name, n in Counter(each.verdict for each in invariants).items())


def summary(invariants: Sequence[Invariant], facts: Summary) -> str:
    lines = [
        f"{source}: {n.proposed:,} in, {n.distinct:,} distinct, {n.holding:,} hold."
        for source, n in facts.sources.items()
    ]
    if facts.repairs_tried:
        lines.append(
            f"Repaired {facts.repaired} of {facts.repairs_tried} ({facts.repaired / facts.repairs_tried:.0%})."
        )
    return "\n".join([*lines, f"{count(len(invariants), 'candidate')}: {tally(invariants)}."])


def _row(each: Invariant) -> tuple[str, ...]:
    if each.duplicate_of:
        why = f"The same property as {each.duplicate_of}."
    else:
        why = brief(each.intent, 200) if each.holds and each.intent else brief(each.detail, 400)
    caught = f"{len(each.mutants_caught)}/{each.mutants}" if each.mutants else ""
    return (
        each.name,
        each.verdict,
        "" if each.score is None else f"{each.score:.2f}",
        caught,
        each.development_action or "",
        why,
    )


def invariants(items: Sequence[Invariant]) -> Table:
    """Most of the templates' guesses are wrong, and would bury the rest."""
    dull = [
        each
        for each in items
        if each.provenance == "template" and (each.development_action or "").startswith("drop")
    ]
    hidden = {each.name for each in dull} if len(dull) > _SPURIOUS_SHOWN else set()
    rows = [_row(each) for each in items if each.name not in hidden]
    rest = [
        (f"{len(hidden)} more", "", "", "", "drop", f"Templates: {tally(dull)}. See the JSON or the report.")
    ]
    return Table(
        ("invariant", "verdict", "score", "mutants", "action", "why"),
        rows + rest * bool(hidden),
        ("score", "mutants"),
    )
