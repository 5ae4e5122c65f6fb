"""The `plan` flow."""

from research.errors import ResearchError
from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.flows.sweep_steps import admit, recording
from research.spec.queue import Queue
from research.store.models import Plan
from research.sweep.options import PlanOptions
from research.sweep.plan import plans, rounds


@flow("plan")
def plan(options: PlanOptions) -> list[Plan]:
    """Run each baseline against itself, and say what a sweep can find and what it will cost."""
    with Study("plan", options.locate()) as study:
        admitted = admit(study, Queue.read(study.project))
        if not admitted.questions:
            raise ResearchError(
                f"Nothing to plan: no hypothesis passes the gate. The first: {admitted.stopped[0].reason}"
            )
        with recording(study, admitted) as (sweep, budget, run_rounds):
            run_rounds(rounds(sweep, options.rounds))
            study.account.refusal = budget.stopped_by
            return study.account.conclude(plans(sweep, sum(study.hosts.slots.values())))
