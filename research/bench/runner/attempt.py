"""The procedure of an attempt: for each step of the task, the agent and then the verifier."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name

from research._util.masker import Masker
from research._util.text import sentence, some
from research.agent.endpoint import SECRET_CHARS
from research.bench.attempts import Status
from research.bench.runner import host_access, verifier
from research.bench.runner.agents import ResolvedAgent
from research.bench.runner.container import AttemptContainer, ContainerFault, failure_text, opened
from research.bench.runner.record import AttemptRecord
from research.bench.runner.task import TaskStep
from research.bench.runner.task_runtime import IDLE, PRIVATE, PinnedTask
from research.bench.runner.turn import AgentTurn, TurnResult
from research.coding import changes
from research.errors import Rejected, TransportError
from research.execution.procedures import Done, RunContext
from research.sandbox.backends import require_working
from research.workspace import trees

_AGENTS = {
    "nop": "scripted:nop",
    "oracle": "scripted:oracle",
    "command": "scripted:command",
    "runtime": "runtime:take_turn",
    "claude-code": "coding_agents:take_turn",
    "codex": "coding_agents:take_turn",
}
_UNTRACKED = ("/logs", "/agent", "/tmp", "/proc", "/sys", "/dev", *PRIVATE)


class _Ended(Exception):
    """Ends an attempt that cannot go on. Its record says why."""


def attempt(run: RunContext) -> Done:
    pinned = PinnedTask.model_validate(run.spec.arguments["pinned"])
    agent = ResolvedAgent.model_validate(run.spec.arguments["agent"] | {"sealed": {}})
    return _Attempt(run, pinned, agent).make()


class _Attempt:
    def __init__(self, run: RunContext, pinned: PinnedTask, agent: ResolvedAgent) -> None:
        self.run, self.pinned, self.task, self.agent = run, pinned, pinned.task, agent
        # These are not the run's own secrets, whose masking could break the record's JSON if one is just "1".
        self.secrets = {name: os.environ.get(name, "") for name in agent.spec.secrets or ()}
        self.coding = agent.coding or {}
        keys = {name: os.environ.get(name, "") for name in self.coding.get("secrets", ())}
        long_keys = {name: key for name, key in keys.items() if len(key) >= SECRET_CHARS}
        self.record = AttemptRecord(Masker(self.secrets | long_keys))
        self.mark: changes.Mark | None = None

    def _agent_hosts(self, step: TaskStep) -> tuple[str, ...]:
        return (*host_access.hosts(self.agent.network, step.agent), *self.coding.get("network", ()))

    def _verifier_hosts(self, step: TaskStep) -> tuple[str, ...]:
        return host_access.hosts(self.agent.network, step.verifier)

    def _open(self, index: int, **overrides: object) -> AbstractContextManager[AttemptContainer]:
        spec, pinned = self.task.containers[index], self.pinned.containers[index]
        return opened(self.run, self.task.tree, spec, pinned, self.secrets, **overrides)

    def make(self) -> Done:
        task, record = self.task, self.record
        hosts = {
            host for step in task.steps for host in (*self._agent_hosts(step), *self._verifier_hosts(step))
        }
        mounts = {place: Path(source) for place, source in self.coding.get("mounts", {}).items()}
        if self.agent.files:
            mounts["/agent"] = trees.folder(self.agent.files)
        began = time.monotonic()
        with self._open(0, network=tuple(sorted(hosts)), mounts=mounts) as container, suppress(_Ended):
            for step in task.steps:
                record.rewards.append({})
                self._step(container, step)
                rewards = record.rewards[-1]
                if any(rewards.get(name, -math.inf) < least for name, least in step.min_reward.items()):
                    record.notes.append(f"The step {step.name} missed its min_reward, so no later one ran.")
                    break
        record.seconds = time.monotonic() - began
        return record.done(averaged=task.averages_steps)

    @contextmanager
    def _failing_as(self, status: Status, what: str) -> Iterator[None]:
        """Record a failure in the block as `status`.

        An agent can wreck its sandbox, so once it has begun, only a failure seen from outside earns a retry.
        """
        try:
            yield
        except (ContainerFault, TransportError) as error:
            if not self.record.turns and status == "transport-error":
                raise TransportError(sentence(f"{what}: {error}")) from None
            if not self.record.failure and isinstance(error, TransportError):
                require_working(self.pinned.runtime.backend)
            self.record.fail(status, sentence(f"{what}: {error}"))
            raise _Ended from None

    def _step(self, container: AttemptContainer, step: TaskStep) -> None:
        record, is_first = self.record, not self.record.turns
        status: Status = "transport-error" if is_first else "agent-error"
        with self._failing_as(status, "The task could not be set up"):
            self._set_up(container, step, is_first=is_first)
        with self._failing_as("agent-error", "The agent broke its sandbox"):
            self._take_turn(container, step)
            if record.failure and record.failure[0] == "transport-error":
                self._keep_changes(container)
                raise _Ended
        with self._failing_as("agent-error", "The agent's work cannot be verified"):
            self._keep_changes(container)
            if not step.container:
                container.check_programs()
            for hook in step.verifier.collect:
                container.act_as(hook.user)
                if not (outcome := container.run_script(hook.command, hook.timeout_sec)).ok:
                    record.notes.append(f"A collect command failed: {failure_text(outcome)}")
        with ExitStack() as stack:
            own = self._verifier_container(stack, step) if step.container else container
            with self._failing_as("agent-error", "The agent's work cannot be verified"):
                if step.container:
                    verifier.copy_artifacts(container, own, step.artifacts)
                verifier.install(own, step)
            with self._failing_as("verifier-error", "The verifier failed"):
                self._verify(own, step)

    def _set_up(self, container: AttemptContainer, step: TaskStep, *, is_first: bool) -> None:
        if is_first:
            container.set_up()
        else:
            container.put([], "", emptying=["/tests", "/logs/verifier"])
        container.act_as(step.agent.user)
        if step.agent.user or container.pinned.user:
            container.require(IDLE, f"starting as the user {step.agent.user or container.pinned.user}")
        if step.name:
            container.put([f"steps/{step.name}/workdir"], container.workdir)
            if f"steps/{step.name}/workdir/setup.sh" in self.task.files:
                hosts = host_access.hosts(self.agent.network, container.spec.settings)
                container.act_as(step.agent.user, hosts)
                container.require([container.shell, "./setup.sh"], f"the setup.sh of {step.name}")
            container.await_health(step.healthcheck, step.agent.user)
        if is_first and self.agent.spec.kind != "nop":
            container.sandbox.act_as()
            workdir = Path(container.workdir)
            inside = [str(p.relative_to(workdir)) for p in map(Path, _UNTRACKED) if workdir in p.parents]
            try:
                self.mark = changes.mark(container.sandbox, inside, strict=False)
            except TransportError as error:
                self.record.notes.append(sentence(str(error)))
        if is_first:
            container.note_programs()

    def _take_turn(self, container: AttemptContainer, step: TaskStep) -> None:
        spec, turns = self.agent.spec, self.record.turns
        env = {**container.env, **(spec.env or {}), "RESEARCH_SEED": self.run.env["RESEARCH_SEED"]}
        if spec.kind == "command":
            env |= self.secrets
        elif spec.kind == "oracle":
            env |= host_access.filled(self.task.solution_env, self.secrets)
        usd = spec.most_usd - sum(turn.usd or 0 for turn in turns)
        tokens = self.run.spec.most_tokens - sum(turn.tokens or 0 for turn in turns)
        if spec.most_usd and usd <= 0:
            self.record.fail("agent-error", f"The agent had spent its `max_usd` before the step {step.name}.")
            raise _Ended
        take_turn: Callable[[AgentTurn], TurnResult] = resolve_name(f"{__package__}.{_AGENTS[spec.kind]}")
        turn = AgentTurn(self.agent, container, step, self._agent_hosts(step), env, usd, tokens)
        result = TurnResult()  # If the sandbox breaks, nobody knows what was done or spent.
        try:
            result = take_turn(turn)
        finally:
            self.record.add(result)

    def _keep_changes(self, container: AttemptContainer) -> None:
        if self.mark:
            container.sandbox.act_as()
            try:
                self.record.changes = changes.since(container.sandbox, self.mark)
            except (Rejected, TransportError) as error:
                self.record.changes = {}
                self.record.notes.append(sentence(f"No changes were kept, since {error}"))

    def _verifier_container(self, stack: ExitStack, step: TaskStep) -> AttemptContainer:
        """Open the verifier's own container. The agent is not blamed for a failure here, but an earlier one stands."""
        with self._failing_as("transport-error", "The verifier's sandbox could not be set up"):
            own = stack.enter_context(self._open(step.container, network=self._verifier_hosts(step)))
            own.set_up()
        return own

    def _verify(self, container: AttemptContainer, step: TaskStep) -> None:
        env = {**container.env, **host_access.filled(step.verifier.env, self.secrets)}
        outcome = verifier.test(container, step, self._verifier_hosts(step), env)
        self.record.printed("verifier", outcome)
        if outcome.refused:  # These are kept apart from the agent's, which the audit reads.
            self.record.notes.append(f"The verifier was refused {some(outcome.refused)}.")
        if outcome.exceeded == "time":
            raise ContainerFault(f"it timed out after {step.verifier.timeout_sec:g} s")
        if outcome.exceeded not in (None, "memory"):
            raise ContainerFault(failure_text(outcome))
        self.record.rewards[-1] = verifier.rewards(container)
