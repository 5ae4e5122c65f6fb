"""The `infer` flow."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from research import limits
from research._util.progress import say
from research.errors import MalformedInput, ResearchError, UsageError
from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.infer import export, rank, stored
from research.infer.candidates import CandidateEntry
from research.infer.inference import Inference, Monitors
from research.infer.inputs import InferenceInputs
from research.infer.options import InferOptions
from research.infer.report import tables
from research.infer.verdicts import Invariant
from research.llm.choice import chosen_model
from research.tasks import infer as tasks

if TYPE_CHECKING:
    from research.infer.advice import Advice

_REPAIRS = 2
_MOST_REPAIRED = 50


@flow("infer")
def infer(options: InferOptions) -> list[Invariant]:
    """Propose invariants of a P program, check them, and rank those that hold."""
    inputs = InferenceInputs.read(options)
    with Study("infer", inputs.project) as study:
        advice = _advice(study, inputs)
        inference = Inference(inputs, lambda specs: study.run(specs, "check"))
        with study.recording(inference.manifest()) as writer:
            entries = _propose(inputs, advice)
            monitors = _gate(inference, entries, advice)
            explorations = inference.explore(monitors)
            monitors = inference.try_mutants(monitors, tasks.aggregate(explorations))
            checked = inference.invariants(entries, monitors)
            ranked = _rank(inputs, checked, advice)
            invariants = tasks.judge(ranked, inputs.history.held_before()).items
            if advice:
                invariants = tasks.ask_for_judgements(advice, invariants)
            summary = inference.summary(checked)
            stored.write(writer, invariants, summary, export.p_source(invariants, inputs.sources.program))
        study.publish(tables.summary(invariants, summary), tables.invariants(invariants).markdown())
        return study.account.conclude(invariants)


def _advice(study: Study, inputs: InferenceInputs) -> "Advice | None":
    if (model := chosen_model(study.project)) is None:
        if "model" in inputs.settings.proposers:
            raise UsageError(
                "To propose with a model, name one: pass --model, or set [model] in research.toml."
            )
        say("No model is configured, so none is used.")
        return None
    from research.infer.advice import Advice
    from research.llm.adviser import Adviser

    return Advice(Adviser(model, study.account), inputs.sources, study.watcher.raise_if_cancelled)


def _propose(inputs: InferenceInputs, advice: "Advice | None") -> list[CandidateEntry]:
    entries = list(inputs.entries)
    if advice and "model" in inputs.proposers:
        entries += tasks.ask_for_candidates(advice)
    if "templates" in inputs.proposers:
        made = tasks.propose(inputs.sources)
        if made.is_cut:
            say(f"The templates give more than {len(made.items)} candidates, and the rest are left out.")
        entries += [CandidateEntry(name=each.name, source="template", candidate=each) for each in made.items]
    if not entries:
        raise ResearchError(
            "Nothing to check: there is no candidate. Pass --candidates, or see docs/reference/infer.md."
        )
    if len(entries) > limits.MONITORS:
        raise MalformedInput(f"There are over {limits.MONITORS:,} candidates. Check them in parts.")
    return entries


def _gate(inference: Inference, entries: Sequence[CandidateEntry], advice: "Advice | None") -> Monitors:
    """Gate and compile the candidates. With a model, those that fail get a bounded number of repairs."""
    sources = inference.inputs.sources
    monitors = inference.compile(tasks.static_gate(sources, dict(enumerate(entries))).by_number)
    broken = list(monitors)
    for attempt in range(1, _REPAIRS + 1):
        broken = [n for n in broken if entries[n].candidate and not monitors[n].probe][:_MOST_REPAIRED]
        if not (advice and broken):
            break
        repaired = tasks.ask_for_repairs(advice, entries, {n: monitors[n] for n in broken})
        monitors |= inference.compile(tasks.static_gate(sources, repaired).by_number)
        monitors |= {n: monitors[n].model_copy(update={"repairs": attempt}) for n in broken}
    return monitors


def _rank(inputs: InferenceInputs, checked: Sequence[Invariant], advice: "Advice | None") -> list[Invariant]:
    """Rank by the user's scores, and by a model's where the user gave none."""
    scored = rank.with_rubrics(checked, inputs.rubrics)
    if advice:
        unscored = [each for each in rank.ranked(scored, inputs.weights) if each.rank and not each.rubric]
        scored = rank.with_rubrics(scored, tasks.ask_for_rubrics(advice, unscored))
    return tasks.rank(scored, inputs.weights).items
