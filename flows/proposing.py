"""The `propose` flow."""

from research.flows import parameters as p
from research.flows.base import flow, progress_in_the_ui

from research import tasks
from research.progress import say
from research.results import Proposals
from research.spec import queue as queues
from research.spec.project import Project
from research.spec.queue import Queue


@flow("propose")
def propose(queue: p.Queue = None, *, n_proposals: p.Proposals = None, seed: p.Seed = None) -> Proposals:
    """Append variants from each hypothesis's `space` to the queue."""
    project = Project.locate(queue, seed=seed)
    with progress_in_the_ui():
        loaded = Queue.read(project)
        for entry in loaded.entries:
            if entry.problem:
                say(f"Skipping {entry.problem}.")
        parents = [hypothesis for hypothesis in loaded.hypotheses if hypothesis.space]
        variants = tasks.propose(parents, loaded.hypotheses, n_proposals, project.options.seed or 0)
        appended = queues.append(project.queue, loaded.elements_for(variants.items))
        if not parents:
            say("Nothing to propose: no hypothesis has a `space`. See docs/hypotheses.md.")
        elif not appended:
            say("Nothing to propose: the queue holds every variant already.")
    return Proposals(
        appended=tuple(appended), rejected=variants.refused + len(variants.items) - len(appended)
    )
