"""Sending any run specs through `sandbox-rep`, each charged to the ledger before it starts."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from prefect.runtime import flow_run
from research.flows.runtime.hosts import HostLost, Hosts
from research.flows.runtime.watcher import Watcher
from research.tasks.sandbox import FailedInTransport

from research._util.progress import say
from research._util.text import count, some
from research.budget.account import Account, Hold
from research.budget.runs import RunMeter
from research.errors import ResearchError, TransportError
from research.execution import caches
from research.execution.run import RunSpec, SandboxResult, SandboxResults

T = TypeVar("T")
KEPT = "Finished runs are kept, and the same command continues."
_SHORT_RUN_S = 0.1
_UNSHARED_RUNS = 50
"""After this many runs, short ones share task runs. A small flow shows each of its runs in the UI."""
_MOST_SHARED = 32


def is_paid_for(results: SandboxResults) -> bool:
    """True if an earlier flow run made these runs, and they come from the task cache."""
    return bool(flow_run.id) and results.flow_run_id not in (None, flow_run.id)


class Dispatch(Generic[T]):
    """The task runs in flight. `T` is whatever the caller needs to know of each when it ends."""

    def __init__(self, hosts: Hosts, account: Account, watcher: Watcher) -> None:
        self.hosts, self.meter, self._watcher = hosts, RunMeter(account), watcher
        self.busy = Counter[str]()
        self.runs = 0
        self._are_short = False
        self._refused: set[str] = set()
        self._finished: SimpleQueue[tuple[T, str, Sequence[RunSpec], Hold, Callable[[], SandboxResults]]] = (
            SimpleQueue()
        )

    def share(self, host: str) -> int:
        """How many runs one task run should be offered."""
        shares = self._are_short and self.runs >= _UNSHARED_RUNS
        return max(1, _MOST_SHARED // self.hosts.slots.get(host, 1)) if shares else 1

    def submit(self, host: str, specs: Sequence[RunSpec], note: T) -> bool:
        """Start as many of the first specs as the budget allows, if any. Raises `HostLost`."""
        if (hold := self.meter.reserve(specs)) is None:
            return False
        specs = specs[: int(hold.amount.runs)]
        self._watcher.show(self.runs, f"{count(self.runs, 'run')} done. Now: {specs[0].name}")
        try:
            self.hosts.submit(host, specs, lambda give: self._finished.put((note, host, specs, hold, give)))
        except HostLost:
            self.meter.settle(hold, specs, [])
            raise
        self.busy[host] += 1
        return True

    def collect(self) -> tuple[T, Sequence[SandboxResult]] | None:
        """What ends within a moment: results for the first of its specs, or for none if their host was lost."""
        self._watcher.raise_if_cancelled()
        try:
            note, host, specs, hold, give = self._finished.get(timeout=0.2)
        except Empty:
            return None
        self.busy[host] -= 1
        unpaid: Sequence[SandboxResult] | None = None
        try:
            given = give()
            results, unpaid = given.items, () if is_paid_for(given) else given.items
        except FailedInTransport as error:
            results = unpaid = error.results.items
        except HostLost:
            return note, ()
        finally:
            self.meter.settle(hold, specs, unpaid)
        self.runs += len(results)
        for spec, result in zip(specs, results, strict=False):
            if new := sorted(set(result.refused) - self._refused):
                self._refused.update(new)
                say(f"Refused {some(new)} to {spec.name}: `network` does not list it.")
        self._are_short = results[-1].elapsed_s < _SHORT_RUN_S
        return note, results

    def check(self, host: str, spec: RunSpec) -> None:
        """After a transport error: raise if the cause would fail every further run too."""
        try:
            self.hosts.check(host, spec)
        except TransportError as cause:
            raise TransportError(f"{cause} {KEPT}") from None

    def require_a_host(self) -> None:
        if not self.hosts.slots and not self.busy.total():
            raise ResearchError(f"No Dask worker is left. {KEPT}")


class Batcher:
    """For runs that need not share a host. It starts its executors when the first run comes."""

    def __init__(
        self, series: str, hosts: Hosts, account: Account, watcher: Watcher, stack: ExitStack
    ) -> None:
        self.series, self.dispatch = series, Dispatch[tuple[str, list[int]]](hosts, account, watcher)
        self._account, self._watcher, self._stack = account, watcher, stack
        self._is_serving = False

    def run(self, specs: Sequence[RunSpec]) -> list[SandboxResult | None]:
        """`None` for a run that the budget did not allow."""
        results = dict(self.as_finished(specs))
        return [results.get(number) for number in range(len(specs))]

    def as_finished(self, specs: Sequence[RunSpec]) -> Iterator[tuple[int, SandboxResult]]:
        dispatch, waiting = self.dispatch, deque(range(len(specs)))
        if specs and not self._is_serving:
            backends = {spec.runtime.backend for spec in specs}
            self._stack.enter_context(dispatch.hosts.serving(self.series, backends))
            self._is_serving = True
        self._watcher.expect(dispatch.runs, len(specs) / 2)
        while self._fill(specs, waiting):
            if finished := dispatch.collect():
                (host, numbers), results = finished
                waiting.extendleft(reversed(numbers[len(results) :]))
                for number, result in zip(numbers, results, strict=False):
                    if result.status == "transport-error":
                        dispatch.check(host, specs[number])
                    yield number, result
        if waiting:
            self._account.refusal = dispatch.meter.refusal

    def _fill(self, specs: Sequence[RunSpec], waiting: deque[int]) -> bool:
        dispatch = self.dispatch
        for host, slots in dispatch.hosts.slots.items():
            while waiting and dispatch.busy[host] < slots:
                numbers = [
                    waiting.popleft() for _ in range(min(dispatch.share(host), -(-len(waiting) // slots)))
                ]
                try:
                    started = dispatch.submit(host, [specs[number] for number in numbers], (host, numbers))
                except HostLost:
                    waiting.extendleft(reversed(numbers))
                    return self._fill(specs, waiting)
                if not started:
                    waiting.extendleft(reversed(numbers))
                    break
        dispatch.require_a_host()
        return dispatch.busy.total() > 0


@contextmanager
def batching(series: str, hosts: Hosts, account: Account, watcher: Watcher) -> Iterator[Batcher]:
    with ExitStack() as stack:
        yield Batcher(series, hosts, account, watcher, stack)
    caches.finish(series)
