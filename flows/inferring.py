"""The `infer` flow."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from prefect.runtime import flow_run
from research.flows import parameters as p
from research.flows.base import flow, spending
from research.flows.batching import batching
from research.flows.hosts import ThisMachine
from research.flows.publishing import ARTIFACT_ROWS, publish_run
from research.flows.watching import Watcher, watching
from research.tasks import infer as tasks

from research import caches, limits
from research.budget.account import Account
from research.errors import MalformedInput, OverBudget, ResearchError, UsageError
from research.infer import candidates as files
from research.infer import keepers, stored
from research.infer.inquiry import Inquiry
from research.infer.ranking import Scores, Weights
from research.infer.settings import Settings, locate
from research.infer.sources import Sources
from research.infer.verdicts import Invariant
from research.progress import say
from research.report import infer_tables
from research.runs.model import RunResult, RunSpec
from research.spec.model_choice import chosen_model
from research.spec.project import Project
from research.store import opening
from research.store.reader import Results

if TYPE_CHECKING:
    from research.infer.advising import Advice

_OPTIONS = ("queue", "sandbox", "jobs", "fresh", "max_usd", "model", "base_url", "api_key_env", "temperature")


def _advice(project: Project, sources: Sources, account: Account, watcher: Watcher) -> "Advice | None":
    if (model := chosen_model(project)) is None:
        say("No model is configured, so none is used.")
        return None
    from research.infer.advising import Advice
    from research.models import Adviser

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
    settings, root = Settings.of(given), Project.locate(queue).root if queue else Path()
    sources = Sources.read(root / (project or "."))
    home = locate(sources.folder, results_dir, **{name: given[name] for name in _OPTIONS})
    paths = [candidates] if isinstance(candidates, Path) else candidates
    entries = [entry for path in paths for entry in files.read(root / path)]
    rubrics, weighed = Scores.read(root / apply).by_name() if apply else {}, Weights.parse(weights)
    with spending(home, "infer") as account, caches.in_use():
        inquiry = Inquiry.of(home, sources, settings)
        manifest = inquiry.manifest(flow_run.id)
        with (
            opening.recording(Results(home.results), manifest, None) as writer,
            watching() as watcher,
            batching(inquiry.series, ThisMachine(home.options.jobs), account, watcher) as batcher,
        ):
            runs: list[dict[str, Any]] = []

            def send(specs: Sequence[RunSpec]) -> list[RunResult | None]:
                results = batcher.run(specs)
                runs.extend(
                    r.row(s, writer.manifest.run_id, stage="check", hypothesis_id=s.name)
                    for s, r in zip(specs, results, strict=True)
                    if r
                )
                if None in results:
                    raise OverBudget(f"{account.refusal} The same command continues.")
                return results

            inquiry.send, advice = send, _advice(home, sources, account, watcher)
            if "model" in settings.proposers and not advice:
                raise UsageError(
                    "To propose with a model, name one: pass --model, or set [model] in research.toml."
                )
            if apply and not paths and not settings.proposers:
                entries = inquiry.last_entries()
            wanted = settings.proposers or (() if entries or paths else ("templates", "model"))
            entries += tasks.propose(inquiry, "templates" in wanted, advice if "model" in wanted else None)
            _require_some(len(entries))
            items = tasks.static_gate(inquiry, entries, advice)
            checked = tasks.aggregate(inquiry, items)
            invariants = tasks.judge(inquiry, tasks.rank(checked, weighed, rubrics, advice), advice)
            summary = inquiry.summary(items)
            writer.add_reps(runs)
            stored.write(writer, invariants, summary, keepers.file(invariants, sources.program))
        table = infer_tables.invariants(invariants[:ARTIFACT_ROWS]).markdown()
        publish_run(home, writer, infer_tables.summary(invariants, summary), table)
        return account.conclude(invariants)


def _require_some(number: int) -> None:
    if not number:
        raise ResearchError(
            "Nothing to check: there is no candidate. Pass --candidates, or see docs/infer.md."
        )
    if number > limits.MONITORS:
        raise MalformedInput(f"There are over {limits.MONITORS:,} candidates. Check them in parts.")
