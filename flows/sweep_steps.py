"""The steps that `sweep` and `plan` share: admitting a queue, and running its rounds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from research import tasks
from research.errors import ResearchError
from research.experiment.pinner import pin
from research.experiment.questions import PinnedQueue
from research.flows.runtime.study import Study
from research.spec.queue import Queue
from research.sweep import announcements, evidence
from research.sweep.round_runs import RoundRuns
from research.sweep.schedule import PlannedRound, RunBudget
from research.sweep.session import Sweep, new_sweep, record_questions


def admit(study: Study, queue: Queue) -> PinnedQueue:
    """Expand the queue's parameter spaces, pin every entry, and stop those that are not worth a sandbox."""
    project = study.project
    queue = queue.extended(tasks.propose(queue.unexpanded, queue.hypotheses, None, 0).items, project)
    if not queue.candidates:
        raise ResearchError(
            f"Nothing to judge: {project.show(project.queue)} holds no hypothesis. See docs/reference/hypotheses.md."
        )
    pinned = pin(project, queue.candidates, study.hosts.pin)
    return tasks.static_gate(pinned.questions, queue.templates).applied_to(pinned)


@contextmanager
def recording(
    study: Study, queue: PinnedQueue
) -> Iterator[tuple[Sweep, RunBudget, Callable[[Sequence[PlannedRound]], None]]]:
    """Record a sweep of this queue. Yield it, its budget of runs, and a function that runs and stores rounds."""
    with study.lock_folder():
        sweep, manifest = new_sweep(study.project, queue, study.flow)
        with study.recording(manifest) as writer:
            if study.flow == "plan":  # A plan measures no change, so it is no attempt at one.
                announcements.announce_sandboxes(sweep)
            else:
                record_questions(writer, sweep.attempts)
                announcements.announce(sweep)
            dispatcher = study.dispatcher
            dispatcher.serve(sweep.series, {attempt.question.runtime.backend for attempt in sweep.attempts})
            budget = RunBudget(sweep, study.started, sum(study.hosts.slots.values()), dispatcher.new_meter())
            runs = RoundRuns(sweep, writer, budget)

            def run_rounds(rounds: Sequence[PlannedRound]) -> None:
                study.watcher.expect(budget.runs, runs.size(rounds))
                dispatcher.run(runs.batches(rounds), until=lambda: budget.out_of_time)

            yield sweep, budget, run_rounds
    evidence.forget()
