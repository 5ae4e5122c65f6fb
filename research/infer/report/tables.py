"""An inference's tables, for the terminal and for Markdown."""

from collections import Counter
from collections.abc import Sequence

from research._util.text import brief, count, some
from research.infer import stored
from research.infer.stored import InferenceSummary
from research.infer.verdicts import Invariant
from research.report.tables import Stack, Table
from research.store.reader import Results

_BEST = 10
"""The number of the templates' invariants that are shown. Few say much, and the ranking puts those first."""
_SUSPECTS = 5
_MOST_ROWS = 100


def tally(invariants: Sequence[Invariant]) -> str:
    return ", ".join(f"{n:,} {name}" for name, n in Counter(each.verdict for each in invariants).items())


def summary(invariants: Sequence[Invariant], facts: InferenceSummary) -> str:
    lines = [
        f"{source}: {n.proposed:,} in, {n.distinct:,} distinct, {n.holding:,} hold."
        for source, n in facts.sources.items()
    ]
    if facts.repairs_tried:
        rate = facts.repaired / facts.repairs_tried
        lines.append(f"Repaired {facts.repaired} of {facts.repairs_tried} ({rate:.0%}).")
    return "\n".join([*lines, f"{count(len(invariants), 'candidate')}: {tally(invariants)}."])


def is_guess(each: Invariant) -> bool:
    return each.source == "template"


def label(each: Invariant) -> str:
    """Return the candidate's name or, for a template's, the sentence that its name was made from."""
    return each.intent if is_guess(each) else each.name


def _chosen(items: Sequence[Invariant]) -> list[Invariant]:
    """Return all candidates that someone wrote, and of the templates' the best and the likeliest bugs."""
    guesses = [each for each in items if is_guess(each) and not each.duplicate_of]
    best = [each for each in guesses if each.rank][:_BEST]
    bugs = [each for each in guesses if each.verdict == "FAILS" and each.classification == "bug"]
    undecided = [each for each in guesses if each.verdict == "INCONCLUSIVE"][:1]
    suspects = sorted(bugs, key=lambda each: -(each.confidence or 0))[:_SUSPECTS]
    names = {each.name for each in (*best, *suspects, *undecided)}
    return [each for each in items if each.name in names or not is_guess(each)][:_MOST_ROWS]


def _holding(items: Sequence[Invariant]) -> Table:
    columns = {
        "rank": [str(each.rank) for each in items],
        "score": ["" if each.score is None else f"{each.score:.2f}" for each in items],
        "mutants": [f"{len(each.mutants_caught)}/{each.mutants}" if each.mutants else "" for each in items],
        "verdict": [str(each.verdict) for each in items],
        "invariant": [
            brief(e.intent if is_guess(e) else f"{e.name}: {e.intent}".removesuffix(": "), 300) for e in items
        ],
    }
    used = {name: cells for name, cells in columns.items() if any(cells)}
    return Table(tuple(used), list(zip(*used.values(), strict=True)), ("rank", "score", "mutants"))


def _other(each: Invariant) -> tuple[str, ...]:
    if each.duplicate_of:
        why = f"The same property as {each.duplicate_of}."
    else:
        why = brief(each.detail, 400)
        if (each.confidence or 0) >= 0.9:
            why += f" {each.explanation}"
    return brief(each.name, 40), each.verdict, each.development_action or "", why


def _notes(items: Sequence[Invariant], shown: Sequence[Invariant]) -> list[tuple[str]]:
    notes, names = [], {each.name for each in shown}
    if bound := next((each.bound for each in items if each.holds), None):
        notes.append(
            f"The bound is {count(bound.schedules, 'schedule')} of {some(bound.tests)}, with seed {bound.seed}."
        )
        notes += [f"It leaves out {some(bound.left_out)}."] if bound.left_out else []
    if rest := [each for each in items if each.name not in names]:
        notes.append(f"{len(rest):,} more are in the report and in --format json: {tally(rest)}.")
    return [(note,) for note in notes]


def invariants(items: Sequence[Invariant]) -> Stack:
    shown = _chosen(items)
    tables = (
        _holding([each for each in shown if each.rank]),
        Table(("candidate", "verdict", "action", "why"), [_other(each) for each in shown if not each.rank]),
        Table(("",), _notes(items, shown)),
    )
    return Stack([table for table in tables if table.rows])


def listing(results: Results, run_id: str) -> tuple[Sequence[Invariant], Stack]:
    """Return a stored inference's invariants and their table."""
    found = stored.invariants(results, run_id)
    return found, invariants(found)
