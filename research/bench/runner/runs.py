"""Converts an attempt to a run spec, and the run's result to the attempt's record."""

from research._util.base_model import digest
from research._util.text import some
from research.bench.attempts import ChangedFile, TaskAttempt
from research.bench.runner import host_access
from research.bench.runner.agents import ResolvedAgent, most_tokens
from research.bench.runner.task_runtime import PinnedTask, empty_workspace
from research.errors import UsageError
from research.execution.run import RunSpec, SandboxResult, Slot
from research.spec.hypothesis import Scenario


def check(pinned: PinnedTask, agent: ResolvedAgent) -> None:
    """Raise `UsageError` if this agent cannot try this task."""
    task, is_oracle = pinned.task, agent.spec.kind == "oracle"
    if is_oracle and not all(step.solution for step in task.steps):
        raise UsageError(f"{task.id} has no solution/solve.sh for the oracle. Add one, or exclude the task.")
    tables = [container.settings.env for container in task.containers]
    tables += [step.verifier.env for step in task.steps]
    wanted = set().union(*map(host_access.wanted, [*tables, task.solution_env if is_oracle else {}]))
    if missing := sorted(wanted - set(agent.spec.secrets or ())):
        raise UsageError(
            f"{task.id} asks for this machine's {some(missing)}. To pass that on, list it in `agent.secrets`."
        )


def run_spec(pinned: PinnedTask, agent: ResolvedAgent, slot: Slot, subject: str) -> RunSpec:
    check(pinned, agent)
    gpus = max(container.resources.gpus for container in pinned.containers)
    return RunSpec(
        name=f"{pinned.task.id} #{slot.round}",
        subject=subject,
        slot=slot,
        runtime=pinned.runtime,
        workspace=empty_workspace(),
        # The ledger estimates a run's cost from earlier runs of the same command.
        scenario=Scenario(id=agent.spec.kind, command=(agent.spec.kind, digest(agent.sealed))),
        metrics=(),
        resources=pinned.containers[0].resources.model_copy(update={"gpus": gpus}),
        most_usd=agent.spec.most_usd,
        most_tokens=most_tokens(agent.spec),
        procedure="research.bench.runner.attempt:attempt",
        arguments={
            "pinned": pinned.model_dump(mode="json"),
            "agent": agent.model_dump(mode="json", exclude={"sealed"}),
        },
    )


def read(result: SandboxResult, task_id: str, number: int) -> TaskAttempt:
    notes = dict(result.notes)
    kinds, trajectory = notes.pop("kinds", {}), result.files.get("/trajectory")
    if result.status == "transport-error" or not notes:
        notes |= {"status": "transport-error", "error": result.error}
    if result.retried:
        notes["notes"] = [*notes.get("notes", ()), "A first try was lost with its sandbox."]
    return TaskAttempt(
        task=task_id,
        attempt=number,
        cost_usd=result.cost_usd,
        tokens=result.tokens,
        trajectory=trajectory.decode() if trajectory else None,
        changes=tuple(
            ChangedFile(path=path, kind=kind, content=result.files.get(path)) for path, kind in kinds.items()
        ),
        **notes,
    )
