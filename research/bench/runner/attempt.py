"""The procedure of an attempt: for each step of the task, the agent and then the verifier."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name

from research._util.masker import Masker
from research._util.text import sentence, some
from research.bench.attempts import Status
from research.bench.runner import host_access, verifier
from research.bench.runner.agents import ResolvedAgent
from research.bench.runner.record import AttemptRecord
from research.bench.runner.stage import Broken, Stage, last_words, opened
from research.bench.runner.task import TaskStep
from research.bench.runner.task_runtime import IDLE, PRIVATE, Ready
from research.bench.runner.turn import AgentTurn, Played
from research.coding import changes
from research.errors import Rejected, TransportError
from research.execution.procedures import Done, RunContext
from research.sandbox.backends import require_working
from research.workspace import trees

_AGENTS = {
    "nop": "scripted:nop",
    "oracle": "scripted:oracle",
    "command": "scripted:command",
    "runtime": "runtime:play",
    "claude-code": "coders:play",
    "codex": "coders:play",
}
_NOT_WORK = ("/logs", "/agent", "/tmp", "/proc", "/sys", "/dev", *PRIVATE)
_SECRET_CHARS = 12


class _Over(Exception):
    """The attempt cannot go on, and its record says why."""


def attempt(run: RunContext) -> Done:
    ready = Ready.model_validate(run.spec.arguments["ready"])
    player = ResolvedAgent.model_validate(run.spec.arguments["player"] | {"sealed": {}})
    return _Attempt(run, ready, player).make()


class _Attempt:
    def __init__(self, run: RunContext, ready: Ready, player: ResolvedAgent) -> None:
        self.run, self.ready, self.task, self.player = run, ready, ready.task, player
        # Not as the run's own secrets, whose masking could break the record's JSON if one is as short as "1".
        self.secrets = {name: os.environ.get(name, "") for name in player.agent.secrets or ()}
        self.coding = coding = player.coding or {}
        keys = {
            name: key
            for name in coding.get("secrets", ())
            if len(key := os.environ.get(name, "")) >= _SECRET_CHARS
        }
        self.record = AttemptRecord(Masker(self.secrets | keys))
        self.mark: changes.Mark | None = None

    def _agent_hosts(self, step: TaskStep) -> tuple[str, ...]:
        return (*host_access.hosts(self.player.network, step.agent), *self.coding.get("network", ()))

    def _verifier_hosts(self, step: TaskStep) -> tuple[str, ...]:
        return host_access.hosts(self.player.network, step.verifier)

    def make(self) -> Done:
        task, record = self.task, self.record
        hosts = {
            host for step in task.steps for host in (*self._agent_hosts(step), *self._verifier_hosts(step))
        }
        mounts = {place: Path(source) for place, source in self.coding.get("mounts", {}).items()}
        if self.player.files:
            mounts["/agent"] = trees.folder(self.player.files)
        began = time.monotonic()
        with (
            opened(
                self.run,
                task.tree,
                task.sites[0],
                self.ready.sites[0],
                self.secrets,
                network=tuple(sorted(hosts)),
                mounts=mounts,
            ) as stage,
            suppress(_Over),
        ):
            for step in task.steps:
                record.rewards.append({})
                self._step(stage, step)
                if any(
                    record.rewards[-1].get(name, -math.inf) < least for name, least in step.min_reward.items()
                ):
                    record.notes.append(f"The step {step.name} missed its min_reward, so no later one ran.")
                    break
        record.seconds = time.monotonic() - began
        return record.done(averaged=task.averages_steps)

    @contextmanager
    def _blaming(self, status: Status, what: str) -> Iterator[None]:
        """An agent can wreck its sandbox. So once it has begun, only a failure seen from outside earns a retry."""
        try:
            yield
        except (Broken, TransportError) as error:
            if not self.record.turns and status == "transport-error":
                raise TransportError(sentence(f"{what}: {error}")) from None
            if not self.record.failure and isinstance(error, TransportError):
                require_working(self.ready.runtime.backend)
            self.record.fail(status, sentence(f"{what}: {error}"))
            raise _Over from None

    def _step(self, stage: Stage, step: TaskStep) -> None:
        record, is_first = self.record, not self.record.turns
        with self._blaming("transport-error" if is_first else "agent-error", "The task could not be set up"):
            self._set_up(stage, step, is_first=is_first)
        with self._blaming("agent-error", "The agent broke its sandbox"):
            self._play(stage, step)
            if record.failure and record.failure[0] == "transport-error":
                self._keep_changes(stage)
                raise _Over
        with self._blaming("agent-error", "The agent's work cannot be verified"):
            self._keep_changes(stage)
            if not step.site:
                stage.check_programs()
            for hook in step.verifier.collect:
                stage.act_as(hook.user)
                if not (
                    ran := stage.sandbox.run(
                        [stage.shell, "-c", hook.command], timeout=hook.timeout_sec, env=stage.env
                    )
                ).ok:
                    record.notes.append(f"A collect command failed: {last_words(ran)}")
        with ExitStack() as stack:
            own = self._verifier_stage(stack, step) if step.site else stage
            with self._blaming("agent-error", "The agent's work cannot be verified"):
                if step.site:
                    verifier.hand_over(stage, own, step.artifacts)
                verifier.install(own, step)
            with self._blaming("verifier-error", "The verifier failed"):
                self._verify(own, step)

    def _set_up(self, stage: Stage, step: TaskStep, *, is_first: bool) -> None:
        if is_first:
            stage.set_up()
        else:
            stage.put([], "", emptying=["/tests", "/logs/verifier"])
        stage.act_as(step.agent.user)
        if step.agent.user or stage.pinned.user:
            stage.require(IDLE, f"starting as the user {step.agent.user or stage.pinned.user}")
        if step.name:
            stage.put([f"steps/{step.name}/workdir"], stage.workdir)
            if f"steps/{step.name}/workdir/setup.sh" in self.task.files:
                stage.act_as(step.agent.user, host_access.hosts(self.player.network, stage.site.settings))
                stage.require([stage.shell, "./setup.sh"], f"the setup.sh of {step.name}")
            stage.await_health(step.healthcheck, step.agent.user)
        if is_first and self.player.agent.kind != "nop":
            stage.sandbox.act_as()
            inside = [Path(place) for place in _NOT_WORK if Path(stage.workdir) in Path(place).parents]
            try:
                self.mark = changes.mark(
                    stage.sandbox, (str(p.relative_to(stage.workdir)) for p in inside), strict=False
                )
            except TransportError as error:
                self.record.notes.append(sentence(str(error)))
        if is_first:
            stage.note_programs()

    def _play(self, stage: Stage, step: TaskStep) -> None:
        agent, turns = self.player.agent, self.record.turns
        env = {**stage.env, **(agent.env or {}), "RESEARCH_SEED": self.run.env["RESEARCH_SEED"]}
        if agent.kind in ("command", "oracle"):
            env |= (
                self.secrets
                if agent.kind == "command"
                else host_access.filled(self.task.solution_env, self.secrets)
            )
        usd = agent.most_usd - sum(turn.usd or 0 for turn in turns)
        tokens = self.run.spec.most_tokens - sum(turn.tokens or 0 for turn in turns)
        if agent.most_usd and usd <= 0:
            self.record.fail("agent-error", f"The agent had spent its `max_usd` before the step {step.name}.")
            raise _Over
        play: Callable[[AgentTurn], Played] = resolve_name(f"{__package__}.{_AGENTS[agent.kind]}")
        played = Played()  # If the sandbox breaks, nobody knows what was done or spent.
        try:
            played = play(AgentTurn(self.player, stage, step, self._agent_hosts(step), env, usd, tokens))
        finally:
            self.record.add(played)

    def _keep_changes(self, stage: Stage) -> None:
        if self.mark:
            stage.sandbox.act_as()
            try:
                self.record.changes = changes.since(stage.sandbox, self.mark)
            except (Rejected, TransportError) as error:
                self.record.changes = {}
                self.record.notes.append(sentence(f"No changes were kept, since {error}"))

    def _verifier_stage(self, stack: ExitStack, step: TaskStep) -> Stage:
        """The agent never touched it, so it is not to blame. But a failure that is already its own stands."""
        task, hosts = self.task, self._verifier_hosts(step)
        with self._blaming("transport-error", "The verifier's sandbox could not be set up"):
            own = stack.enter_context(
                opened(
                    self.run,
                    task.tree,
                    task.sites[step.site],
                    self.ready.sites[step.site],
                    self.secrets,
                    network=hosts,
                )
            )
            own.set_up()
        return own

    def _verify(self, stage: Stage, step: TaskStep) -> None:
        env = {**stage.env, **host_access.filled(step.verifier.env, self.secrets)}
        outcome = verifier.test(stage, step, self._verifier_hosts(step), env)
        self.record.printed("verifier", outcome)
        if outcome.refused:  # Kept apart from the agent's, which the audit reads.
            self.record.notes.append(f"The verifier was refused {some(outcome.refused)}.")
        if outcome.exceeded == "time":
            raise Broken(f"it timed out after {step.verifier.timeout_sec:g} s")
        if outcome.exceeded not in (None, "memory"):
            raise Broken(last_words(outcome))
        self.record.rewards[-1] = verifier.rewards(stage)
