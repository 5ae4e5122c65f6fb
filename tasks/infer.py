"""The other five tasks, as an inference has them. The checker's answers are what is cached, in `sandbox-rep`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from research.tasks.policy import step

from research._util.progress import say
from research._util.text import count
from research.infer import actions, items, templates
from research.infer import rank as rank_module
from research.infer.candidates import CandidateEntry
from research.infer.inference import Inference
from research.infer.items import Item
from research.infer.rank import Weights
from research.infer.verdicts import Invariant, Rubric

if TYPE_CHECKING:
    from research.infer.advice import Advice

REPAIRS = 2
MOST_REPAIRED = 50


@step("propose", title=lambda **_: "propose: monitors")
def propose(inference: Inference, by_templates: bool, advice: "Advice | None") -> list[CandidateEntry]:
    """Candidates from the model's lenses, and from the templates."""
    made, is_cut = templates.propose(inference.sources.program) if by_templates else ([], False)
    if is_cut:
        say(f"The templates give more than {len(made)} candidates, and the rest are left out.")
    return [
        *(advice.propose() if advice else ()),
        *(CandidateEntry(name=c.name, source="template", candidate=c) for c in made),
    ]


@step("static-gate", title=lambda entries, **_: f"static-gate: {count(len(entries), 'candidate')}")
def static_gate(
    inference: Inference, entries: Sequence[CandidateEntry], advice: "Advice | None"
) -> list[Item]:
    """Mend, gate and compile. With a model, what fails gets a bounded number of repairs."""
    admitted = items.admitted(entries, inference.sources.program)
    inference.gate(admitted)
    broken = admitted
    for _ in range(REPAIRS if advice else 0):
        broken = [item for item in broken if item.entry.candidate and not item.monitor][:MOST_REPAIRED]
        for item, code in zip(broken, advice.repair(broken) if advice else (), strict=True):
            item.repairs += 1
            if code:
                item.admit(code, inference.sources.program)
        inference.gate(broken)
    return admitted


@step("aggregate", title=lambda **_: "aggregate: outcomes, canaries and owners")
def aggregate(inference: Inference, admitted: Sequence[Item]) -> list[Invariant]:
    """Check the monitors, then their canaries, then what holds against mutants."""
    inference.check(admitted)
    return inference.invariants(admitted)


@step("rank", title=lambda **_: "rank: those that hold")
def rank(
    invariants: Sequence[Invariant], weights: Weights, given: Mapping[str, Rubric], advice: "Advice | None"
) -> list[Invariant]:
    """By the rubric, if a model or the user has scored it, and by the mutants caught."""
    invariants = rank_module.applied(invariants, given)
    if advice:
        unscored = [each for each in rank_module.rank(invariants, weights) if each.rank and not each.rubric]
        invariants = rank_module.applied(invariants, advice.rubrics(unscored))
    return rank_module.rank(invariants, weights)


@step("judge", title=lambda **_: "judge: bug or bad monitor?")
def judge(inference: Inference, invariants: Sequence[Invariant], advice: "Advice | None") -> list[Invariant]:
    """Say what to do about each."""
    held = inference.history.held_before()
    by_rule = [actions.judged(each, held) for each in invariants]
    return advice.judged(by_rule) if advice else by_rule
