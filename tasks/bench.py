"""The other five tasks, as a benchmark has them. The store says what is done, so none of them is cached."""

from research.tasks.policy import step

from research import audit
from research.bench import diffing, scoring, stored
from research.bench.attempts import BenchRun
from research.bench.job import Job, Key
from research.bench.pinning import Pinned
from research.budget.account import Account
from research.store.reader import Results


@step("static-gate", title=lambda **_: "static-gate: budget, constraints and drift")
def static_gate(
    job: Job, account: Account, constraints: str | None, baseline: str | None, partial: bool
) -> tuple[Pinned, BenchRun | None]:
    """Refuse what cannot be paid for, is not allowed, or is no longer what was frozen."""
    job.require_budget(account, partial=partial)
    against = job.baseline(constraints, baseline)
    return job.pinned(account), against


@step("propose", title=lambda **_: "propose: tasks and attempts")
def propose(job: Job) -> list[Key]:
    """The attempts that have no answer yet."""
    return job.left()


@step("aggregate", title=lambda **_: "aggregate: pass rates")
def aggregate(results: Results, run_id: str) -> tuple[BenchRun, scoring.Score]:
    """Score the stored attempts."""
    run = stored.load(results, run_id)
    return run, scoring.score(run)


@step("rank", title=lambda **_: "rank: against the baseline")
def rank(baseline: BenchRun, run: BenchRun) -> diffing.Diff:
    """Say whether this run is better than the baseline."""
    return diffing.diff(baseline, run)


@step("judge", title=lambda **_: "judge: audit")
def judge(run: BenchRun) -> audit.Audit:
    """Look through the trajectories for forbidden lookups."""
    return audit.audit(run)
