"""The last step before pinned arms run: setting their files' times, and choosing the files to watch."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache

from research import limits
from research.experiment import reach
from research.experiment.questions import PinnedArm, PinnedBaseline, Question
from research.workspace import dates, trees
from research.workspace.layers import Workspace


def staged(questions: Sequence[Question], *, witnesses: bool = False) -> dict[str, Question]:
    """Return the questions ready to run, by id. With `witnesses`, runs also watch some unchanged code."""
    groups: dict[str, list[Question]] = defaultdict(list)
    for question in questions:
        groups[question.group].append(question)
    return {q.id: q for group in groups.values() for q in _staged(group, witnesses=witnesses)}


def _staged(group: Sequence[Question], *, witnesses: bool) -> list[Question]:
    edits = [question.changed_paths for question in group]
    changed = frozenset(path for paths in edits for path in paths)
    date = cache(lambda base, untracked: dates.dated(base, changed=changed, untracked=untracked))

    def prepared(own: PinnedArm, watched: Collection[str]) -> PinnedArm:
        return _with(own, date(own.workspace.base, own.untracked), watched)

    watched = [
        [*reach.witnesses(question), *paths] if witnesses else paths
        for question, paths in zip(group, edits, strict=True)
    ]
    # Only the baseline can show that a deleted file was in use.
    deleted = {
        path
        for question, paths in zip(group, edits, strict=True)
        for path in paths
        if question.treatment.workspace.entry(path) == trees.DELETED
    }
    baseline = prepared(group[0].baseline, watched[0] if witnesses else sorted(deleted))
    return [
        question.model_copy(update={"baseline": baseline, "treatment": prepared(question.treatment, paths)})
        for question, paths in zip(group, watched, strict=True)
    ]


def for_search(pinned: PinnedBaseline, mutable: Collection[str]) -> PinnedBaseline:
    """Prepare a baseline on top of which any of these files may be changed."""
    arm = pinned.baseline
    tree = dates.dated(arm.workspace.base, changed=frozenset(mutable), untracked=arm.untracked)
    return pinned.model_copy(update={"baseline": _with(arm, tree, mutable)})


def _with(arm: PinnedArm, tree: str, watched: Collection[str]) -> PinnedArm:
    workspace = Workspace(base=tree, layer=arm.workspace.layer)
    return arm.model_copy(update={"workspace": workspace, "watched": tuple(watched)[: limits.WATCHED_FILES]})
