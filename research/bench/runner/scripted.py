"""Runs the agents whose model, if any, the harness does not call: `nop`, `oracle`, and any command."""

import codecs
import json
import posixpath
from contextlib import suppress

from pydantic_core import from_json

from research import limits
from research.bench import atif
from research.bench.atif import Json
from research.bench.runner import contents
from research.bench.runner.container import AttemptContainer, ContainerFault, failure_text
from research.bench.runner.turn import AgentTurn, TurnResult, failure_of
from research.coding.events import amount, table
from research.errors import TransportError
from research.workspace import trees

PROMPT = "/logs/agent/prompt.md"
TRAJECTORY = "/logs/agent/trajectory.json"
_SOLVE = "/solution/solve.sh"
_SOURCES = ("system", "user", "agent")
_SHOWN_BYTES = 100_000


def nop(turn: AgentTurn) -> TurnResult:
    # Without a step by the agent, the audit would take the trace for lost.
    steps = [atif.message_step("user", turn.prompt), atif.message_step("agent", "", llm_call_count=0)]
    return TurnResult(atif.trajectory("nop", steps, is_complete=True), usd=0, tokens=0)


def oracle(turn: AgentTurn) -> TurnResult:
    container, folder = turn.container, str(turn.step.solution)
    container.put([folder], "/solution")
    turn.begin()
    env = {"DEBIAN_FRONTEND": "noninteractive", **turn.env}
    outcome = container.sandbox.run(
        [container.shell, "-c", _SOLVE], timeout=turn.timeout, env=env, keep=_SHOWN_BYTES
    )
    script = trees.read(container.tree, f"{folder}/solve.sh").decode(errors="replace")
    printed = (outcome.stdout + outcome.stderr).decode(errors="replace")
    step = atif.tool_step(
        _SOLVE,
        [atif.call("solve", "shell_exec", {"command": script})],
        [atif.result("solve", printed, exit_code=outcome.exit_code)],
        llm_call_count=0,
    )
    trajectory = atif.trajectory(
        "oracle", [atif.message_step("user", turn.prompt), step], is_complete=not outcome.exceeded
    )
    # As under Harbor, the tests alone judge a solution that ends.
    note = (
        f"The solution exited with {outcome.exit_code}: {failure_text(outcome)}" if outcome.exit_code else ""
    )
    failure = failure_of(outcome, turn) if outcome.exceeded else None
    return TurnResult(trajectory, failure, usd=0, tokens=0, outcome=outcome, solution_error=note)


def command(turn: AgentTurn) -> TurnResult:
    container = turn.container
    container.unpack(
        contents.pack(container.tree, {}, {PROMPT: turn.prompt.encode()}), emptying=["/logs/agent"]
    )
    turn.begin()
    env = {**turn.env, "RESEARCH_PROMPT_FILE": PROMPT, "RESEARCH_TRAJECTORY_FILE": TRAJECTORY}
    if turn.agent.spec.max_usd:
        env["RESEARCH_MAX_USD"] = f"{turn.usd:g}"
    words = ["sh", "-c", f'exec "$@" <{PROMPT}', "sh", *(turn.agent.spec.command or ())]
    outcome = container.sandbox.run(words, timeout=turn.timeout, env=env)
    failure, note = failure_of(outcome, turn), ""
    try:
        trajectory = _trajectory(container, TRAJECTORY, set())
    except (ContainerFault, TransportError) as error:
        trajectory, note = None, f"There is no trace: {error}."
    if trajectory and (failure or trajectory.get("continued_trajectory_ref")):
        trajectory["extra"]["complete"] = False
    totals = trajectory["final_metrics"] if trajectory else {}
    report: Json = {}
    with suppress(ValueError, RecursionError):
        report = table(json.loads(outcome.stdout.strip().rpartition(b"\n")[2]))
    costs = map(amount, (report.get("cost_usd"), totals.get("total_cost_usd")))
    sent, received = (amount(totals.get(f"total_{kind}_tokens")) for kind in ("prompt", "completion"))
    model = trajectory["agent"].get("model_name") if trajectory else None
    return TurnResult(
        trajectory,
        failure,
        usd=max((cost for cost in costs if cost is not None), default=None),
        tokens=None if sent is None or received is None else int(sent + received),
        model=model[:200] if isinstance(model, str) else None,
        outcome=outcome,
        trace_error=note,
    )


def _trajectory(container: AttemptContainer, path: str, seen: set[str]) -> Json:
    """Read a trajectory, and embed the subagents' from other files. A reference to a missing file stays."""
    seen.add(path)
    if (found := container.read(path, most=limits.TRAJECTORY_BYTES // len(seen))) is None:
        raise ContainerFault(f"the agent wrote no {path}")
    try:
        data = table(from_json(found[1].removeprefix(codecs.BOM_UTF8), allow_inf_nan=False))
    except ValueError as error:
        raise ContainerFault(f"{path} is not JSON ({error})") from None
    steps, children = data.get("steps"), data.get("subagent_trajectories") or []
    are_steps = isinstance(steps, list) and all(table(step).get("source") in _SOURCES for step in steps)
    if not (steps and are_steps and isinstance(data.get("agent"), dict) and isinstance(children, list)):
        raise ContainerFault(
            f"{path} is not ATIF, which has an `agent`, and `steps` that each have a `source`"
        )
    for ref in atif.links(data):
        place = posixpath.normpath(posixpath.join(posixpath.dirname(path), str(ref.get("trajectory_path"))))
        is_new_file = ref.get("trajectory_path") and place.isprintable() and place not in seen
        if is_new_file and len(seen) < limits.TRAJECTORY_FILES:
            with suppress(ContainerFault):
                name = ref.get("trajectory_id") or place
                children.append(_trajectory(container, place, seen) | {"trajectory_id": name})
                ref["trajectory_id"] = name
                del ref["trajectory_path"]
    own = {"extra": table(data.get("extra")), "final_metrics": table(data.get("final_metrics"))}
    embedded = {"subagent_trajectories": children} if children else {}
    return {"schema_version": atif.VERSION} | data | own | embedded
