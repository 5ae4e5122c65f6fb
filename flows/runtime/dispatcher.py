"""The only caller of `sandbox-rep`. It charges each run to the ledger before the run starts."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue

from prefect.runtime import flow_run

from research._util.progress import say
from research._util.text import count, some
from research.budget.account import Account, Hold
from research.budget.ledger import Amount
from research.budget.runs import RunMeter
from research.errors import OverBudget, ResearchError, TransportError
from research.execution.batch import Batch
from research.execution.run import RunSpec, SandboxResult, SandboxResults
from research.flows.runtime.hosts import HostLost, Hosts
from research.flows.runtime.watcher import Watcher
from research.tasks.sandbox import FailedInTransport, n_cached, sandbox_rep

_KEPT = "Finished runs are kept, and the same command continues."
_SHORT_RUN_S = 0.1
_UNSHARED_RUNS = 50
"""After this many runs, short ones share task runs. A small study shows each of its runs in the UI."""
_MOST_SHARED = 32


@dataclass(eq=False)
class _OpenBatch:
    batch: Batch
    host: str | None
    """The one host that may take its runs, if it has one."""
    waiting: deque[int]
    in_flight: int = 0


@dataclass(frozen=True)
class _TaskRun:
    source: _OpenBatch
    indices: Sequence[int]
    host: str
    hold: Hold


class Dispatcher:
    def __init__(self, hosts: Hosts, account: Account, watcher: Watcher) -> None:
        self._hosts, self._account, self._watcher = hosts, account, watcher
        self._local = threading.local()
        self._serving = ExitStack()
        self._open: list[_OpenBatch] = []
        self._busy = Counter[str]()
        self._finished: SimpleQueue[tuple[_TaskRun, Callable[[], SandboxResults]]] = SimpleQueue()
        self._refused_hosts: set[str] = set()
        self._are_short = False
        self.series: set[str] = set()
        """Every series that has been served. Each has a folder in the task cache."""
        self.n_runs = 0

    @property
    def meter(self) -> RunMeter:
        """The calling thread's meter."""
        if not hasattr(self._local, "meter"):
            self._local.meter = RunMeter(self._account)
        meter: RunMeter = self._local.meter
        return meter

    def new_meter(self) -> RunMeter:
        """Give the calling thread a meter that knows nothing of the study's runs so far."""
        self._local.meter = RunMeter(self._account)
        return self.meter

    def serve(self, series: str, backends: Collection[str]) -> None:
        """Start a series' executors. Calling it early lets them load while the first runs are planned."""
        if backends and series not in self.series:
            self._serving.enter_context(self._hosts.serving(series, backends))
            self.series.add(series)

    def close(self) -> None:
        """End the runs in flight, and wait until their sandboxes are gone."""
        self._serving.close()

    def run_one(self, spec: RunSpec, *, as_task: bool) -> SandboxResult:
        """Make one run of a served series in the calling thread, which may be any. Raises `OverBudget`."""
        if (hold := self.meter.reserve([spec])) is None:
            raise self.meter.refusal or OverBudget("The budget allows no further run.")
        call = partial(sandbox_rep if as_task else sandbox_rep.fn, [spec])
        (result,), is_cached = self._settle(hold, [spec], call)
        if is_cached:  # The ledger has it already, but this study's own cap does not.
            self._account.count(Amount(usd=result.cost_usd or 0))
        self._check(next(iter(self._hosts.slots)), spec, result)
        return result

    def run(self, batches: Iterable[Batch], *, until: Callable[[], bool] = lambda: False) -> None:
        """Keep every host's slots busy, until the batches or the budget end, or `until` is true."""
        unopened = iter(batches)

        def start(host: str) -> bool:
            while not until():
                if source := next((o for o in self._open if o.waiting and o.host in (None, host)), None):
                    if indices := self._next_runs(source, host):
                        return self._submit(source, indices, host)
                elif batch := next(unopened, None):
                    waiting = deque(range(len(batch.specs)))
                    self._open.append(_OpenBatch(batch, host if batch.on_one_host else None, waiting))
                else:
                    break
            return False

        try:
            while True:
                for host, slots in (hosts := self._hosts.slots).items():
                    while self._busy[host] < slots and start(host):
                        pass
                if self._hosts.slots != hosts:  # A host was lost, and others may take its runs.
                    continue
                self._close([each for each in self._open if self._is_over(each)])
                if not self._busy.total():
                    break
                self._collect()
        finally:
            self._close(self._open)
        if not self._hosts.slots:
            raise ResearchError(f"No Dask worker is left. {_KEPT}")

    def _is_over(self, source: _OpenBatch) -> bool:
        """True if the batch is done, or if its hosts are idle and still could not start its next run."""
        busy = self._busy[source.host] if source.host else self._busy.total()
        return not source.in_flight and not (source.waiting and busy)

    def _close(self, sources: Sequence[_OpenBatch]) -> None:
        self._open = [each for each in self._open if each not in sources]
        for source in sources:
            source.batch.close()

    def _next_runs(self, source: _OpenBatch, host: str) -> list[int]:
        """Take the runs for one task run off the batch."""
        slots, size = self._hosts.slots.get(host, 1), 1
        if source.batch.shares_task_runs and self._are_short and self.n_runs >= _UNSHARED_RUNS:
            own_part = len(source.waiting) if source.host else -(-len(source.waiting) // slots)
            size = min(max(1, _MOST_SHARED // slots), own_part)
        return list(filter(source.batch.is_wanted, [source.waiting.popleft() for _ in range(size)]))

    def _submit(self, source: _OpenBatch, indices: list[int], host: str) -> bool:
        """Start as many of these runs as are cached or fit the budget, and return whether any started."""
        specs = [source.batch.specs[index] for index in indices]
        self.serve(specs[0].slot.series, {spec.runtime.backend for spec in specs})
        hold = self.meter.reserve(specs)
        allowed = int(hold.amount.runs) if hold else 0
        if hold is None and (allowed := n_cached(specs)):
            hold = self.meter.reserve_nothing(specs[0])
        source.waiting.extendleft(reversed(indices[allowed:]))
        if hold is None:
            return False
        started = _TaskRun(source, indices[:allowed], host, hold)
        self._watcher.show(self.n_runs, f"{count(self.n_runs, 'run')} done. Now: {specs[0].name}")
        try:
            self._hosts.submit(
                host, sandbox_rep, specs[:allowed], lambda give: self._finished.put((started, give))
            )
        except HostLost:
            self.meter.settle(hold, specs, [])
            _put_back(source, started.indices, is_lost=True)
            return False
        source.in_flight += 1
        self._busy[host] += 1
        return True

    def _collect(self) -> None:
        """Hand on the results of a task run, if one ends within a moment."""
        self._watcher.raise_if_cancelled()
        try:
            ended, give = self._finished.get(timeout=0.2)
        except Empty:
            return
        source, done, is_lost = ended.source, 0, False
        source.in_flight -= 1
        self._busy[ended.host] -= 1
        specs = [source.batch.specs[index] for index in ended.indices]
        try:
            for result in self._settle(ended.hold, specs, give)[0]:
                self._check(ended.host, specs[done], result)
                source.batch.take(ended.indices[done], result)
                done += 1
        except HostLost:
            is_lost = True
        _put_back(source, ended.indices[done:], is_lost=is_lost)

    def _settle(
        self, hold: Hold, specs: Sequence[RunSpec], give: Callable[[], SandboxResults]
    ) -> tuple[Sequence[SandboxResult], bool]:
        """Charge a task run's results. Return them, and whether an earlier flow run has paid for them."""
        unpaid: Sequence[SandboxResult] | None = None
        try:
            try:
                given = give()
            except FailedInTransport as error:
                given = error.results
            is_cached = bool(flow_run.id) and given.flow_run_id not in (None, flow_run.id)
            unpaid = () if is_cached else given.items
        finally:
            self.meter.settle(hold, specs, unpaid)
        self.n_runs += len(given.items)
        self._are_short = given.items[-1].elapsed_s < _SHORT_RUN_S
        return given.items, is_cached

    def _check(self, host: str, spec: RunSpec, result: SandboxResult) -> None:
        """Report refused hosts, and raise after a transport error that would fail every further run too."""
        if new := sorted(set(result.refused) - self._refused_hosts):
            self._refused_hosts.update(new)
            say(f"Refused {some(new)} to {spec.name}: `network` does not list it.")
        if result.status == "transport-error":
            try:
                self._hosts.check(host, spec)
            except TransportError as cause:
                raise TransportError(f"{cause} {_KEPT}") from None


def _put_back(source: _OpenBatch, indices: Sequence[int], *, is_lost: bool) -> None:
    source.waiting.extendleft(reversed(indices))
    if is_lost and source.host:
        source.waiting.clear()  # The flow plans what the batch lacks again, for another host.
