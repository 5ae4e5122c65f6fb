"""`sandbox-rep`, which is the same in every flow."""

from prefect.runtime import task_run
from research.tasks.policy import stage

from research.runs import pool
from research.runs.model import RunResult, RunSpec


@stage(
    "sandbox-rep",
    key=lambda spec: (spec.slot.series, [spec.subject, spec.slot, spec.scenario.id]),
    title=lambda spec: spec.name,
)
def sandbox_rep(spec: RunSpec) -> RunResult:
    """Run one command once, in a fresh sandbox. A crash or a timeout is a result."""
    return pool.run(spec).model_copy(update={"retried": task_run.run_count > 1})
