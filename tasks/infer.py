"""The other five tasks, as an inference has them. The checker's answers are what is cached, in `sandbox-rep`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from research.tasks.policy import step

from research.infer import items, judging, ranking, templates
from research.infer.candidates import Entry
from research.infer.inquiry import Inquiry
from research.infer.items import Item
from research.infer.ranking import Weights
from research.infer.verdicts import Invariant, Rubric
from research.progress import say
from research.text import count

if TYPE_CHECKING:
    from research.infer.advising import Advice

REPAIRS = 2
MOST_REPAIRED = 50


@step("propose", title=lambda **_: "propose: monitors")
def propose(inquiry: Inquiry, by_templates: bool, advice: "Advice | None") -> list[Entry]:
    """Candidates from the model's lenses, and from the templates."""
    made, is_cut = templates.propose(inquiry.sources.program) if by_templates else ([], False)
    if is_cut:
        say(f"The templates give more than {len(made)} candidates, and the rest are left out.")
    return [
        *(advice.propose() if advice else ()),
        *(Entry(name=c.name, source="template", candidate=c) for c in made),
    ]


@step("static-gate", title=lambda entries, **_: f"static-gate: {count(len(entries), 'candidate')}")
def static_gate(inquiry: Inquiry, entries: Sequence[Entry], advice: "Advice | None") -> list[Item]:
    """Mend, gate and compile. With a model, what fails gets a bounded number of repairs."""
    admitted = items.admitted(entries, inquiry.sources.program)
    inquiry.gate(admitted)
    broken = admitted
    for _ in range(REPAIRS if advice else 0):
        broken = [item for item in broken if item.entry.candidate and not item.monitor][:MOST_REPAIRED]
        for item, code in zip(broken, advice.repair(broken) if advice else (), strict=True):
            item.repairs += 1
            if code:
                item.admit(code, inquiry.sources.program)
        inquiry.gate(broken)
    return admitted


@step("aggregate", title=lambda **_: "aggregate: outcomes, canaries and owners")
def aggregate(inquiry: Inquiry, admitted: Sequence[Item]) -> list[Invariant]:
    """Check the monitors, then their canaries, then what holds against mutants."""
    inquiry.check(admitted)
    return inquiry.invariants(admitted)


@step("rank", title=lambda **_: "rank: those that hold")
def rank(
    invariants: Sequence[Invariant], weights: Weights, given: Mapping[str, Rubric], advice: "Advice | None"
) -> list[Invariant]:
    """By the rubric, if a model or the user has scored it, and by the mutants caught."""
    invariants = ranking.applied(invariants, given)
    if advice:
        unscored = [each for each in ranking.rank(invariants, weights) if each.rank and not each.rubric]
        invariants = ranking.applied(invariants, advice.rubrics(unscored))
    return ranking.rank(invariants, weights)


@step("judge", title=lambda **_: "judge: bug or bad monitor?")
def judge(inquiry: Inquiry, invariants: Sequence[Invariant], advice: "Advice | None") -> list[Invariant]:
    """Say what to do about each."""
    held = inquiry.history.held_before()
    by_rule = [judging.judged(each, held) for each in invariants]
    return advice.judged(by_rule) if advice else by_rule
