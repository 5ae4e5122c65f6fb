"""The pool of executor processes, which also assigns cores to their runs."""

import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from research.errors import TransportError
from research.execution.executor import RunReply, RunRequest
from research.execution.run import RunSpec, SandboxResult
from research.sandbox import machine
from research.sandbox.contract import Runtime, SandboxSpec


class _Executor:
    def __init__(self) -> None:
        # In its own session, so that it outlives a signal to the harness's process group and can clean up.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "research.execution.executor"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def ask(self, request: RunRequest) -> RunReply | None:
        """Send a run to the executor and return its reply, or `None` if it died or was stopped."""
        assert self._process.stdin
        assert self._process.stdout
        with suppress(OSError, ValueError):
            self._process.stdin.write(request.model_dump_json().encode() + b"\n")
            self._process.stdin.flush()
            return RunReply.model_validate_json(self._process.stdout.readline())
        return None

    def stop(self) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def wait(self) -> None:
        assert self._process.stdout
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(30)
            self._process.stdout.close()


class PoolClosed(Exception):
    """The study that wanted this run is over."""


class ExecutorPool:
    """A pool that executes run specs for any number of threads."""

    def __init__(self, jobs: int, runtimes: Mapping[str, Runtime]) -> None:
        """Create a pool. `runtimes` maps each fingerprint pinned across a cluster to this machine's own runtime."""
        self._jobs, self._runtimes = jobs, runtimes
        self._changed = threading.Condition()
        self._all: list[_Executor] = []
        self._idle: list[_Executor] = []
        self._taken_cpus: set[int] = set()
        self._closed = False

    def warm_up(self) -> None:
        """Start an executor in advance, since that takes a quarter of a second."""
        self._idle.append(self._executor())

    def run(self, spec: RunSpec) -> SandboxResult:
        """Execute a run, and retry it once after a transport failure. No other layer retries."""
        with suppress(TransportError):
            return self._try(spec)
        try:
            return self._try(spec).model_copy(update={"retried": True})
        except TransportError as error:
            return SandboxResult(
                status="transport-error", error=str(error), retried=True, started_at=time.time()
            )

    def _try(self, spec: RunSpec) -> SandboxResult:
        with self._cores(spec) as cpus:
            sandbox = SandboxSpec(
                runtime=self._runtimes.get(spec.runtime.fingerprint, spec.runtime),
                workspace=spec.workspace,
                limits=machine.limits_for(spec.resources),
                network=spec.network,
                mounts=spec.mounts,
                cpus=cpus,
            )
            executor = self._executor()
            if reply := executor.ask(RunRequest(spec=spec, sandbox=sandbox)):
                self._idle.append(executor)
        if self._closed:
            raise PoolClosed
        if reply is None:
            executor.stop()
            raise TransportError("The executor process died.")
        if reply.result is None:
            raise TransportError(reply.transport_error)
        return reply.result

    def close(self) -> None:
        """End the runs in flight, and wait until their sandboxes are gone."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for executor in self._all:
            executor.stop()
        for executor in self._all:
            executor.wait()

    def _executor(self) -> _Executor:
        with self._changed:
            if self._closed:
                raise PoolClosed
            if self._idle:
                return self._idle.pop()
            self._all.append(_Executor())
            return self._all[-1]

    @contextmanager
    def _cores(self, spec: RunSpec) -> Iterator[tuple[int, ...]]:
        """Wait for cores and hold them. Parallel runs divide the cores, or share them if the jobs outnumber them."""
        cores = len(machine.cpus())
        count = min(spec.resources.cores or (cores // self._jobs if self._jobs > 1 else 0), cores)

        with self._changed:
            self._changed.wait_for(lambda: self._closed or len(self._taken_cpus) + count <= cores)
            # From the end, since the first core takes most of the machine's interrupts.
            cpus = tuple([cpu for cpu in reversed(machine.cpus()) if cpu not in self._taken_cpus][:count])
            self._taken_cpus.update(cpus)
        try:
            yield cpus
        finally:
            with self._changed:
                self._taken_cpus.difference_update(cpus)
                self._changed.notify_all()


_pools: dict[str, ExecutorPool] = {}


def start(series: str, jobs: int, runtimes: Mapping[str, Runtime] | None = None) -> None:
    """Let `run` take the specs of this series."""
    stop(series)
    _pools[series] = ExecutorPool(jobs, runtimes or {})
    _pools[series].warm_up()


def stop(series: str) -> None:
    """Close the series' pool. When this returns, none of its sandboxes is left."""
    if pool := _pools.pop(series, None):
        pool.close()


def run(spec: RunSpec) -> SandboxResult:
    if pool := _pools.get(spec.slot.series):
        return pool.run(spec)
    raise PoolClosed
