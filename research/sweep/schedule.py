"""Who runs next, as run specs, and how their results become stored rows."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from research import stats
from research.frozen import Frozen, digest
from research.runs.model import RunResult, RunSpec, Slot
from research.sandbox import machine
from research.sandbox.contract import SandboxSpec
from research.sweep.attempts import Attempt
from research.sweep.evidence import gather
from research.sweep.session import Sweep

OVERHEAD_S = 0.02
"""About what the harness adds to a run outside its sandbox."""
PILOT = "pilot"
"""The stage of baseline runs that are compared with no treatment."""


class Round(Frozen):
    index: int
    group: str
    stage: str
    seed: int
    arms: tuple[str | None, ...]
    levels: dict[str, float] = {}


class Rounds(Frozen):
    items: tuple[Round, ...]


class Allowance(Frozen):
    runs: int | None
    needs_pilot: bool
    """One baseline rep must go first, to learn how many runs fit in the time."""


def next_rounds(sweep: Sweep, allowance: Allowance) -> Rounds:
    record = gather(sweep)
    rounds = stats.next_rounds(
        record.candidates,
        record.settings,
        seed=sweep.seed,
        first_index=record.next_round,
        runs_left=allowance.runs,
    )
    if allowance.needs_pilot and rounds:
        first = rounds[0]
        return Rounds(
            items=(Round(index=first.index, group=first.group, stage=PILOT, seed=first.seed, arms=(None,)),)
        )
    return Rounds(items=tuple(Round.model_validate(planned, from_attributes=True) for planned in rounds))


class Budget:
    """`--max-runs` and `--max-time`, as a number of runs."""

    def __init__(self, sweep: Sweep, started: float) -> None:
        self._max_runs = sweep.options.max_runs
        self._deadline = started + (sweep.options.max_time or math.inf)
        self._busy = 0.0
        self._jobs = sweep.options.jobs
        self.runs = 0

    def spend(self, result: RunResult) -> None:
        self.runs += 1
        self._busy += result.elapsed_s

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def allowance(self) -> Allowance:
        bounds = [] if self._max_runs is None else [self._max_runs - self.runs]
        if self.out_of_time:
            bounds.append(0)
        elif self._deadline < math.inf and self.runs:
            seconds_each = self._busy / self.runs / self._jobs + OVERHEAD_S
            bounds.append(int((self._deadline - time.monotonic()) / seconds_each))
        return Allowance(
            runs=min(bounds, default=None), needs_pilot=self._deadline < math.inf and not self.runs
        )


@dataclass(frozen=True)
class Job:
    """A run spec, and the labels that its row gets."""

    spec: RunSpec
    round: Round
    hypothesis_id: str | None
    shared_by: tuple[str, ...]

    def row(self, run_id: str, result: RunResult) -> dict[str, Any]:
        return result.model_dump() | {
            "run_id": run_id,
            "hypothesis_id": self.hypothesis_id,
            "arm": "baseline" if self.hypothesis_id is None else "treatment",
            "scenario": self.spec.scenario.id,
            "stage": self.round.stage,
            "round": self.round.index,
            "position": self.spec.slot.position,
            "seed": self.round.seed,
            "level": self.round.levels.get(self.hypothesis_id or ""),
            "group": self.round.group,
            "shared_by": self.shared_by,
            "started_at": datetime.fromtimestamp(result.started_at, UTC),
        }


class Dispatcher:
    """Turns rounds into jobs, leaving out those that a failure has made pointless."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._attempts = {attempt.question.id: attempt for attempt in sweep.attempts}
        self._groups: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in sweep.attempts:
            self._groups[attempt.question.group].append(attempt)
        self._limits = {
            group: machine.limits_for(attempts[0].question.hypothesis.resources, sweep.options.jobs)
            for group, attempts in self._groups.items()
        }
        self._failed: set[str] = set()
        self._without_baseline: set[str] = set()

    def note(self, job: Job, result: RunResult) -> None:
        for name in job.shared_by or [str(job.hypothesis_id)]:
            metrics = self._attempts[name].question.hypothesis.metrics
            if result.status != "ok" or any(metric.name in result.unreadable for metric in metrics):
                (self._without_baseline if job.shared_by else self._failed).add(name)

    def jobs(self, rounds: Sequence[Round]) -> Iterator[Job]:
        self._failed.clear()
        self._without_baseline.clear()
        for planned in rounds:
            group = self._groups[planned.group]
            names = [name for name in planned.arms if name] or [attempt.question.id for attempt in group]
            # A treatment that fails during this round still needs the round's baseline, to take the blame.
            members = [name for name in names if name not in self._failed]
            # By scenario first, so that the runs to be compared are close in time.
            for number in range(len(group[0].question.hypothesis.scenarios)):
                for position, name in enumerate(planned.arms):
                    served = [n for n in ([name] if name else members) if n not in self._without_baseline]
                    if served and name not in self._failed:
                        yield self._job(planned, position, number, [self._attempts[n] for n in served])

    def _job(self, planned: Round, position: int, scenario_number: int, attempts: Sequence[Attempt]) -> Job:
        name = planned.arms[position]
        question = attempts[0].question
        hypothesis, side = question.hypothesis, question.treatment if name else question.baseline
        scenario = hypothesis.scenarios[scenario_number]
        wanted = dict.fromkeys(metric.name for a in attempts for metric in a.question.hypothesis.metrics)
        arm = (
            f"{name} treatment"
            if name
            else f"{question.id} baseline"
            if len(attempts) == 1
            else "shared baseline"
        )
        spec = RunSpec(
            name=f"{arm}, {scenario.id}, {planned.stage} round {planned.index}",
            subject=digest([name, [(a.question.basis, a.origin) for a in attempts]]),
            slot=Slot(series=self._sweep.series, round=planned.index, position=position, seed=planned.seed),
            sandbox=SandboxSpec(
                runtime=question.runtime,
                workspace=side.workspace,
                limits=self._limits[planned.group],
                network=hypothesis.network,
                mounts=question.mounts,
            ),
            scenario=scenario,
            metrics=tuple(wanted),
            env=side.env,
            secrets=hypothesis.secrets,
            setup=hypothesis.setup,
            cores=hypothesis.resources.cores or cores_each(self._sweep.options.jobs),
            gpus=hypothesis.resources.gpus,
        )
        return Job(spec, planned, name, () if name else tuple(a.question.id for a in attempts))


def cores_each(jobs: int) -> int | None:
    """Parallel runs divide the cores. Asking for more jobs than cores is asking them to share."""
    return len(machine.cpus()) // jobs or None if jobs > 1 else None
