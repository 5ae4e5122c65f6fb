"""Sending a sweep's rounds through `sandbox-rep`, and storing what comes back."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

from research.flows.hosts import HostLost, Hosts
from research.flows.watching import Watcher, watching
from research.tasks.sandbox import FailedInTransport

from research import progress
from research.errors import ResearchError, TransportError
from research.runs.model import RunResult, RunResults
from research.store.writer import Writer
from research.sweep.jobs import Dispatcher, Job
from research.sweep.schedule import Budget, Round
from research.sweep.session import Sweep
from research.text import count

_BASELINE_LINES = 25
"""A broken baseline blocks all its hypotheses, so the end of its output is shown at once."""
_SHORT_RUN_S = 0.1
_UNSHARED_RUNS = 50
"""After this many runs, short ones share task runs. A small sweep shows each of its runs in the UI."""
_MOST_SHARED = 32


@dataclass(eq=False)
class _OpenRound:
    host: str
    jobs: deque[Job]
    """Those that are still to start."""
    in_flight: int = 0
    rows: list[dict[str, Any]] = field(default_factory=list)


class Runner:
    """Each host takes a whole round, and the next when that has no run left to start."""

    def __init__(self, sweep: Sweep, writer: Writer, hosts: Hosts, watcher: Watcher, started: float) -> None:
        self._sweep, self._writer, self._hosts, self._watcher = sweep, writer, hosts, watcher
        self._dispatcher = Dispatcher(sweep)
        self._finished: SimpleQueue[tuple[_OpenRound, list[Job], Callable[[], RunResults]]] = SimpleQueue()
        self._open: list[_OpenRound] = []
        self._waiting: deque[Round] = deque()
        self._are_short = False
        self.budget = Budget(sweep, started, sum(hosts.slots.values()))

    def run(self, rounds: Sequence[Round]) -> None:
        """Runs are stored round by round, and those that finished before an interruption are stored too."""
        self._dispatcher.forget_failures()
        self._waiting.extend(rounds)
        self._watcher.expect(self.budget.runs, self._dispatcher.size(rounds))
        try:
            while self._fill():
                self._collect()
        finally:
            self._waiting.clear()
            self._save(self._open)

    def _fill(self) -> bool:
        """Start what can start, and say whether anything runs."""
        busy = Counter[str]()
        for opened in self._open:
            busy[opened.host] += opened.in_flight
        for host, slots in self._hosts.slots.items():
            while busy[host] < slots and self._start(host, slots):
                busy[host] += 1
        self._save([o for o in self._open if not o.in_flight and not (o.jobs and busy[o.host])])
        if not self._hosts.slots and not busy.total():
            raise ResearchError(
                "No Dask worker is left. Finished runs are kept, and the same command continues."
            )
        return busy.total() > 0

    def _start(self, host: str, slots: int) -> bool:
        while not self.budget.out_of_time:
            if opened := next((o for o in self._open if o.host == host and o.jobs), None):
                shares = self._are_short and self.budget.runs >= _UNSHARED_RUNS
                taken = min(len(opened.jobs), max(1, _MOST_SHARED // slots) if shares else 1)
                if jobs := self._dispatcher.still_useful(opened.jobs.popleft() for _ in range(taken)):
                    return self._submit(opened, jobs)
            elif self._waiting:
                self._open.append(_OpenRound(host, deque(self._dispatcher.jobs(self._waiting.popleft()))))
            else:
                break
        return False

    def _submit(self, opened: _OpenRound, jobs: list[Job]) -> bool:
        self._watcher.show(
            self.budget.runs, f"{count(self.budget.runs, 'run')} done. Now: {jobs[0].spec.name}"
        )
        try:
            self._hosts.submit(
                opened.host, [job.spec for job in jobs], lambda give: self._finished.put((opened, jobs, give))
            )
        except HostLost:
            opened.jobs.clear()
            return False
        opened.in_flight += 1
        return True

    def _collect(self) -> None:
        self._watcher.raise_if_cancelled()
        try:
            opened, jobs, give = self._finished.get(timeout=0.2)
        except Empty:
            return
        opened.in_flight -= 1
        try:
            try:
                results = give().items
            except FailedInTransport as error:
                results = error.results.items
            opened.jobs.extendleft(reversed(jobs[len(results) :]))
            for job, result in zip(jobs, results, strict=False):
                self._record(opened, job, result)
        except HostLost:
            opened.jobs.clear()  # What the round lacks is planned again, as a new round on another host.

    def _record(self, opened: _OpenRound, job: Job, result: RunResult) -> None:
        if result.status == "transport-error":
            try:
                self._hosts.check(opened.host, job.spec)
            except TransportError as cause:
                raise TransportError(
                    f"{cause} Finished runs are kept, and the same command continues."
                ) from None
        if result.status == "failed" and job.hypothesis_id is None:
            output = f"{result.stdout_tail}\n{result.stderr_tail}".strip().splitlines()[-_BASELINE_LINES:]
            progress.say("\n  | ".join([f"The baseline {result.error}", *output]))
        self._are_short = result.elapsed_s < _SHORT_RUN_S
        self.budget.spend(result)
        self._dispatcher.note(job, result)
        opened.rows.append(job.row(self._sweep.run_id, result))

    def _save(self, rounds: Sequence[_OpenRound]) -> None:
        rows = [row for opened in rounds for row in opened.rows]
        self._open = [opened for opened in self._open if opened not in rounds]
        self._writer.add_reps(sorted(rows, key=lambda row: row["started_at"]))


@contextmanager
def running(sweep: Sweep, writer: Writer, hosts: Hosts, started: float) -> Iterator[Runner]:
    with hosts.serving(sweep) if sweep.attempts else nullcontext(), watching(sweep) as watcher:
        yield Runner(sweep, writer, hosts, watcher, started)
