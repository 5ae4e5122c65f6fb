"""What can be refused without spending a sandbox."""

import posixpath
import sys
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from pathspec import GitIgnoreSpec

from research._util.base_model import Frozen, digest
from research._util.text import brief, printable, some
from research.errors import Rejected
from research.experiment import syntax
from research.experiment.questions import PinnedQueue, Question, Stopped
from research.spec.hypothesis import Hypothesis, is_dockerfile

NO_CHANGE = "has the same files and variables as its baseline"


class Ruling(Frozen):
    stop: Stopped | None = None
    warnings: tuple[str, ...] = ()


class Rulings(Frozen):
    by_id: dict[str, Ruling]

    def applied_to(self, batch: PinnedQueue) -> PinnedQueue:
        ruled = [(question, self.by_id[question.id]) for question in batch.questions]
        return PinnedQueue(
            questions=tuple(
                q.model_copy(update={"warnings": r.warnings}) for q, r in ruled if r.stop is None
            ),
            stopped=(*batch.stopped, *(ruling.stop for _, ruling in ruled if ruling.stop)),
        )


def key(questions: Sequence[Question], templates: Sequence[Hypothesis]) -> str:
    """Covers all that `rule` looks at."""
    return digest([sys.version, [(q.seal, q.position, q.hypothesis) for q in questions], templates])


def rule(questions: Sequence[Question], templates: Sequence[Hypothesis]) -> Rulings:
    by_id = {question.id: question for question in questions}
    parents = {hypothesis.id: hypothesis for hypothesis in (*templates, *(q.hypothesis for q in questions))}
    first: dict[str, str] = {}
    rulings = {}
    for question in questions:
        hypothesis, position = question.hypothesis, question.position
        try:
            paths = question.changed_paths
            notes = _warnings(question, paths)
            _check_change(question, paths)
            if hypothesis.proposed_by == "model":
                parent = parents.get(hypothesis.parent or "")
                while parent and parent.proposed_by == "model":  # What a model changed permits nothing.
                    parent = parents.get(parent.parent or "")
                _check_permissions(question, paths, parent, by_id)
        except Rejected as error:
            rulings[question.id] = Ruling(stop=Stopped.of(hypothesis, position, "rejected", str(error)))
            continue
        twin = first.setdefault(question.seal, question.id)
        if twin == question.id:
            rulings[question.id] = Ruling(warnings=notes)
        else:
            stop = Stopped.of(hypothesis, position, "duplicate", f"it makes the same change as {twin}")
            rulings[question.id] = Ruling(stop=stop.model_copy(update={"duplicate_of": twin}))
    return Rulings(by_id=rulings)


def check_proposal(question: Question) -> None:
    """For a change that no person made, outside any queue. Raises `Rejected`. To be no change is no fault here."""
    if paths := question.changed_paths:
        _check_change(question, paths)
        _check_permissions(question, paths, None, {})


def _check_change(question: Question, paths: Sequence[str]) -> None:
    if not paths and not question.changed_variables:
        unseen = ", apart from files that runs never get" * (
            question.treatment.commit != question.baseline.commit
        )
        raise Rejected(f"the treatment {NO_CHANGE}{unseen}")
    if undecodable := [path for path in paths if printable(path) != path or "\n" in path]:
        raise Rejected(f"the name of {some(undecodable)} is not printable UTF-8; rename the file")
    image = question.hypothesis.sandbox_image
    if (
        image
        and is_dockerfile(image)
        and question.runtime.image_digest
        and posixpath.normpath(image) in paths
    ):
        raise Rejected(
            f"the treatment changes {image}, but both arms run in one image; make the change in `setup`"
        )
    for path in paths:
        problem = syntax.problem(question.treatment.workspace, path)
        # A file that did not parse before, such as JSON with comments, is read by something else.
        if (
            problem
            and not syntax.problem(question.baseline.workspace, path)
            and not _is_fixture(question, path)
        ):
            raise Rejected(f"the file {path} does not parse: {brief(problem)}")


def _is_fixture(question: Question, path: str) -> bool:
    """Commits add broken files on purpose, for their tests."""
    return question.treatment.commit is not None and bool(matching(question.hypothesis.protected, [path]))


@lru_cache(maxsize=64)
def _spec(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


def matching(patterns: tuple[str, ...], paths: Sequence[str]) -> list[str]:
    try:
        return [path for path in paths if _spec(patterns).match_file(path)]
    except ValueError as error:
        raise Rejected(f"a pattern in `protected` or `mutable` is wrong: {error}") from None


def mutable(parent: Hypothesis, pinned: Question | None) -> Sequence[str]:
    """What a model may change under this parent. A template is not `pinned`, since it has blanks."""
    if parent.mutable is not None:
        return parent.mutable
    if pinned:
        return [*pinned.changed_paths, *pinned.changed_variables, *parent.space]
    return [*map(posixpath.normpath, parent.treatment.files), *parent.treatment.env, *parent.space]


def permitted(
    own: Hypothesis, by_default: Sequence[str], paths: Sequence[str], variables: Sequence[str] = ()
) -> list[str]:
    """Which of these a model may change. `mutable` holds patterns, and its default holds plain names."""
    if own.mutable is None:
        names = [name for name in (*paths, *variables) if name in by_default]
    else:
        names = matching(own.mutable, paths) + [
            v for v in variables if any(fnmatchcase(v, p) for p in own.mutable)
        ]
    protected = set(matching(own.protected, [name for name in names if name not in variables]))
    return [name for name in names if name not in protected]


def _check_permissions(
    question: Question, paths: Sequence[str], parent: Hypothesis | None, questions: Mapping[str, Question]
) -> None:
    """A model's candidate cannot change how it is measured. Reading the queue has checked its other keys."""
    own = question.hypothesis
    if protected := matching(own.protected, paths):
        raise Rejected(f"a model's proposal cannot change the protected {some(protected)}")
    variables = question.changed_variables
    names = mutable(parent, questions.get(parent.id)) if parent and own.mutable is None else ()
    allowed = set(permitted(own, names, paths, variables))
    if outside := [name for name in (*paths, *variables) if name not in allowed]:
        raise Rejected(f"a model's proposal may change only what is `mutable`, and {some(outside)} is not")


def _warnings(question: Question, paths: Sequence[str]) -> tuple[str, ...]:
    if protected := matching(question.hypothesis.protected, paths):
        return (f"It changes the protected {some(protected)}, so the two arms may not be measured alike.",)
    return ()
