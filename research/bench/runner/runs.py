"""An attempt as a run spec, and its result as a record."""

from research._util.base_model import digest
from research._util.text import some
from research.bench.attempts import ChangedFile, TaskAttempt
from research.bench.runner import host_access
from research.bench.runner.agents import ResolvedAgent, most_tokens
from research.bench.runner.task_runtime import Ready, empty_workspace
from research.errors import UsageError
from research.execution.run import RunSpec, SandboxResult, Slot
from research.spec.hypothesis import Scenario


def check(ready: Ready, player: ResolvedAgent) -> None:
    """Raises `UsageError` if this agent cannot try this task."""
    task, is_oracle = ready.task, player.agent.kind == "oracle"
    if is_oracle and not all(step.solution for step in task.steps):
        raise UsageError(f"{task.id} has no solution/solve.sh for the oracle. Add one, or exclude the task.")
    tables = [*(site.settings.env for site in task.sites), *(step.verifier.env for step in task.steps)]
    wanted = set().union(*map(host_access.wanted, [*tables, task.solution_env if is_oracle else {}]))
    if missing := sorted(wanted - set(player.agent.secrets or ())):
        raise UsageError(
            f"{task.id} asks for this machine's {some(missing)}. To hand that over, list it in `agent.secrets`."
        )


def run_spec(ready: Ready, player: ResolvedAgent, number: int, slot: Slot) -> RunSpec:
    check(ready, player)
    task, agent = ready.task, digest(player.sealed)
    resources = ready.sites[0].resources.model_copy(
        update={"gpus": max(s.resources.gpus for s in ready.sites)}
    )
    return RunSpec(
        name=f"{task.id} #{number}",
        subject=digest([task.id, task.content, ready.sealed, agent, player.network, player.policy, number]),
        slot=slot,
        runtime=ready.runtime,
        workspace=empty_workspace(),
        # The ledger learns what a run takes by its command.
        scenario=Scenario(id=player.agent.kind, command=(player.agent.kind, agent)),
        metrics=(),
        resources=resources,
        most_usd=player.agent.most_usd,
        most_tokens=most_tokens(player.agent),
        procedure="research.bench.runner.attempt:attempt",
        arguments={
            "ready": ready.model_dump(mode="json"),
            "player": player.model_dump(mode="json", exclude={"sealed"}),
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
