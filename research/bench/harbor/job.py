"""Reads a Harbor job as a study. Its lock file says what was planned, and each trial's folder the rest."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from research import limits
from research._util.text import brief, count
from research.bench.attempts import BenchStudy, BenchTask, TaskAttempt
from research.bench.harbor import files
from research.bench.harbor.files import HarborAgent, HarborPlan, HarborTask, HarborTrial, JobConfig, JobResult
from research.bench.harbor.trials import as_attempt
from research.errors import MalformedInput, ResearchError, UsageError

_SECRET = re.compile(
    r"key|secret|password|credential|auth|headers|token(?!s)|^env$|^args$|url$|api_base", re.IGNORECASE
)
_PER_TRIAL = {"task", "trial_name", "trials_dir", "job_id", "source_trial", "schema_version"}


def read_job(folder: Path, *, agent: int | None = None) -> BenchStudy:
    """Read a job's folder. `agent` chooses one of its several agents, from 1."""
    trials, lock, config, result = _contents(folder)
    plans = lock.trials if lock else []
    if not lock and result and result.n_total_trials > len(trials):
        raise MalformedInput(
            f"{folder} has results of {len(trials):,} of {count(result.n_total_trials, 'trial')}, and no "
            "lock.json to say which are missing. Restore that file, or finish the job with `harbor job resume`."
        )
    chosen = _choose(folder, [plan.agent for plan in (*plans, *(t.config for t in trials.values()))], agent)
    plans = [plan for plan in plans if plan.agent.identity == chosen.identity]
    trials = {path: trial for path, trial in trials.items() if trial.config.agent.identity == chosen.identity}

    made: dict[tuple[str, ...], list[tuple[Path, HarborTrial]]] = defaultdict(list)
    for path, trial in sorted(trials.items(), key=lambda item: (str(item[1].started_at), item[0])):
        made[trial.config.task.identity].append((path, trial))
    known = {key: _named(own[0][1]) for key, own in made.items()} | {p.task.identity: p.task for p in plans}
    planned = Counter(plan.task.identity for plan in plans)
    each = max(*planned.values(), *map(len, made.values()), 1 if lock else config.n_attempts)
    if each > limits.ATTEMPTS or len(known) > limits.TASKS:
        raise MalformedInput(
            f"{folder} has {count(len(known), 'task')} with up to {each:,} attempts, and the limits are "
            f"{limits.TASKS:,} and {limits.ATTEMPTS:,}. Split the job."
        )
    tasks = sorted(zip(_planned(list(known.values())), known, strict=True), key=lambda pair: pair[0].id)
    attempts = [
        as_attempt(*made[key][index], task.id, index + 1)
        if index < len(made[key])
        else TaskAttempt(task=task.id, attempt=index + 1, status="unfinished")
        for task, key in tasks
        for index in range(each)
    ]
    name = folder.resolve().name
    return BenchStudy(
        id=f"{name}#{agent}" if agent else name,
        name=chosen.label if agent else config.job_name or name,
        tasks=[task for task, _ in tasks],
        attempts_each=each,
        attempts=attempts,
        lost=result.stats.n_retries if result else 0,
        sealed=_settings(plans[0] if plans else next(iter(trials.values())).config, trials.values())
        | {"attempts": each, "harbor": lock.harbor.version if lock else None},
        source="harbor",
    )


def _contents(folder: Path) -> tuple[dict[Path, HarborTrial], files.Lock | None, JobConfig, JobResult | None]:
    if not folder.is_dir():
        raise ResearchError(f"{folder} is not a folder. Name a job folder that Harbor wrote.")
    if (folder / "trial.log").exists():
        raise ResearchError(f"{folder} is one of Harbor's trials. Name its job, {folder.resolve().parent}.")
    inside = sorted(path for path in folder.iterdir() if path.is_dir())
    if jobs := [path for path in inside if (path / "job.log").exists()]:
        raise ResearchError(f"{folder} holds {count(len(jobs), 'job')}. Name one, such as {jobs[-1]}.")
    lock = files.read(folder / "lock.json", files.Lock, "delete it if every trial has ended")
    fix = "delete it to count that trial as unfinished"
    trials = {path: trial for path in inside if (trial := files.read(path / "result.json", HarborTrial, fix))}
    if not trials and not (lock and lock.trials):
        raise ResearchError(
            f"{folder} is neither a stored benchmark nor a job that Harbor wrote: no folder in it has a "
            "result.json. See `research runs list`."
        )
    fix = "delete it, since the scores come from the trials' own files"
    config = files.read(folder / "config.json", JobConfig, fix) or JobConfig()
    return trials, lock, config, files.read(folder / "result.json", JobResult, fix)


def _choose(folder: Path, agents: Iterable[HarborAgent], number: int | None) -> HarborAgent:
    distinct = list({agent.identity: agent for agent in agents}.values())
    if (number is None and len(distinct) == 1) or (number and number <= len(distinct)):
        return distinct[(number or 1) - 1]
    choices = "; ".join(f"{folder}#{n} for {brief(agent.label)}" for n, agent in enumerate(distinct[:20], 1))
    raise UsageError(f"{folder} ran {count(len(distinct), 'agent')}, and a score is of one. Name {choices}.")


def _named(trial: HarborTrial) -> HarborTask:
    """Return the trial's task, named as a lock file would name it."""
    task = trial.config.task
    name = task.name or PurePosixPath(task.path or "").name or trial.task_name
    return task.model_copy(update={"name": name})


def _planned(tasks: Sequence[HarborTask]) -> list[BenchTask]:
    """Give the tasks ids. One that Harbor ran alone is in the dataset of the folder that holds it, as ours are."""
    places = [(t.source or PurePosixPath(t.path or "").parent.name or "adhoc", t.name) for t in tasks]
    uses = Counter(places)
    return [
        BenchTask(
            id=f"{dataset}/{name if uses[dataset, name] == 1 else ':'.join(filter(None, task.identity))}",
            dataset=dataset,
            content=task.digest,
        )
        for task, (dataset, name) in zip(tasks, places, strict=True)
    ]


def _settings(plan: HarborPlan, trials: Iterable[HarborTrial]) -> dict[str, Any]:
    settings: dict[str, Any] = _public(plan.model_dump(exclude=_PER_TRIAL))
    versions = sorted({trial.agent_info.version for trial in trials if trial.agent_info.version})
    return settings | {"agent": settings.get("agent", {}) | {"version": ", ".join(versions) or None}}


def _public(value: Any) -> Any:
    """Drop empty values, and hide those that may be secrets, since these settings go into reports."""
    if isinstance(value, list):
        return [_public(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if item not in (None, [], {})}
    return {key: _hidden(item) if _SECRET.search(key) else _public(item) for key, item in kept.items()}


def _hidden(value: Any) -> Any:
    return dict.fromkeys(value, "[hidden]") if isinstance(value, dict) else "[hidden]"
