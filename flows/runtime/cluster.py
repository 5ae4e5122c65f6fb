"""Runs on a Dask cluster, through prefect-dask. Workers with one host name and one home make up a host."""

import asyncio
import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from typing import Any, Self, TypeVar
from uuid import uuid4

from distributed import Future, KilledWorker
from prefect.cache_policies import NO_CACHE
from prefect_dask.client import PrefectDaskClient

from research import __version__, limits
from research._util.base_model import digest
from research._util.progress import say
from research._util.text import count
from research.errors import ResearchError, TransportError
from research.execution import remote
from research.execution.pool import PoolClosed
from research.execution.run import RunSpec, SandboxResults
from research.flows.runtime.hosts import Finished, HostLost, Hosts, RunTask
from research.sandbox import backends, machine
from research.sandbox.contract import Runtime, RuntimeRequest
from research.workspace import trees

T = TypeVar("T")
_CONNECT_SECONDS = 15
_POLL_SECONDS = 2
_MESSAGE_BYTES = 32 * limits.MIB


def _together(fingerprints: Iterable[str]) -> str:
    distinct = sorted(set(fingerprints))
    return digest(distinct) if distinct[1:] else distinct[0]


@cache
def _uncached(task: RunTask) -> RunTask:
    """Return the task without its cache, which is on the disk of the flow's machine."""
    return task.with_options(persist_result=False, cache_policy=NO_CACHE, cache_key_fn=None)


