"""The static gate, which refuses changes that are not worth a sandbox."""

import posixpath
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from pathspec import GitIgnoreSpec

from research._util.base_model import Frozen, digest
from research._util.text import brief, printable, some
from research.errors import Rejected
from research.experiment import syntax
from research.experiment.questions import PinnedArm, PinnedBaseline, PinnedQueue, Question, Stopped
from research.spec.hypothesis import Hypothesis, Shared, is_dockerfile

NO_CHANGE = "has the same files and variables as its baseline"


class Ruling(Frozen):
    stop: Stopped | None = None
    warnings: tuple[str, ...] = ()


class Rulings(Frozen):
    by_id: dict[str, Ruling]

    def applied_to(self, queue: PinnedQueue) -> PinnedQueue:
        ruled = [(question, self.by_id[question.id]) for question in queue.questions]
        passed = tuple(
            q.model_copy(update={"warnings": q.warnings + r.warnings}) for q, r in ruled if r.stop is None
        )
        return PinnedQueue(questions=passed, stopped=(*queue.stopped, *(r.stop for _, r in ruled if r.stop)))


def key(questions: Sequence[Question], templates: Sequence[Hypothesis]) -> str:
    """Return a hash of all that `rule` depends on."""
    return digest([sys.version, [(q.seal, q.position, q.hypothesis) for q in questions], templates])


def rule(questions: Sequence[Question], templates: Sequence[Hypothesis]) -> Rulings:
    by_id = {question.id: question for question in questions}
    parents = {hypothesis.id: hypothesis for hypothesis in (*templates, *(q.hypothesis for q in questions))}
    first: dict[str, str] = {}
    rulings = {}
    for question in questions:
        hypothesis, position = question.hypothesis, question.position
        try:
            paths, variables = question.changed_paths, question.changed_variables
            warnings = _warnings(question, paths)
            if not paths and not variables:
                rulings[question.id] = Ruling(stop=_no_change(question))
                continue
            _check_files(question, question.treatment, paths)
            if hypothesis.proposed_by == "model":
                parent = parents.get(hypothesis.parent or "")
                while parent and parent.proposed_by == "model":  # What a model changed permits nothing.
                    parent = parents.get(parent.parent or "")
                by_default = mutable(parent, by_id.get(parent.id)) if parent else ()
                _check_permissions(hypothesis, by_default, paths, variables)
        except Rejected as error:
            rulings[question.id] = Ruling(stop=Stopped.of(hypothesis, position, "rejected", str(error)))
            continue
        twin = first.setdefault(question.seal, question.id)
        if twin == question.id:
            rulings[question.id] = Ruling(warnings=warnings)
        else:
            cause = f"it makes the same change as {twin}"
            stop = Stopped.of(hypothesis, position, "duplicate", cause, duplicate_of=twin)
            rulings[question.id] = Ruling(stop=stop)
    return Rulings(by_id=rulings)


def check_program(pinned: PinnedBaseline, treatment: PinnedArm) -> None:
    """Raise `Rejected` if a search's program must not run. Being the same as the baseline is no fault here."""
    if paths := treatment.workspace.differences(pinned.baseline.workspace):
        _check_files(pinned, treatment, paths)
        _check_permissions(pinned.design, (), paths, ())


def _no_change(question: Question) -> Stopped:
    cause = f"the treatment {NO_CHANGE}"
    if left := question.baseline.left_out or question.treatment.left_out:
        cause += f", apart from the untracked {some(left)}, which `git add` includes"
    elif question.treatment.commit != question.baseline.commit:
        cause += ", apart from files that runs never get"
    return Stopped.of(question.hypothesis, question.position, "rejected", cause, is_no_change=True)


def _check_files(pinned: PinnedBaseline, treatment: PinnedArm, paths: Sequence[str]) -> None:
    if undecodable := [path for path in paths if printable(path) != path or "\n" in path]:
        raise Rejected(f"the name of {some(undecodable)} is not printable UTF-8; rename the file")
    image = pinned.design.sandbox_image
    if image and is_dockerfile(image) and pinned.runtime.image_digest and posixpath.normpath(image) in paths:
        raise Rejected(
            f"the treatment changes {image}, but both arms run in one image; make the change in `setup`"
        )
    for path in paths:
        problem = syntax.problem(treatment.workspace, path)
        # A file that did not parse before, such as JSON with comments, is read by something else.
        if not problem or syntax.problem(pinned.baseline.workspace, path):
            continue
        # Commits add broken files on purpose, for their tests.
        if not (treatment.commit and matching(pinned.design.protected, [path])):
            raise Rejected(f"the file {path} does not parse: {brief(problem)}")


@lru_cache(maxsize=64)
def _spec(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


def matching(patterns: tuple[str, ...], paths: Sequence[str]) -> list[str]:
    try:
        return [path for path in paths if _spec(patterns).match_file(path)]
    except ValueError as error:
        raise Rejected(f"a pattern in `protected` or `mutable` is wrong: {error}") from None


def mutable(parent: Hypothesis, question: Question | None) -> Sequence[str]:
    """Return what a model may change under this parent. A template has blanks, so it has no `question`."""
    if parent.mutable is not None:
        return parent.mutable
    if question:
        return [*question.changed_paths, *question.changed_variables, *parent.space]
    return [*map(posixpath.normpath, parent.treatment.files), *parent.treatment.env, *parent.space]


def permitted(
    design: Shared, by_default: Sequence[str], paths: Sequence[str], variables: Sequence[str] = ()
) -> list[str]:
    """Return the paths and variables that a model may change. `by_default` applies without `mutable`."""
    if design.mutable is None:
        names = [name for name in (*paths, *variables) if name in by_default]
    else:
        names = matching(design.mutable, paths)
        names += [v for v in variables if any(fnmatchcase(v, pattern) for pattern in design.mutable)]
    protected = set(matching(design.protected, [name for name in names if name not in variables]))
    return [name for name in names if name not in protected]


def _check_permissions(
    design: Shared, by_default: Sequence[str], paths: Sequence[str], variables: Sequence[str]
) -> None:
    """Stop a model's change to how it is measured. Reading the queue has checked its other keys."""
    if protected := matching(design.protected, paths):
        raise Rejected(f"a model's proposal cannot change the protected {some(protected)}")
    allowed = set(permitted(design, by_default, paths, variables))
    if outside := [name for name in (*paths, *variables) if name not in allowed]:
        raise Rejected(f"a model's proposal may change only what is `mutable`, and {some(outside)} is not")


def _warnings(question: Question, paths: Sequence[str]) -> tuple[str, ...]:
    if protected := matching(question.hypothesis.protected, paths):
        return (f"It changes the protected {some(protected)}, so the two arms may not be measured alike.",)
    return ()
