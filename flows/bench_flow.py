"""The `bench` flow."""

from research._util.progress import say
from research._util.text import count
from research.bench.benchmark import Benchmark
from research.bench.options import BenchOptions
from research.bench.report import tables, words
from research.bench.scores.score_models import Score
from research.bench.stored import load
from research.errors import ResearchError
from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.tasks import bench as tasks


@flow("bench")
def bench(options: BenchOptions) -> Score:
    """Run a frozen benchmark, or what is left of it, and score it."""
    benchmark = Benchmark.open(options.frozen, **options.shared_values)
    with Study("bench", benchmark.project, benchmark.cap()) as study:
        pinned, baseline = tasks.static_gate(benchmark, study.account, options)
        manifest, prepare = benchmark.manifest(pinned)
        with study.recording(manifest, benchmark.earlier, prepare) as writer:
            recorder = benchmark.recorder(pinned, writer)
            for specs, store in recorder.batches(tasks.propose(benchmark)):
                if not study.dispatch(specs, store):  # sandbox-rep
                    break
        stored = load(study.results, writer.manifest.run_id)
        score = tasks.aggregate(stored)
        if unclean := len(stored.attempts) - tasks.judge(stored).clean:
            say(f"The audit finds {count(unclean, 'attempt')} not clean. See `research audit`.")
        if baseline:
            try:
                say(words.against_baseline(tasks.rank(baseline, stored)))
            except ResearchError as error:
                say(f"It cannot be compared with the baseline. {error}")
        study.publish(words.summary(score), tables.score(score).markdown())
        return study.account.conclude(score)
