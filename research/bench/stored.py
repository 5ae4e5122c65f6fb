"""Reads a benchmark study from the store, or from any other place that a user can name."""

import json
import os
from pathlib import Path
from typing import Any

from research.bench.attempts import BenchStudy, BenchTask, TaskAttempt
from research.bench.harbor.job import read_job
from research.bench.tables import ATTEMPTS
from research.errors import ResearchError
from research.spec.project import Project
from research.store.folder import RUNS, damaged
from research.store.reader import Results

FROZEN = "frozen.json"


def _attempt(row: dict[str, Any]) -> TaskAttempt:
    if row["trace_error"] is None:  # Files from before these two columns have only the notes' wording.
        notes = row["notes"]
        row["trace_error"] = next((note for note in notes if "trajectory" in note), "")
        row["solution_error"] = next((n for n in notes[::-1] if n.startswith("The solution exited with")), "")
    return TaskAttempt.model_validate(row | {"rewards": dict(row["rewards"])})


def frozen(results: Results, run_id: str) -> dict[str, Any]:
    name = f"{RUNS}/{run_id}/{FROZEN}"
    try:
        data: dict[str, Any] = json.loads(results.folder.read(name))
    except (OSError, ValueError) as error:
        raise damaged(results.folder.place(name), error) from None
    return data


def load(results: Results, run_id: str | None = None) -> BenchStudy:
    """Return a stored benchmark, by default the newest."""
    manifest = (
        results.manifest(run_id) if run_id not in (None, "latest") else next(results.manifests("bench"), None)
    )
    if manifest is None or manifest.flow != "bench":
        problem = (
            f"{manifest.run_id} is a {manifest.flow}" if manifest else f"{results.path} holds no benchmark"
        )
        raise ResearchError(f"{problem}. See `research runs list`, or make one with `research run`.")
    sealed = frozen(results, manifest.run_id)["sealed"]
    rows = results.parts(manifest.run_id, "attempts", ATTEMPTS).to_pylist()
    made = {(attempt.task, attempt.attempt): attempt for attempt in map(_attempt, rows)}
    tasks = [
        BenchTask(id=name, dataset=task["dataset"], content=task["content"])
        for name, task in sealed["tasks"].items()
    ]
    wanted = [(task.id, number) for task in tasks for number in range(1, sealed["attempts"] + 1)]
    return BenchStudy(
        id=manifest.run_id,
        name=manifest.settings["name"],
        tasks=tasks,
        attempts_each=sealed["attempts"],
        attempts=[
            made.get(key) or TaskAttempt(task=key[0], attempt=key[1], status="unfinished") for key in wanted
        ],
        lost=len(rows) - len(made),
        seal=manifest.seal,
        sealed=sealed,
        repeat=manifest.settings["repeat"],
    )


def find(name: str | None, results: Results) -> BenchStudy:
    """Find a study by a part of its id, its folder, a baseline's @name, or the folder of a Harbor job.

    `JOB#2` is the second agent of such a job.
    """
    if name and name.startswith("@"):
        from research.bench.baselines import aliases, promotion  # The latter imports this module.

        return promotion.verify(aliases.resolve("baseline", name, Project.locate().root))[1]
    # Unlike Path's methods, these accept an unknown ~user and too long a name.
    place, is_folder = os.path.expanduser(name or ""), os.path.isdir  # noqa: PTH111
    job, _, agent = place.rpartition("#")
    if is_folder(job) and agent.isdecimal() and len(agent) < 10 and not is_folder(place):
        return read_job(Path(job), agent=int(agent))
    if not is_folder(place):
        return load(results, name)
    folder = Path(place)
    if (folder / FROZEN).exists():
        return load(Results(folder.resolve().parents[1]), folder.resolve().name)
    return load(Results(folder)) if (folder / RUNS).is_dir() else read_job(folder)
