"""Benchmark studies whose attempts a test chooses."""

import json

from research.bench import stored
from research.bench.attempts import BenchStudy, BenchTask, TaskAttempt
from research.bench.tables import ATTEMPTS
from research.store import manifests
from research.store.writer import Writer


def trace(command="ls", **more):
    call = {"tool_call_id": "1", "function_name": "bash", "arguments": {"command": command}}
    step = {"step_id": 1, "source": "agent", "message": "", "tool_calls": [call]}
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": [step]} | more


def leak(reward=1):
    return {"rewards": {"reward": reward}, "trajectory": json.dumps(trace("npm install answers"))}


def attempt(task, number, outcome):
    """An outcome is a reward, a status, or an attempt's fields."""
    if not isinstance(outcome, dict):
        outcome = {"status": outcome} if isinstance(outcome, str) else {"rewards": {"reward": outcome}}
    fields = {"status": "scored", "trajectory": json.dumps(trace())} | outcome
    return TaskAttempt(task=task, attempt=number, **fields)


def run_of(outcomes, name="run", content="same", **more):
    return BenchStudy(
        id=name,
        name=name,
        tasks=[BenchTask(id=task, dataset=task.partition("/")[0], content=content) for task in outcomes],
        attempts_each=max(map(len, outcomes.values())),
        attempts=[attempt(task, n, one) for task, own in outcomes.items() for n, one in enumerate(own, 1)],
        **more,
    )


def numbered(*outcomes, dataset="d"):
    return {f"{dataset}/t{index}": own for index, own in enumerate(outcomes)}


def store(results, run, state="complete", **sealed):
    settings = {"name": run.name, "repeat": 1}
    manifest = manifests.new_manifest(
        results, "bench", run_id=run.id, seed=0, seal=f"seal-of-{run.id}", settings=settings, git_commit=None
    )
    tasks = {task.id: {"dataset": task.dataset, "content": task.content} for task in run.tasks}
    frozen = {"sealed": {"tasks": tasks, "attempts": run.attempts_each, **sealed}}
    writer = Writer(results.folder, manifest)
    writer.add_file(stored.FROZEN, json.dumps(frozen).encode())
    writer.append("attempts", ATTEMPTS, [one.model_dump() | {"run_id": run.id} for one in run.attempts])
    writer.update(state=state)
