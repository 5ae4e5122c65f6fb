"""The other five tasks, as a benchmark has them. The store says what is done, so none of them is cached."""

from research.tasks.policy import step

from research.bench import audit, diff, score, stored
from research.bench.attempts import BenchStudy
from research.bench.benchmark import Benchmark, Key
from research.bench.pinned_spec import PinnedSpec
from research.budget.account import Account
from research.store.reader import Results


@step("static-gate", title=lambda **_: "static-gate: budget, constraints and drift")
def static_gate(
    job: Benchmark, account: Account, constraints: str | None, baseline: str | None, partial: bool
) -> tuple[PinnedSpec, BenchStudy | None]:
    """Refuse what cannot be paid for, is not allowed, or is no longer what was frozen."""
    job.require_budget(account, partial=partial)
    against = job.baseline(constraints, baseline)
    return job.pinned(account), against


@step("propose", title=lambda **_: "propose: tasks and attempts")
def propose(job: Benchmark) -> list[Key]:
    """The attempts that have no answer yet."""
    return job.left()


@step("aggregate", title=lambda **_: "aggregate: pass rates")
def aggregate(results: Results, run_id: str) -> tuple[BenchStudy, score.Score]:
    """Score the stored attempts."""
    run = stored.load(results, run_id)
    return run, score.score(run)


@step("rank", title=lambda **_: "rank: against the baseline")
def rank(baseline: BenchStudy, run: BenchStudy) -> diff.BenchDiff:
    """Say whether this run is better than the baseline."""
    return diff.diff(baseline, run)


@step("judge", title=lambda **_: "judge: audit")
def judge(run: BenchStudy) -> audit.Audit:
    """Look through the trajectories for forbidden lookups."""
    return audit.audit(run)
