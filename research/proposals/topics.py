"""What proposals can start from: each baseline of the project, with what may be changed in it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from research._util.base_model import digest
from research.errors import Rejected, ResearchError
from research.experiment import gate
from research.experiment.pinner import Pinner, PinRuntime
from research.experiment.questions import Question
from research.sandbox.contract import Runtime, RuntimeRequest
from research.spec.hypothesis import Hypothesis
from research.spec.project import CONFIG, Project
from research.spec.queue import Queue

_DEFAULTS = {"id": "research-toml", "description": "The defaults in research.toml.", "treatment": {}}
_UNUSED = Runtime(backend="none", label="none", fingerprint="")


@dataclass(frozen=True)
class Parent:
    id: str | None
    """The hypothesis's id, or `None` for the defaults in research.toml."""
    question: Question
    mutable: Sequence[str]


@dataclass(frozen=True)
class Topic:
    """A group of parents that share a baseline and scenarios."""

    parents: Sequence[Parent]

    @property
    def question(self) -> Question:
        return self.parents[0].question


class ProjectView:
    """A snapshot of the project, so that all proposals are made and checked on the same files."""

    def __init__(self, project: Project, queue: Queue, pin_runtime: PinRuntime) -> None:
        self.project, self.queue = project, queue
        defaults = None
        with suppress(ValueError):
            defaults = queue.hypothesis(_DEFAULTS | {"proposedBy": "model"}, project)
        hypotheses = [*queue.hypotheses, *filter(None, [defaults])]
        self.secrets = sorted({name for hypothesis in hypotheses for name in hypothesis.secrets})

        def runtime(override: str | None, request: RuntimeRequest) -> Runtime:
            """Pin a runtime only if there is a set-up to try, since nothing else needs an engine or an image."""
            return pin_runtime(override, request) if any(h.setup for h in hypotheses) else _UNUSED

        self._pinner = Pinner(project, hypotheses, runtime)
        self._problems: list[str] = []
        self.questions = {q.id: q for q in self.pinned(queue.hypotheses)}
        templates = {hypothesis.id for hypothesis in queue.templates}
        parents = [
            Parent(name, question, gate.mutable(question.hypothesis, None if name in templates else question))
            for name, question in self.questions.items()
            if question.hypothesis.proposed_by == "person"
        ]
        if defaults and defaults.mutable and not any(parent.mutable for parent in parents):
            parents = [Parent(None, question, defaults.mutable) for question in self.pinned([defaults])]
        self.topics = _topics([parent for parent in parents if parent.mutable])
        if not self.topics:
            cause = self._problems[0] if self._problems else "nothing says what it may change"
            raise ResearchError(
                f"The model has nothing to start from: {cause}. Add a hypothesis to the queue, or set "
                f"`scenarios`, `metrics` and `mutable` in {CONFIG}."
            )

    def pin(self, hypothesis: Hypothesis) -> Question:
        return self._pinner.question(hypothesis, 0)

    def pinned(self, hypotheses: Sequence[Hypothesis]) -> list[Question]:
        questions = []
        for hypothesis in hypotheses:
            try:
                questions.append(self.pin(hypothesis))
            except Rejected as error:
                self._problems.append(f"in {hypothesis.id}, {error}")
        return questions


def _topics(parents: Sequence[Parent]) -> list[Topic]:
    groups: dict[str, dict[str, Parent]] = defaultdict(dict)
    for parent in parents:
        hypothesis = parent.question.hypothesis
        terms = digest([hypothesis.metrics, sorted(parent.mutable), hypothesis.protected])
        groups[parent.question.baseline_seal].setdefault(terms, parent)
    return [Topic(list(group.values())) for group in groups.values()]
