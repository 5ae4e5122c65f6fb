"""The `bench` flow."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from prefect.runtime import flow_run
from research.flows.runtime import parameters as p
from research.flows.runtime.dispatcher import batching
from research.flows.runtime.flow import flow, spending
from research.flows.runtime.hosts import ThisMachine
from research.flows.runtime.publish import publish_run
from research.flows.runtime.watcher import watching
from research.tasks import bench as tasks

from research._util.progress import say
from research._util.text import count
from research.bench.benchmark import Benchmark, Key, Recording
from research.bench.report import tables
from research.bench.score import Score
from research.budget.account import Account
from research.errors import OverBudget, ResearchError
from research.execution import caches
from research.store.reader import Results

_AT_ONCE = 2000
"""Run specs hold their prompts, so they are made in batches."""


def _attempt(keys: Sequence[Key], recording: Recording, account: Account, jobs: int) -> None:
    series = recording.writer.manifest.run_id
    with watching() as watcher, batching(series, ThisMachine(jobs), account, watcher) as batcher:
        for start in range(0, len(keys), _AT_ONCE):
            specs = recording.specs(keys[start : start + _AT_ONCE])
            for number, result in batcher.as_finished(specs):
                recording.add(keys[start + number], specs[number], result)
            if account.refusal:
                raise account.refusal


@flow("bench")
def bench(
    frozen: Annotated[Path | None, p.described("frozen")] = None,
    *,
    constraints: Annotated[str | None, p.described("constraints")] = None,
    baseline: Annotated[str | None, p.described("baseline")] = None,
    partial: Annotated[bool, p.described("partial")] = False,
    queue: p.Queue = None,
    results_dir: p.ResultsDir = None,
    jobs: p.Jobs = None,
    fresh: p.Fresh = False,
    max_usd: p.MaxUsd = None,
) -> Score:
    """Run a frozen benchmark, or what is left of it, and score it."""
    job = Benchmark.open(frozen, queue, results_dir=results_dir, jobs=jobs, fresh=fresh, max_usd=max_usd)
    project = job.project
    with spending(project, "bench", job.cap()) as account, caches.in_use():
        pinned, against = tasks.static_gate(job, account, constraints, baseline, partial)
        with suppress(OverBudget), job.recording(pinned, flow_run.id) as recording:
            keys = tasks.propose(job)
            sandboxes = ", ".join(dict.fromkeys(ready.runtime.backend for ready in pinned.tasks))
            say(
                f"{count(len(keys), 'attempt')} to make on {count(len(pinned.tasks), 'task')}. Sandbox: {sandboxes}."
                if keys
                else "This run is finished, and here is its stored score. --fresh starts another."
            )
            _attempt(keys, recording, account, project.options.jobs)
        run, score = tasks.aggregate(Results(project.results), recording.writer.manifest.run_id)
        if unclean := sum(attempt.state != "clean" for attempt in tasks.judge(run).attempts):
            say(f"The audit finds {count(unclean, 'attempt')} not clean. See `research audit`.")
        if against:
            try:
                say(tables.diff_summary(tasks.rank(against, run)))
            except ResearchError as error:
                say(f"It cannot be compared with the baseline. {error}")
        publish_run(project, recording.writer, tables.summary(score), tables.score(score).markdown())
        return account.conclude(score)
