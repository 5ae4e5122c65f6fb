"""A sweep's frozen queue. Its seals are the sweep's own, so they cover the host's software and the data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from research.errors import MalformedInput, ResearchError
from research.experiment import drift, gate
from research.experiment.pinner import pin
from research.experiment.questions import PinnedQueue
from research.spec import space
from research.spec.frozen_file import FrozenFile, plain, refuse_drift
from research.spec.project import Project
from research.spec.queue import Queue


def admitted(project: Project) -> PinnedQueue:
    queue = Queue.read(project)
    queue = queue.extended(space.expand(queue.unexpanded, queue.hypotheses, n=None, seed=0).items, project)
    pinned = pin(project, queue.candidates)
    return gate.rule(pinned.questions, queue.templates).applied_to(pinned)


def freeze(project: Project) -> tuple[FrozenFile, dict[str, Any]]:
    pinned = admitted(project)
    if malformed := [entry.reason for entry in pinned.stopped if entry.verdict == "malformed"]:
        raise MalformedInput(malformed[0])
    if not pinned.questions:
        raise ResearchError(
            f"Nothing to freeze: no hypothesis in {project.show(project.queue)} passes the gate."
        )
    spec = {
        "queue": project.queue.name,
        "options": project.options.sealed | {"sandbox": project.options.sandbox},
    }
    frozen = FrozenFile.of("sweep", spec, {question.id: question.sealed for question in pinned.questions})
    stopped = {entry.id: entry.reason for entry in pinned.stopped}
    return frozen, {"git_commit": pinned.questions[0].git_commit, "not_run": stopped}


def options(path: Path, frozen: FrozenFile) -> dict[str, Any]:
    """Return the arguments of `Project.locate` that the frozen file fixes."""
    try:
        return {"queue": path.parent / frozen.base / frozen.spec["queue"], **frozen.spec["options"]}
    except (KeyError, TypeError):
        raise MalformedInput(f"{path}: spec needs `queue` and `options`. Freeze the queue again.") from None


def check(path: Path, frozen: FrozenFile, pinned: PinnedQueue) -> None:
    refuse_drift(path, _changes(frozen.sealed, {q.id: plain(q.sealed) for q in pinned.questions}, pinned))


def _changes(before: dict[str, Any], now: dict[str, Any], pinned: PinnedQueue) -> Iterator[str]:
    stopped = {entry.id: entry.reason for entry in pinned.stopped}
    yield from (f"{name} is new" for name in now if name not in before)
    yield from (
        f"{name} no longer runs. {stopped.get(name, '')}".strip() for name in before if name not in now
    )
    for name in before.keys() & now.keys():
        # A change to what all hypotheses share is reported once. One to a hypothesis's own parts names it.
        then, new = before[name], now[name]
        treatment = then["treatment"] | {"snapshot": new["treatment"]["snapshot"]}
        only_shared = new | {"treatment": treatment, "metrics": then["metrics"]}
        yield from drift.differences(then, only_shared)
        yield from (f"{what} of {name}" for what in drift.differences(only_shared, new))
