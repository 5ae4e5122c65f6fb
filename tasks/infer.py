"""An inference's tasks, besides `sandbox-rep`. Those that ask a model are not cached, since its answers vary."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from research._util.text import count
from research.infer import actions, admission, outcomes, templates
from research.infer.admission import GatedMonitor, GatedMonitors
from research.infer.candidates import CandidateEntry
from research.infer.outcomes import CheckOutcomes, Explorations
from research.infer.rank import Weights, ranked
from research.infer.sources import Sources
from research.infer.verdicts import Invariant, Invariants, Rubric
from research.tasks.policy import stage, step

if TYPE_CHECKING:
    from research.infer.advice import Advice

_FOLDER = "infer"


@stage("propose", key=lambda sources: (_FOLDER, sources.tree), title=lambda **_: "propose: from templates")
def propose(sources: Sources) -> templates.TemplateCandidates:
    """Fill the templates with the events that the system emits."""
    return templates.propose(sources.program)


@stage(
    "static-gate",
    key=lambda sources, entries: (_FOLDER, [sources.tree, entries]),
    title=lambda entries, **_: f"static-gate: {count(len(entries), 'candidate')}",
)
def static_gate(sources: Sources, entries: Mapping[int, CandidateEntry]) -> GatedMonitors:
    """Mend each candidate, and refuse those that are wrong in a way that needs no compiler."""
    gated = {number: admission.admit(each, number, sources.program) for number, each in entries.items()}
    return GatedMonitors(by_number=gated)


@stage(
    "aggregate",
    key=lambda explorations: (_FOLDER, explorations),
    title=lambda **_: "aggregate: outcomes, canaries and owners",
)
def aggregate(explorations: Explorations) -> CheckOutcomes:
    """Turn the checker's results into an outcome for each monitor."""
    return outcomes.decide(explorations)


@stage("rank", key=lambda **inputs: (_FOLDER, inputs), title=lambda **_: "rank: those that hold")
def rank(invariants: Sequence[Invariant], weights: Weights) -> Invariants:
    """Order the invariants by their rubrics, and then by the mutants that they catch."""
    return Invariants(items=ranked(invariants, weights))


@stage("judge", key=lambda **inputs: (_FOLDER, inputs), title=lambda **_: "judge: bug or bad monitor?")
def judge(invariants: Sequence[Invariant], held_before: Mapping[str, int]) -> Invariants:
    """Say by rule what to do about each invariant."""
    return Invariants(items=[actions.judged(each, held_before) for each in invariants])


@step("propose", title=lambda **_: "propose: by a model")
def ask_for_candidates(advice: "Advice") -> list[CandidateEntry]:
    return advice.propose()


@step("propose", title=lambda broken, **_: f"propose: {count(len(broken), 'repair')} by a model")
def ask_for_repairs(
    advice: "Advice", entries: Sequence[CandidateEntry], broken: Mapping[int, GatedMonitor]
) -> dict[int, CandidateEntry]:
    return advice.repair(entries, broken)


@step("rank", title=lambda **_: "rank: scores by a model")
def ask_for_rubrics(advice: "Advice", invariants: Sequence[Invariant]) -> dict[str, Rubric]:
    return advice.rubrics(invariants)


@step("judge", title=lambda **_: "judge: by a model")
def ask_for_judgements(advice: "Advice", invariants: Sequence[Invariant]) -> list[Invariant]:
    return advice.judged(invariants)
