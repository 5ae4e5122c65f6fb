"""Sending a sweep's rounds through `sandbox-rep`, and storing what comes back."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from research.flows.runtime.dispatcher import Dispatch
from research.flows.runtime.hosts import HostLost, Hosts
from research.flows.runtime.watcher import Watcher, watching

from research._util import progress
from research.budget.account import Account
from research.execution.run import SandboxResult
from research.store.writer import Writer
from research.sweep.jobs import RoundRun, RoundRuns
from research.sweep.schedule import PlannedRound, RunBudget
from research.sweep.session import Sweep

_BASELINE_LINES = 25
"""A broken baseline blocks all its hypotheses, so the end of its output is shown at once."""


@dataclass(eq=False)
class _OpenRound:
    host: str
    jobs: deque[RoundRun]
    """Those that are still to start."""
    in_flight: int = 0
    rows: list[dict[str, Any]] = field(default_factory=list)


class Runner:
    """Each host takes a whole round, and the next when that has no run left to start."""

    def __init__(
        self, sweep: Sweep, writer: Writer, hosts: Hosts, account: Account, watcher: Watcher, started: float
    ) -> None:
        self._sweep, self._writer, self._hosts, self.watcher = sweep, writer, hosts, watcher
        self._dispatcher = RoundRuns(sweep)
        self._dispatch = Dispatch[tuple[_OpenRound, list[RoundRun]]](hosts, account, watcher)
        self._open: list[_OpenRound] = []
        self._waiting: deque[PlannedRound] = deque()
        self.budget = RunBudget(sweep, started, sum(hosts.slots.values()), self._dispatch.meter)

    def run(self, rounds: Sequence[PlannedRound]) -> None:
        """Runs are stored round by round, and those that finished before an interruption are stored too."""
        self._dispatcher.forget_failures()
        self._waiting.extend(rounds)
        self.watcher.expect(self.budget.runs, self._dispatcher.size(rounds))
        try:
            while self._fill():
                self._collect()
        finally:
            self._waiting.clear()
            self._save(self._open)

    def _fill(self) -> bool:
        """Start what can start, and say whether anything runs."""
        busy = self._dispatch.busy
        for host, slots in self._hosts.slots.items():
            while busy[host] < slots and self._start(host):
                pass
        self._save([o for o in self._open if not o.in_flight and not (o.jobs and busy[o.host])])
        self._dispatch.require_a_host()
        return busy.total() > 0

    def _start(self, host: str) -> bool:
        while not self.budget.out_of_time:
            if opened := next((o for o in self._open if o.host == host and o.jobs), None):
                taken = min(len(opened.jobs), self._dispatch.share(host))
                if jobs := self._dispatcher.still_useful(opened.jobs.popleft() for _ in range(taken)):
                    return self._submit(opened, jobs)
            elif self._waiting:
                self._open.append(_OpenRound(host, deque(self._dispatcher.jobs(self._waiting.popleft()))))
            else:
                break
        return False

    def _submit(self, opened: _OpenRound, jobs: list[RoundRun]) -> bool:
        try:
            started = self._dispatch.submit(opened.host, [job.spec for job in jobs], (opened, jobs))
        except HostLost:
            opened.jobs.clear()
            return False
        if not started:
            opened.jobs.extendleft(reversed(jobs))
        opened.in_flight += started
        return started

    def _collect(self) -> None:
        if (finished := self._dispatch.collect()) is None:
            return
        (opened, jobs), results = finished
        opened.in_flight -= 1
        opened.jobs.extendleft(reversed(jobs[len(results) :]))
        try:
            for job, result in zip(jobs, results, strict=False):
                self._record(opened, job, result)
        except HostLost:
            results = ()
        if not results:
            opened.jobs.clear()  # What the round lacks is planned again, as a new round on another host.

    def _record(self, opened: _OpenRound, job: RoundRun, result: SandboxResult) -> None:
        if result.status == "transport-error":
            self._dispatch.check(opened.host, job.spec)
        if result.status == "failed" and job.hypothesis_id is None:
            output = f"{result.stdout_tail}\n{result.stderr_tail}".strip().splitlines()[-_BASELINE_LINES:]
            progress.say("\n  | ".join([f"The baseline {result.error}", *output]))
        self.budget.spend(result)
        self._dispatcher.note(job, result)
        opened.rows.append(job.row(self._sweep.run_id, result))

    def _save(self, rounds: Sequence[_OpenRound]) -> None:
        rows = [row for opened in rounds for row in opened.rows]
        self._open = [opened for opened in self._open if opened not in rounds]
        self._writer.add_reps(sorted(rows, key=lambda row: row["started_at"]))


@contextmanager
def running(sweep: Sweep, writer: Writer, hosts: Hosts, account: Account, started: float) -> Iterator[Runner]:
    backends = {attempt.question.runtime.backend for attempt in sweep.attempts}
    with (
        hosts.serving(sweep.series, backends) if backends else nullcontext(),
        watching(sweep.killed) as watcher,
    ):
        yield Runner(sweep, writer, hosts, account, watcher, started)
