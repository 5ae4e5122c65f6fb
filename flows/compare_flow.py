"""The `compare` flow."""

from collections.abc import Sequence
from pathlib import Path

from research.flows.runtime import parameters as p
from research.flows.runtime.flow import flow, spending
from research.flows.sweep_flow import measure

from research._util.progress import say
from research.store.models import Comparison
from research.sweep.comparison import Revisions


@flow("compare")
def compare(
    base: str,
    head: str | None = None,
    command: Sequence[str] = (),
    *,
    repository: Path | None = None,
    merge_base: bool = True,
    metric: str | None = None,
    direction: str | None = None,
    metrics_from: str | None = None,
    tolerance: float | str | None = None,
    setup: Sequence[Sequence[str]] = (),
    setup_network: bool = False,
    image: str | None = None,
    timeout: float | str | None = None,
    allow_unread: bool | None = None,
    results_dir: p.ResultsDir = None,
    sandbox: p.Sandbox = None,
    jobs: p.Jobs = None,
    seed: p.Seed = None,
    fresh: p.Fresh = False,
    alpha: p.Alpha = None,
    reps: p.Reps = None,
    max_reps: p.MaxReps = None,
    max_runs: p.MaxRuns = None,
    max_time: p.MaxTime = None,
    max_usd: p.MaxUsd = None,
) -> Comparison:
    """Say whether `head`, by default the working tree, runs a command faster or slower than `base`."""
    revisions = Revisions.resolve(repository or Path.cwd(), base, head, merge_base=merge_base)
    test = {"alpha": alpha, "reps": reps, "max_reps": max_reps, "seed": seed, "fresh": fresh}
    budget = {"max_runs": max_runs, "max_time": max_time, "max_usd": max_usd}
    project = revisions.project(
        results_dir, sandbox=sandbox, jobs=jobs, allow_unread=allow_unread, **test, **budget
    )
    queue = revisions.queue(
        project,
        command,
        metric=metric,
        direction=direction,
        tolerance=tolerance,
        scenario={"metricsFrom": metrics_from, "timeout": timeout},
        more={
            "sandboxImage": image,
            "setup": {"commands": setup, "network": setup_network} if setup else None,
        },
    )
    say("Baseline:  {}\nTreatment: {}".format(*revisions.describe()))
    with spending(project, "compare") as account:
        (verdict,) = measure(project, queue, account).verdicts
        smallest = queue.hypotheses[0].metrics[0].min_effect if tolerance else None
        return account.conclude(revisions.answer(verdict, smallest))
