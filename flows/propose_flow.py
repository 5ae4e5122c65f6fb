"""The `propose` flow."""

from collections.abc import Sequence

from research import tasks
from research._util.progress import say
from research._util.text import some
from research.errors import ResearchError
from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.llm.choice import chosen_model
from research.proposals import history, selection
from research.proposals.candidates import ProposedChange
from research.spec.project import Project
from research.spec.queue import Queue
from research.spec.settings import ModelSettings
from research.store.models import Proposals
from research.store.reader import Results
from research.sweep.options import ProposeOptions
from research.sweep.report import proposals as summaries

MODEL_PROPOSALS = 4
"""How many proposals a model adds by default."""


def how_many(project: Project, model: ModelSettings | None) -> int:
    """Return how many proposals a sweep appends first. By default, none while a model's last ideas lack a verdict."""
    if project.options.propose is not None or model is None:
        return project.options.propose or 0
    if waiting := history.waiting(Results(project.results), Queue.read(project)):
        say(f"The model is not asked for more until these have a verdict: {some(waiting)}.")
        return 0
    return MODEL_PROPOSALS


def _variants(project: Project, queue: Queue, n: int | None) -> tuple[list[ProposedChange], int]:
    parents = [hypothesis for hypothesis in queue.hypotheses if hypothesis.space]
    variants = tasks.propose(parents, queue.hypotheses, n, project.options.seed or 0)
    elements = queue.elements_for(variants.items)
    return [
        ProposedChange(e["id"], selection.SPACE, e["description"], element=e) for e in elements
    ], variants.refused


def append_proposals(study: Study, model: ModelSettings | None, n: int | None) -> Proposals:
    """Append proposals to the queue. Trouble with the model is reported, and stops nothing else."""
    project = study.project
    queue = Queue.read(project)
    variants, passed_over = _variants(project, queue, n)
    ideas: Sequence[ProposedChange] = ()
    failures: dict[str, str] = {}
    if model:
        from research.flows.model_steps import ideate

        try:
            ideas, failures = ideate(study, queue, model, variants, n or MODEL_PROPOSALS)
        except ResearchError as error:
            if error.exit_code != 1:
                raise
            failures = {"model": str(error)}
    chosen = (
        selection.choose([*ideas, *variants], n)
        if n
        else [*selection.choose(ideas, MODEL_PROPOSALS), *variants]
    )
    selection.append(project, chosen)
    proposals = selection.conclude(
        project,
        [*ideas, *variants],
        chosen,
        passed_over=passed_over,
        model=model.name if model else None,
        failures=failures,
    )
    for line in summaries.lines(proposals, project, queue):
        say(line)
    return proposals


@flow("propose")
def propose(options: ProposeOptions) -> Proposals:
    """Append variants from each hypothesis's `space`, and a model's ideas if one is configured, to the queue."""
    project = options.locate()
    model = chosen_model(project, key_is_enough=True)
    with Study("propose", project) as study:
        return study.account.conclude(append_proposals(study, model, options.n_proposals))
