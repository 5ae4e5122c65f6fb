"""An attempt as a run spec, and its result as a record."""

from research.bench.attempts import Attempt, Change
from research.bench.running import reach
from research.bench.running.pinning import Ready, empty_workspace
from research.bench.running.players import Player, most_tokens
from research.errors import UsageError
from research.frozen import digest
from research.runs.model import RunResult, RunSpec, Slot
from research.spec.hypothesis import Scenario
from research.text import some


def check(ready: Ready, player: Player) -> None:
    """Raises `UsageError` if this agent cannot try this task."""
    task, is_oracle = ready.task, player.agent.kind == "oracle"
    if is_oracle and not all(step.solution for step in task.steps):
        raise UsageError(f"{task.id} has no solution/solve.sh for the oracle. Add one, or exclude the task.")
    tables = [*(site.settings.env for site in task.sites), *(step.verifier.env for step in task.steps)]
    wanted = set().union(*map(reach.wanted, [*tables, task.solution_env if is_oracle else {}]))
    if missing := sorted(wanted - set(player.agent.secrets or ())):
        raise UsageError(
            f"{task.id} asks for this machine's {some(missing)}. To hand that over, list it in `agent.secrets`."
        )


def run_spec(ready: Ready, player: Player, number: int, slot: Slot) -> RunSpec:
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
        procedure="research.bench.running.attempt:attempt",
        arguments={
            "ready": ready.model_dump(mode="json"),
            "player": player.model_dump(mode="json", exclude={"sealed"}),
        },
    )


def read(result: RunResult, task_id: str, number: int) -> Attempt:
    notes = dict(result.notes)
    kinds, trajectory = notes.pop("kinds", {}), result.files.get("/trajectory")
    if result.status == "transport-error" or not notes:
        notes |= {"status": "transport-error", "error": result.error}
    if result.retried:
        notes["notes"] = [*notes.get("notes", ()), "A first try was lost with its sandbox."]
    return Attempt(
        task=task_id,
        attempt=number,
        cost_usd=result.cost_usd,
        tokens=result.tokens,
        trajectory=trajectory.decode() if trajectory else None,
        changes=tuple(
            Change(path=path, kind=kind, content=result.files.get(path)) for path, kind in kinds.items()
        ),
        **notes,
    )
