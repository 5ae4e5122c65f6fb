"""The `sweep` flow, and its two halves, `screen` and `validate`."""

import time
from collections.abc import Callable
from functools import partial

from research import tasks
from research._util.progress import say
from research.experiment.questions import PinnedQueue
from research.flows.propose_flow import append_proposals, how_many
from research.flows.runtime import notifications
from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.flows.sweep_steps import admit, recording
from research.llm.choice import chosen_model
from research.spec.frozen_file import FrozenFile
from research.spec.project import Project
from research.spec.queue import Queue
from research.spec.settings import ModelSettings
from research.store.models import Screening, Verdict
from research.sweep import announcements, frozen_queue
from research.sweep.judge import Judgement
from research.sweep.options import ScreenOptions, SweepOptions, ValidateOptions
from research.sweep.screenings import screenings


def measure(
    study: Study,
    queue: Queue,
    model: ModelSettings | None = None,
    check: Callable[[PinnedQueue], None] = lambda _: None,
) -> Judgement:
    """Take a queue through the six stages. `check` can refuse it once it is pinned."""
    study.started = time.monotonic()  # --max-time does not count the time that a model took to propose.
    block = notifications.notifier(study.project.options.notify)
    admitted = admit(study, queue)  # propose, static-gate
    check(admitted)
    with recording(study, admitted) as (sweep, budget, run_rounds):
        while sweep.attempts and (rounds := tasks.rank(sweep, budget.allowance()).items):
            run_rounds(rounds)  # sandbox-rep
        study.account.refusal = budget.refusal(sweep) or study.account.refusal
        judgement = tasks.judge(sweep, tasks.aggregate(sweep)).decided_in(sweep)
        if model and model.explain and sweep.attempts:
            from research.flows.model_steps import explained

            judgement = explained(study, sweep, judgement, model)
        study.writer.add_verdicts(judgement.verdicts, judgement.standings)
    summary, table = announcements.outcome(study.writer, judgement.verdicts, budget.watch_runs)
    place = study.publish(summary, table, with_report=bool(sweep.attempts))
    notifications.announce(study, judgement.verdicts, summary, place, block)
    return judgement


@flow("sweep")
def sweep(options: SweepOptions) -> list[Verdict]:
    """Screen every hypothesis in the queue, confirm the promising ones, and give the verdicts, best first."""
    given, checks = options.shared_values, []
    if path := options.frozen:
        file = FrozenFile.read(path)
        given = frozen_queue.options(path, file) | {"propose": 0} | given
        checks.append(partial(frozen_queue.check, path, file))
    project = Project.locate(**given)
    model = chosen_model(project)
    with Study("sweep", project) as study:
        if n := how_many(project, model):
            append_proposals(study, model, n)
            if study.account.refusal and not Queue.read(project).candidates:
                return study.account.conclude([])
        elif not model:
            say("No model is configured, so none is used.")
        return study.account.conclude(list(measure(study, Queue.read(project), model, *checks).verdicts))


@flow("screen")
def screen(options: ScreenOptions) -> list[Screening]:
    """Rank the queue on a few runs each. Nothing is confirmed until `validate`."""
    with Study("screen", options.locate()) as study:
        return study.account.conclude(list(screenings(measure(study, Queue.read(study.project)))))


@flow("validate")
def validate(options: ValidateOptions) -> list[Verdict]:
    """Confirm on fresh runs what the last `screen` found promising or, without one, every hypothesis."""
    project = options.locate()
    model = chosen_model(project)
    with Study("validate", project) as study:
        return study.account.conclude(list(measure(study, Queue.read(project), model).verdicts))
