"""The `propose` flow."""

from research.flows import parameters as p
from research.flows.base import flow, progress_in_the_ui

from research import tasks
from research.progress import say
from research.results import Proposals
from research.spec import queue as queues
from research.spec.project import Project
from research.spec.queue import Queue
from research.text import count


def append_variants(project: Project, n: int | None) -> Proposals:
    queue = Queue.read(project)
    parents = [hypothesis for hypothesis in queue.hypotheses if hypothesis.space]
    variants = tasks.propose(parents, queue.hypotheses, n, project.options.seed or 0)
    appended = queues.append(project.queue, queue.elements_for(variants.items)) if variants.items else []
    with progress_in_the_ui():
        for entry in queue.entries:
            if entry.problem:
                say(f"Skipping {entry.problem}.")
        if appended:
            say(f"Appended {count(len(appended), 'variant')} to {project.show(project.queue)}.")
        else:
            cause = "the queue holds every variant already" if parents else "no hypothesis has a `space`"
            say(f"Nothing to propose: {cause}.")
    return Proposals(
        appended=tuple(appended), rejected=variants.refused + len(variants.items) - len(appended)
    )


@flow("propose")
def propose(queue: p.Queue = None, *, n_proposals: p.Proposals = None, seed: p.Seed = None) -> Proposals:
    """Append variants from each hypothesis's `space` to the queue."""
    return append_variants(Project.locate(queue, seed=seed), n_proposals)
