"""Finds a spec's tasks, in folders or from a generator that a package registers."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from research import limits
from research._util.files import scratch
from research._util.text import printable, sentence
from research.bench import runner
from research.bench.spec import Source, Spec
from research.errors import MalformedInput, Rejected, ResearchError, UsageError

GROUP = "research.task_generators"
_TASK_FILES = ("task.toml", "instruction.md")


def _generator(name: str) -> EntryPoint:
    known = {entry.name: entry for entry in entry_points(group=GROUP)}
    if name not in known:
        hint = f"Choose from {', '.join(sorted(known))}, or install" if known else "Install"
        raise UsageError(f"There is no task generator {name!r}. {hint} a package that adds it to {GROUP}.")
    return known[name]


def plugins(spec: Spec) -> dict[str, str]:
    """Return the package and version of each generator, and of the sandbox if it is a plugin."""
    used = [_generator(source.generator) for source in spec.tasks if source.generator]
    used += [entry for entry in entry_points(group="research.sandboxes") if entry.name == spec.sandbox]
    return {
        entry.name: f"{entry.dist.name} {entry.dist.version}"
        for entry in used
        if entry.dist and entry.dist.name != "research-harness"
    }


def cannot_run(name: str, error: Rejected) -> str:
    return f"The task {name} cannot run here. {sentence(str(error))} You can leave it out with `exclude`."


def _folders(root: Path, depth: int = 0) -> Iterator[Path]:
    if any((root / name).exists() for name in _TASK_FILES):
        yield root
    elif depth < limits.TASK_SEARCH_DEPTH:
        for child in sorted(root.iterdir()):
            if child.is_dir() and not child.name.startswith(".") and child.name != "research-results":
                yield from _folders(child, depth + 1)


def _under(root: Path, source: Source, label: str) -> Iterator[runner.Task]:
    """Yield the tasks under a folder. A task's dataset is by default the folder that holds it."""
    found = False
    for folder in _folders(root):
        holder = folder.parent
        dataset = source.dataset or (source.generator if source.generator and holder == root else holder.name)
        name = f"{dataset}/{folder.name}"
        if printable(name) != name:
            raise MalformedInput(
                f"The name of the task {printable(name)} is not printable UTF-8. Rename its folder."
            )
        is_included, is_excluded = (
            any(fnmatchcase(form, pattern) for pattern in patterns for form in (name, folder.name))
            for patterns in (source.include, source.exclude)
        )
        if is_included and not is_excluded:
            found = True
            try:
                yield runner.load(folder, id=name, dataset=str(dataset))
            except Rejected as error:
                raise MalformedInput(cannot_run(name, error)) from None
    if not found:
        raise MalformedInput(f"{label} gives no task. A task is a folder with instruction.md and task.toml.")


def _of(source: Source, base: Path) -> Iterator[runner.Task]:
    if source.path:
        root = Path(os.path.abspath(base / Path(source.path).expanduser()))  # noqa: PTH100
        if not root.is_dir():
            raise MalformedInput(f"tasks: there is no folder {root}. Paths start from the spec's folder.")
        # The spec's own folder can have another name on another machine.
        is_base = root == Path(os.path.abspath(base))  # noqa: PTH100
        is_top = is_base or ((root / "task.toml").exists() and root.parent == base)
        dataset = source.dataset or ("tasks" if is_top else None)
        yield from _under(root, source.model_copy(update={"dataset": dataset}), str(root))
        return
    entry = _generator(str(source.generator))
    with scratch() as folder:
        try:
            entry.load()(folder, **source.options)
        except Exception as error:  # noqa: BLE001  It is another package's code.
            raise ResearchError(
                f"The task generator {entry.name} raised {type(error).__name__}: {error}"
            ) from None
        yield from _under(folder, source, f"The generator {entry.name}")


def tasks(spec: Spec, base: Path) -> list[runner.Task]:
    found: dict[str, runner.Task] = {}
    for source in spec.tasks:
        for task in _of(source, base):
            if found.setdefault(task.id, task) is not task:
                raise MalformedInput(
                    f"Two tasks are called {task.id}. Give one of their sources another `dataset`."
                )
            if len(found) > limits.TASKS or len(found) * spec.attempts > limits.TRIALS:
                raise MalformedInput(
                    f"There are over {limits.TASKS:,} tasks or {limits.TRIALS:,} attempts in all. Split the spec."
                )
    return [found[name] for name in sorted(found)]
