"""The checks that turn a model's draft into a queue element, or refuse it with a reason."""

import ast
import json
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from research import limits
from research._util.base_model import canonical, digest
from research._util.text import brief, sentence
from research.errors import Rejected
from research.experiment import gate
from research.experiment.questions import Question
from research.proposals.ideas import Idea, IdeaDraft
from research.proposals.topics import Parent, ProjectView
from research.spec.fields import slug
from research.spec.problems import explain, load_toml
from research.store.models import Proposal, ProposalOutcome
from research.workspace import patches
from research.workspace.layers import Workspace

_NAME_LENGTH = 48


@dataclass
class ProposedChange:
    """A proposal from any source. It can still be chosen while it has no `outcome`."""

    id: str
    source: str
    description: str = ""
    draft: IdeaDraft | None = None
    element: dict[str, Any] = field(default_factory=dict)
    patch: bytes = b""
    question: Question | None = None
    outcome: ProposalOutcome | None = None
    reason: str = ""
    output: str = ""
    """The output of the set-up, if that failed."""
    duplicate_of: str | None = None

    def refuse(self, outcome: ProposalOutcome, cause: str, twin: str | None = None) -> None:
        self.outcome, self.reason, self.duplicate_of = outcome, sentence(cause), twin

    def record(self) -> Proposal:
        return Proposal(
            id=self.id,
            source=self.source,
            outcome=self.outcome or "appended",
            reason=self.reason,
            description=self.description,
            parent=self.element.get("parent"),
            duplicate_of=self.duplicate_of,
            repairs=self.draft.repairs if self.draft else None,
            written=self.draft.written if self.draft else json.dumps(self.element.get("treatment")),
        )


class DraftChecker:
    def __init__(self, view: ProjectView, work: Path, variants: Sequence[ProposedChange]) -> None:
        self._view, self._work = view, work
        self._ids = {entry.id for entry in view.queue.entries} | {variant.id for variant in variants}
        self._seen: dict[str, str] = {}
        varied = view.pinned([view.queue.hypothesis(v.element, view.project) for v in variants])
        for question in (*view.questions.values(), *varied):
            self._seen.setdefault(_signature(question), question.id)

    def candidates(self, drafts: Iterable[IdeaDraft]) -> list[ProposedChange]:
        return [self._candidate(draft) for draft in drafts]

    def _candidate(self, draft: IdeaDraft) -> ProposedChange:
        written = json.loads(draft.written)
        given = written if isinstance(written, dict) else {}
        description = brief(str(given.get("description") or ""), 4000)
        name = self._name(slug(str(given.get("id") or "")) or description)
        candidate = ProposedChange(name, draft.source, description, draft)
        try:
            self._build(candidate, Idea.model_validate(written), draft.topic)
        except ValidationError as error:
            candidate.refuse("malformed", f"it does not fit the schema: {explain(error)}")
        except UnicodeError:
            candidate.refuse("malformed", "it holds half of a surrogate pair; write whole characters")
        except Rejected as error:
            candidate.refuse("rejected", str(error))
        broken = digest([given.get("treatment"), candidate.reason])
        twin = self._seen.setdefault(_signature(candidate.question) if candidate.question else broken, name)
        if twin != name:
            candidate.refuse("duplicate", f"it makes the same change as {twin}", twin)
        return candidate

    def _name(self, words: str) -> str:
        stem = slug(words)
        stem = (stem if len(stem) <= _NAME_LENGTH else stem[:_NAME_LENGTH].rpartition("-")[0]) or "proposal"
        names = (f"{stem}-{number}" if number > 1 else stem for number in range(1, len(self._ids) + 2))
        self._ids.add(name := next(name for name in names if name not in self._ids))
        return name

    def _build(self, candidate: ProposedChange, idea: Idea, topic: int) -> None:
        view = self._view
        start = view.topics[topic].question
        workspace = idea.treatment.laid_over(start.baseline.workspace)
        env = start.baseline.env | idea.treatment.env
        paths = workspace.differences(start.baseline.workspace)
        variables = [name for name, _ in env.items() - start.baseline.env.items()]
        if not paths and not variables:
            raise Rejected(f"the treatment {gate.NO_CHANGE}")
        parent = _parent(view.topics[topic].parents, idea.parent, paths, variables)
        candidate.patch = patches.between(start.baseline.workspace, workspace, start.repository_prefix)
        path = f"patches/{candidate.id}-{digest(workspace.layer)[:8]}.patch"
        patch_name = path if candidate.patch else None
        treatment = {"env": {name: env[name] for name in sorted(variables)}, "patch": patch_name}
        candidate.element = {
            "id": candidate.id,
            "description": candidate.description,
            **({"parent": parent.id} if parent.id else {}),
            "proposedBy": "model",
            "treatment": {key: value for key, value in treatment.items() if value},
            "tags": [candidate.source],
        }
        trial = dict(candidate.element["treatment"])
        if candidate.patch:  # Nothing is written to the project until the proposal is taken.
            trial["patch"] = str(self._work / f"{candidate.id}.patch")
            Path(trial["patch"]).write_bytes(candidate.patch)
        candidate.question = view.pin(
            view.queue.hypothesis(candidate.element | {"treatment": trial}, view.project)
        )

    def forget(self, candidates: Iterable[ProposedChange]) -> None:
        """Stop treating these as seen, so that a repair which repeats a broken proposal also gets its diagnostic."""
        gone = {candidate.id for candidate in candidates}
        self._seen = {signature: name for signature, name in self._seen.items() if name not in gone}


def _parent(parents: Sequence[Parent], named: str | None, paths: list[str], variables: list[str]) -> Parent:
    """Return a parent that permits the change, preferably the named one. The gate checks it again later."""
    ordered = sorted(parents, key=lambda parent: parent.id != named)
    wanted = len(paths) + len(variables)
    for parent in ordered:
        if len(gate.permitted(parent.question.hypothesis, parent.mutable, paths, variables)) == wanted:
            return parent
    return ordered[0]


def _signature(question: Question) -> str:
    """Return a hash that is equal for changes that differ only in layout or comments."""
    workspace = question.treatment.workspace
    files = {path: _meaning(workspace, path) for path in question.changed_paths}
    return digest([question.group, question.hypothesis.metrics[0].name, files, question.treatment.env])


def _meaning(workspace: Workspace, path: str) -> str:
    suffix = Path(path).suffix.lower()
    file = workspace.file(path) if suffix in (".py", ".json", ".toml") else None
    if file and len(file.content) <= limits.PARSED_FILE_BYTES:
        with (
            suppress(SyntaxError, ValueError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            if suffix == ".py":
                return ast.dump(ast.parse(file.content))
            return canonical(
                json.loads(file.content) if suffix == ".json" else load_toml(file.content.decode())
            )
    return workspace.entry(path)