class Cluster(Hosts):
    def __init__(self, client: Any, address: str, jobs: int) -> None:
        self._client, self._jobs = client, jobs
        self._lock = threading.Lock()
        self._runs: dict[Future[Any], str] = {}
        self._sent: set[tuple[str, str]] = set()
        self._runtimes: dict[str, dict[str, Runtime]] = defaultdict(dict)
        # A worker has no use for a cache in the sweep's home, which it cannot see.
        self._threads: dict[str, int] = client.nthreads()
        if not self._threads:
            raise ResearchError(
                f"The Dask scheduler at {address} has no workers. Start one: dask worker {address}"
            )
        for worker, found in client.run(version, "research-harness", on_error="return").items():
            if found != __version__:
                raise ResearchError(
                    f"The Dask worker {worker} needs research-harness {__version__}, with its dask extra."
                )
        self._hosts: dict[str, str] = client.run(machine.name)

    @classmethod
    @contextmanager
    def connect(cls, address: str, jobs: int) -> Iterator[Self]:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # Its errors come back as exceptions too.
        try:
            client = PrefectDaskClient(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError):
            raise ResearchError(
                f"No Dask scheduler answers at {address}. Start it, or check --dask."
            ) from None
        try:
            yield cls(client, address, jobs)
        finally:
            client.close()

    def _capacity(self, worker: str) -> int:
        return min(self._jobs, self._threads[worker])

    @property
    def slots(self) -> Mapping[str, int]:
        slots: Counter[str] = Counter()
        for worker, host in self._hosts.items():
            slots[host] += self._capacity(worker)
        return slots

    def _call(self, workers: Sequence[str], function: Callable[..., T], *arguments: object) -> dict[str, T]:
        """Call a function on each worker, beside the runs that fill its threads.

        The call gets its own thread, since Dask would make it in the worker's event loop and delay the heartbeat.
        """
        try:
            results: dict[str, T] = self._client.run(
                asyncio.to_thread, function, *arguments, workers=list(workers)
            )
        except OSError as error:
            raise HostLost from error
        if len(results) < len(workers):
            raise HostLost
        return results

    def pin(self, override: str | None, request: RuntimeRequest) -> Runtime:
        try:
            for worker in self._hosts if request.tree else ():
                self._send(worker, [request.tree])
            found = self._call(list(self._hosts), backends.pin, override, request)
        except HostLost:
            raise TransportError("A Dask worker went away as the sweep began. Run it again.") from None
        first = next(iter(found.values()))
        if len({runtime.backend for runtime in found.values()}) > 1:
            raise TransportError(
                "Some Dask workers would use Docker and others bubblewrap. Choose with --sandbox."
            )
        # With workers that are all alike, their number does not change the seal.
        fingerprint = _together(runtime.fingerprint for runtime in found.values())
        parts = {name: _together(each.parts.get(name, "") for each in found.values()) for name in first.parts}
        for worker, runtime in found.items():
            self._runtimes[worker][fingerprint] = runtime
        label = f"{first.backend}, on {count(len(found), 'Dask worker')}"
        return first.model_copy(update={"fingerprint": fingerprint, "parts": parts, "label": label})

    @contextmanager
    def serving(self, series: str, backend_names: Collection[str]) -> Iterator[None]:
        over = threading.Event()
        with ExitStack() as stack:
            stack.callback(self._end, series)
            stack.callback(over.set)
            for worker in list(self._hosts):
                try:
                    self._call([worker], remote.begin, series, self._capacity(worker), self._runtimes[worker])
                except HostLost:
                    self._lose(worker)
            threading.Thread(target=self._watch, args=(series, over), daemon=True).start()
            yield

    def _end(self, series: str) -> None:
        with suppress(OSError, RuntimeError):  # Their leases then run out.
            self._client.run(
                asyncio.to_thread, remote.end, series, workers=list(self._hosts), on_error="ignore"
            )

    def _watch(self, series: str, over: threading.Event) -> None:
        """Renew the workers' leases and notice dead workers, for which Dask would wait for ever."""
        while not over.wait(_POLL_SECONDS):
            try:
                alive = self._client.run(remote.renew, series, on_error="ignore")
            except (OSError, RuntimeError, CancelledError):
                alive = {}
            for worker in [worker for worker in self._hosts if not alive.get(worker) and not over.is_set()]:
                self._lose(worker)

    def _lose(self, worker: str, cause: str = "went away.") -> None:
        with self._lock:
            if worker not in self._hosts:
                return
            say(f"The Dask worker {worker} on {self._hosts[worker]} {cause} Its round goes to another.")
            self._hosts = {other: host for other, host in self._hosts.items() if other != worker}
            stranded = [future for future, owner in self._runs.items() if owner == worker]
        for future in stranded:
            with suppress(OSError, RuntimeError):
                future.cancel()

    def _send(self, worker: str, names: Sequence[str]) -> None:
        host = self._hosts[worker]
        unsent = [tree for tree in names if (host, tree) not in self._sent]
        for tree in self._call([worker], remote.lacking, unsent)[worker] if unsent else ():
            transfer = uuid4().hex
            for pieces in trees.in_pieces(tree, _MESSAGE_BYTES):
                self._call([worker], remote.receive, transfer, pieces)
            self._call(
                [worker], remote.assemble, transfer, dict(trees.listing(tree)), dict(trees.dates(tree))
            )
        self._sent.update((host, tree) for tree in unsent)

    def submit(self, host: str, task: RunTask, specs: Sequence[RunSpec], finished: Finished) -> None:
        with self._lock:
            busy = Counter(self._runs.values())
            workers = [worker for worker, name in self._hosts.items() if name == host]
        if not workers:
            raise HostLost
        worker = min(workers, key=lambda worker: busy[worker] - self._capacity(worker))
        try:
            self._send(
                worker, [*{tree for spec in specs for tree in (spec.workspace.base, spec.workspace.layer)}]
            )
        except (HostLost, KeyError):
            self._lose(worker)
            raise HostLost from None
        future = self._client.submit(
            _uncached(task), parameters={"specs": specs}, workers=[worker], pure=False
        )
        with self._lock:
            self._runs[future] = worker
            if worker not in self._hosts:
                future.cancel()

        def result() -> SandboxResults:
            with self._lock:
                del self._runs[future]
            try:
                found: SandboxResults = future.result(timeout=_CONNECT_SECONDS)
            except (CancelledError, KilledWorker, PoolClosed, OSError):
                self._lose(worker)
                raise HostLost from None
            return found

        future.add_done_callback(lambda _: finished(result))

    def check(self, host: str, spec: RunSpec) -> None:
        for worker in [worker for worker, name in self._hosts.items() if name == host]:
            try:
                self._call([worker], backends.require_working, spec.runtime.backend)
            except (TransportError, HostLost) as error:
                self._lose(worker, f"cannot go on. {error}")
        if host not in self.slots:
            raise HostLost
