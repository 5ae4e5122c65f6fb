"""A spec with every input pinned, and its seal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from research import __version__
from research._util.text import some
from research.bench import runner
from research.bench.inputs import sources
from research.bench.spec import Spec
from research.budget.account import Account
from research.errors import MalformedInput, Rejected
from research.spec import differences
from research.spec.frozen_file import FrozenFile, plain
from research.spec.project import Project
from research.workspace import git

RESOLVED = "resolved_model"


@dataclass(frozen=True)
class PinnedSpec:
    spec: Spec
    base: Path
    tasks: Sequence[runner.PinnedTask]
    agent: runner.ResolvedAgent
    resolved_model: str | None

    @classmethod
    def of(
        cls, spec: Spec, base: Path, project: Project, account: Account | None, *, build: bool = True
    ) -> Self:
        """Pin the spec's tasks and agent. Without an account, the model's endpoint is not asked."""
        agent = runner.prepare(spec, base, project.prices)
        tasks = []
        for task in sources.tasks(spec, base):
            try:
                tasks.append(runner.pin(task, spec.sandbox, project.root, image=spec.image, build=build))
                runner.check(tasks[-1], agent)
            except Rejected as error:
                raise MalformedInput(sources.cannot_run(task.id, error)) from None
        resolved = None
        if account and spec.agent.model:
            from research.bench.inputs import model_version  # The agent runtime is slow to import.

            resolved = model_version.resolve(spec.agent, account)
        return cls(spec, base, tasks, agent, resolved)

    def frozen(self) -> FrozenFile:
        """Return the frozen file. Names, paths, concurrency and budgets change no result, and are not sealed."""
        spec = self.spec
        tasks = {
            r.task.id: {"dataset": r.task.dataset, "content": r.task.content, **r.sealed} for r in self.tasks
        }
        sealed = {
            "harness": __version__,
            "plugins": sources.plugins(spec),
            "agent": {**self.agent.sealed, RESOLVED: self.resolved_model},
            **spec.model_dump(include={"attempts", "network", "policy", "seed"}),
            "tasks": tasks,
        }
        return FrozenFile.of("bench", spec.model_dump(mode="json", exclude_defaults=True), sealed)

    def provenance(self) -> dict[str, Any]:
        tasks = {each.task.id: {"files": each.task.files, **each.provenance} for each in self.tasks}
        return {"git_commit": git.head(self.base), "tasks": tasks}

    def changes(self, frozen: FrozenFile, provenance: Mapping[str, Any]) -> Iterator[str]:
        now = self.frozen().sealed
        if self.resolved_model is None:
            now["agent"][RESOLVED] = frozen.sealed.get("agent", {}).get(RESOLVED)
        contents = {f"tasks.{each.task.id}.content": each.task for each in self.tasks}
        for difference in differences.between(frozen.sealed, plain(now)):
            task = contents.get(difference.path)
            before = provenance.get("tasks", {}).get(task.id, {}).get("files") if task else None
            if task and before:
                yield f"the task {task.id}: {some((d.path for d in differences.between(before, task.files)), 5)}"
            else:
                yield f"the files of the task {task.id}" if task else str(difference)
