"""The `infer` flow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from prefect.runtime import flow_run
from research.flows.runtime import parameters as p
from research.flows.runtime.dispatcher import batching
from research.flows.runtime.flow import flow, spending
from research.flows.runtime.hosts import ThisMachine
from research.flows.runtime.publish import publish_run
from research.flows.runtime.watcher import Watcher, watching
from research.tasks import infer as tasks

from research import limits
from research._util.progress import say
from research.budget.account import Account
from research.errors import MalformedInput, OverBudget, ResearchError, UsageError
from research.execution import caches
from research.execution.run import RunSpec, SandboxResult
from research.infer import candidates as files
from research.infer import export, stored
from research.infer.history import InferenceHistory
from research.infer.inference import Inference
from research.infer.rank import Scores, Weights
from research.infer.report import tables
from research.infer.settings import InferenceSettings, locate
from research.infer.sources import Sources
from research.infer.verdicts import Invariant
from research.llm.choice import chosen_model
from research.spec.project import Project
from research.store import manifests
from research.store.reader import Results
from research.store.writer import Writer

if TYPE_CHECKING:
    from research.infer.advice import Advice

_OPTIONS = ("queue", "sandbox", "jobs", "fresh", "max_usd", "model", "base_url", "api_key_env", "temperature")


class _Unfinished(OverBudget):
    """Leaves the checker's answers in the cache, for the same command to continue from."""


def _advice(
    project: Project, sources: Sources, account: Account, watcher: Watcher, *, is_needed: bool
) -> "Advice | None":
    if (model := chosen_model(project)) is None:
        if is_needed:
            raise UsageError(
                "To propose with a model, name one: pass --model, or set [model] in research.toml."
            )
        say("No model is configured, so none is used.")
        return None
    from research.infer.advice import Advice
    from research.llm.adviser import Adviser

    return Advice(Adviser(model, account), sources, watcher.raise_if_cancelled)


@flow("infer")
def infer(
    project: Annotated[Path | None, p.described("p_project")] = None,
    *,
    candidates: Annotated[Sequence[Path] | Path, p.described("candidates")] = (),
    proposers: Annotated[Sequence[str], p.described("proposers")] = (),
    tests: Annotated[Sequence[str], p.described("tests")] = (),
    schedules: Annotated[int | None, p.described("schedules")] = None,
    max_steps: Annotated[int | None, p.described("max_steps")] = None,
    timeout: Annotated[float | str | None, p.described("timeout")] = None,
    mutants: Annotated[int | None, p.described("mutants")] = None,
    checker: Annotated[str | None, p.described("checker")] = None,
    image: Annotated[str | None, p.described("image")] = None,
    apply: Annotated[Path | None, p.described("apply")] = None,
    as_last: Annotated[bool, p.described("as_last")] = False,
    without: Annotated[Path | None, p.described("without")] = None,
    weights: Annotated[str | Sequence[float] | None, p.described("weights")] = None,
    seed: Annotated[int | None, p.described("checker_seed")] = None,
    queue: p.Queue = None,
    results_dir: p.ResultsDir = None,
    sandbox: p.Sandbox = None,
    jobs: p.Jobs = None,
    fresh: p.Fresh = False,
    max_usd: p.MaxUsd = None,
    model: p.Model = None,
    base_url: p.BaseUrl = None,
    api_key_env: p.ApiKeyEnv = None,
    temperature: p.Temperature = None,
) -> list[Invariant]:
    """Propose invariants of a P program, check them, and rank those that hold."""
    given = dict(locals())
    root = Project.locate(queue).root if queue else Path()
    sources = Sources.read(root / (project or Path()).expanduser(), without and root / without)
    home = locate(sources.folder, results_dir, **{name: given[name] for name in _OPTIONS})
    history = InferenceHistory(Results(home.results), sources)
    paths = [candidates] if isinstance(candidates, Path) else candidates
    entries = [entry for path in paths for entry in files.read(root / path)]
    rubrics, weighed = Scores.read(root / apply).by_name() if apply else {}, Weights.parse(weights)
    # Scores answer the last run's prompt, so they go with its candidates and its bound.
    as_last = as_last or apply is not None
    settings = InferenceSettings.of(given, history.last_settings() | {"proposers": ()} if as_last else {})
    if as_last and not paths and not settings.proposers:
        entries = history.last_entries()
    wanted = settings.proposers or (() if entries or paths else ("templates", "model"))
    with spending(home, "infer") as account, caches.in_use(), watching() as watcher:
        advice = _advice(home, sources, account, watcher, is_needed="model" in settings.proposers)
        inference = Inference(home, sources, settings, history)
        with _recording(inference, account, watcher) as writer:
            entries += tasks.propose(inference, "templates" in wanted, advice if "model" in wanted else None)
            _require_some(len(entries))
            items = tasks.static_gate(inference, entries, advice)
            checked = tasks.aggregate(inference, items)
            invariants = tasks.judge(inference, tasks.rank(checked, weighed, rubrics, advice), advice)
            summary = inference.summary(items)
            stored.write(writer, invariants, summary, export.file(invariants, sources.program))
        table = tables.invariants(invariants).markdown()
        publish_run(home, writer, tables.summary(invariants, summary), table)
        return account.conclude(invariants)


@contextmanager
def _recording(inference: Inference, account: Account, watcher: Watcher) -> Iterator[Writer]:
    """Connects the checker to `sandbox-rep`. If the budget refuses a run, the record ends as interrupted."""
    call = inference.call
    with (
        suppress(_Unfinished),
        manifests.recording(
            Results(inference.project.results), inference.manifest(flow_run.id), None
        ) as writer,
        batching(call.series, ThisMachine(call.at_once), account, watcher) as batcher,
    ):

        def send(specs: Sequence[RunSpec]) -> Iterator[tuple[int, SandboxResult]]:
            for number, result in batcher.as_finished(specs):
                labels = {"stage": "check", "hypothesis_id": specs[number].name}
                writer.add_reps([result.row(specs[number], writer.manifest.run_id, **labels)])
                yield number, result

        call.send = send
        yield writer
        if call.was_refused:
            raise _Unfinished(str(account.refusal))


def _require_some(number: int) -> None:
    if not number:
        raise ResearchError(
            "Nothing to check: there is no candidate. Pass --candidates, or see docs/infer.md."
        )
    if number > limits.MONITORS:
        raise MalformedInput(f"There are over {limits.MONITORS:,} candidates. Check them in parts.")
