"""A benchmark's tasks, besides `sandbox-rep`."""

from research.bench.attempts import BenchStudy
from research.bench.audit import Audit, audit
from research.bench.benchmark import Benchmark, Key
from research.bench.inputs.pinned_spec import PinnedSpec
from research.bench.options import BenchOptions
from research.bench.scores.diff import diff
from research.bench.scores.diff_models import BenchDiff
from research.bench.scores.score import score
from research.bench.scores.score_models import Score
from research.budget.account import Account
from research.tasks.policy import stage, step


def _by_content(**studies: BenchStudy) -> tuple[str, object]:
    """Return a key outside the series' folder of the cache, which is cleared when a study is published."""
    return "bench", {role: study.fingerprint for role, study in studies.items()}


@step("static-gate", title=lambda **_: "static-gate: budget, constraints and drift")
def static_gate(
    benchmark: Benchmark, account: Account, options: BenchOptions
) -> tuple[PinnedSpec, BenchStudy | None]:
    """Refuse what cannot be paid for, is not allowed, or has drifted. Return the pinned spec and the baseline.

    This task is not cached, because it reads the ledger and the host, and asks the model for its version.
    """
    benchmark.require_budget(account, partial=options.partial)
    baseline = benchmark.baseline(options.constraints, options.baseline)
    return benchmark.pinned(account), baseline


@step("propose", title=lambda **_: "propose: tasks and attempts")
def propose(benchmark: Benchmark) -> list[Key]:
    """Return the attempts that have no answer yet. This task is not cached, because only the store knows them."""
    return benchmark.left()


@stage("aggregate", key=_by_content, title=lambda **_: "aggregate: pass rates")
def aggregate(study: BenchStudy) -> Score:
    """Score the stored attempts."""
    return score(study)


@stage("rank", key=_by_content, title=lambda **_: "rank: against the baseline")
def rank(baseline: BenchStudy, study: BenchStudy) -> BenchDiff:
    """Test whether the study is better than the baseline."""
    return diff(baseline, study)


@stage("judge", key=_by_content, title=lambda **_: "judge: audit")
def judge(study: BenchStudy) -> Audit:
    """Search the trajectories for forbidden lookups."""
    return audit(study)
