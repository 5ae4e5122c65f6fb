"""A benchmark's run in the store."""

import json
import os
from pathlib import Path
from typing import Any

from research.bench.attempts import BenchStudy, Planned, TaskAttempt
from research.bench.tables import ATTEMPTS
from research.errors import ResearchError
from research.spec.project import Project
from research.store.folder import RUNS, damaged
from research.store.reader import Results

FROZEN = "frozen.json"


def row(attempt: TaskAttempt, run_id: str) -> dict[str, Any]:
    return attempt.model_dump() | {"run_id": run_id}


def frozen(results: Results, run_id: str) -> dict[str, Any]:
    name = f"{RUNS}/{run_id}/{FROZEN}"
    try:
        data: dict[str, Any] = json.loads(results.folder.read(name))
    except (OSError, ValueError) as error:
        raise damaged(results.folder.place(name), error) from None
    return data


def load(results: Results, run_id: str | None = None, *, without: tuple[str, ...] = ()) -> BenchStudy:
    """By default the newest. `without` names the fields of attempts that are not needed."""
    manifest = (
        results.manifest(run_id) if run_id not in (None, "latest") else next(results.manifests("bench"), None)
    )
    if manifest is None or manifest.flow != "bench":
        problem = (
            f"{manifest.run_id} is a {manifest.flow}" if manifest else f"{results.path} holds no benchmark"
        )
        raise ResearchError(f"{problem}. See `research runs list`, or make one with `research run`.")
    sealed = frozen(results, manifest.run_id)["sealed"]
    columns = [name for name in ATTEMPTS.names if name not in (*without, "run_id")]
    rows = results.parts(manifest.run_id, "attempts", ATTEMPTS, columns).to_pylist()
    made = {
        (r["task"], r["attempt"]): TaskAttempt.model_validate(r | {"rewards": dict(r["rewards"])})
        for r in rows
    }
    tasks = [
        Planned(id=name, dataset=task["dataset"], content=task["content"])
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


def find(name: str | None, results: Results, *, without: tuple[str, ...] = ()) -> BenchStudy:
    """By a part of its id, by its folder, by a baseline's @name, or the folder of a job that Harbor ran.

    `JOB#2` is the second agent of such a job.
    """
    if name and name.startswith("@"):
        from research.bench import aliases, baselines

        return baselines.verify(aliases.resolve("baseline", name, Project.locate().root))[1]
    # Unlike Path's, these take an unknown ~user and too long a name.
    place, is_folder = os.path.expanduser(name or ""), os.path.isdir  # noqa: PTH111
    job, _, agent = place.rpartition("#")
    if is_folder(job) and agent.isdecimal() and len(agent) < 10 and not is_folder(place):
        from research.bench.harbor import job as job_module

        return job_module.read_job(Path(job), agent=int(agent))
    if not is_folder(place):
        return load(results, name, without=without)
    folder = Path(place)
    if (folder / FROZEN).exists():
        return load(Results(folder.resolve().parents[1]), folder.resolve().name, without=without)
    if (folder / RUNS).is_dir():
        return load(Results(folder), without=without)
    from research.bench.harbor import job as job_module

    return job_module.read_job(folder)
