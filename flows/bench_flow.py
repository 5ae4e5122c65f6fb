"""The `bench` flow."""

from collections.abc import Sequence
from functools import partial

from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.tasks import bench as tasks

from research._util.progress import say
from research._util.text import count
from research.bench.benchmark import Benchmark, Key, Recording
from research.bench.options import BenchOptions
from research.bench.report import tables
from research.bench.score import Score
from research.errors import ResearchError
from research.execution.run import RunSpec, SandboxResult

_AT_ONCE = 2000
"""Run specs hold their prompts, so they are made in batches."""


def _attempt(study: Study, keys: Sequence[Key], recording: Recording) -> None:
    for start in range(0, len(keys), _AT_ONCE):
        part = keys[start : start + _AT_ONCE]
        specs = recording.specs(part)
        if not study.dispatch(specs, partial(_store, recording, part, specs)):
            break


def _store(
    recording: Recording, keys: Sequence[Key], specs: Sequence[RunSpec], index: int, result: SandboxResult
) -> None:
    recording.add(keys[index], specs[index], result)


@flow("bench")
def bench(options: BenchOptions) -> Score:
    """Run a frozen benchmark, or what is left of it, and score it."""
    job = Benchmark.open(options.frozen, **options.shared_values)
    with Study("bench", job.project, job.cap()) as study:
        pinned, against = tasks.static_gate(
            job, study.account, options.constraints, options.baseline, options.partial
        )
        manifest, prepare = job.manifest(pinned)
        with study.recording(manifest, job.earlier, prepare) as writer:
            recording = job.recording(pinned, writer)
            keys = tasks.propose(job)
            sandboxes = ", ".join(dict.fromkeys(ready.runtime.backend for ready in pinned.tasks))
            say(
                f"{count(len(keys), 'attempt')} to make on {count(len(pinned.tasks), 'task')}. Sandbox: {sandboxes}."
                if keys
                else "This run is finished, and here is its stored score. --fresh starts another."
            )
            _attempt(study, keys, recording)
        run, score = tasks.aggregate(study.results, writer.manifest.run_id)
        if unclean := sum(attempt.state != "clean" for attempt in tasks.judge(run).attempts):
            say(f"The audit finds {count(unclean, 'attempt')} not clean. See `research audit`.")
        if against:
            try:
                say(tables.diff_summary(tasks.rank(against, run)))
            except ResearchError as error:
                say(f"It cannot be compared with the baseline. {error}")
        study.publish(tables.summary(score), tables.score(score).markdown())
        return study.account.conclude(score)
