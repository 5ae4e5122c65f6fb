"""The `infer` flow."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.tasks import infer as tasks

from research import limits
from research._util.progress import say
from research.errors import MalformedInput, ResearchError, UsageError
from research.infer import candidates as files
from research.infer import export, stored
from research.infer.history import InferenceHistory
from research.infer.inference import Inference
from research.infer.options import InferOptions
from research.infer.rank import Scores, Weights
from research.infer.report import tables
from research.infer.sources import Sources
from research.infer.verdicts import Invariant
from research.llm.choice import chosen_model
from research.store.reader import Results

if TYPE_CHECKING:
    from research.infer.advice import Advice


def _advice(study: Study, sources: Sources, *, is_needed: bool) -> "Advice | None":
    if (model := chosen_model(study.project)) is None:
        if is_needed:
            raise UsageError(
                "To propose with a model, name one: pass --model, or set [model] in research.toml."
            )
        say("No model is configured, so none is used.")
        return None
    from research.infer.advice import Advice
    from research.llm.adviser import Adviser

    return Advice(Adviser(model, study.account), sources, study.watcher.raise_if_cancelled)


@flow("infer")
def infer(options: InferOptions) -> list[Invariant]:
    """Propose invariants of a P program, check them, and rank those that hold."""
    root = options.locate().root if "queue" in options.shared_values else Path()
    sources = Sources.read(root / options.project.expanduser(), options.without and root / options.without)
    project = options.locate_beside(sources.folder)
    history = InferenceHistory(Results(project.results), sources)
    paths = [options.candidates] if isinstance(options.candidates, Path) else options.candidates
    entries = [entry for path in paths for entry in files.read(root / path)]
    rubrics = Scores.read(root / options.apply).by_name() if options.apply else {}
    weights = Weights.parse(options.weights)
    # Scores answer the last inference's prompt, so they go with its candidates and its bound.
    as_last = options.as_last or options.apply is not None
    settings = options.settings(history.last_settings() | {"proposers": ()} if as_last else {})
    if as_last and not paths and not settings.proposers:
        entries = history.last_entries()
    wanted = settings.proposers or (() if entries or paths else ("templates", "model"))
    with Study("infer", project) as study:
        advice = _advice(study, sources, is_needed="model" in settings.proposers)
        inference = Inference(project, sources, settings, history, partial(study.run, stage="check"))
        with study.recording(inference.manifest()) as writer:
            entries += tasks.propose(inference, "templates" in wanted, advice if "model" in wanted else None)
            _require_some(len(entries))
            items = tasks.static_gate(inference, entries, advice)
            checked = tasks.aggregate(inference, items)
            invariants = tasks.judge(inference, tasks.rank(checked, weights, rubrics, advice), advice)
            summary = inference.summary(items)
            stored.write(writer, invariants, summary, export.file(invariants, sources.program))
        study.publish(tables.summary(invariants, summary), tables.invariants(invariants).markdown())
        return study.account.conclude(invariants)


def _require_some(number: int) -> None:
    if not number:
        raise ResearchError(
            "Nothing to check: there is no candidate. Pass --candidates, or see docs/guides/infer.md."
        )
    if number > limits.MONITORS:
        raise MalformedInput(f"There are over {limits.MONITORS:,} candidates. Check them in parts.")
