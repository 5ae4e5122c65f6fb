"""This process's wardens, and the cores that their runs are on."""

import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from research.errors import TransportError
from research.runs.model import RunResult, RunSpec
from research.runs.warden import Order, Reply
from research.sandbox import machine
from research.sandbox.contract import Runtime, SandboxSpec


class _Warden:
    def __init__(self) -> None:
        # In its own session, so that it outlives a signal to the harness's process group and can clean up.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "research.runs.warden"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def ask(self, order: Order) -> Reply | None:
        """`None` if the warden died or was dismissed."""
        assert self._process.stdin
        assert self._process.stdout
        with suppress(OSError, ValueError):
            self._process.stdin.write(order.model_dump_json().encode() + b"\n")
            self._process.stdin.flush()
            return Reply.model_validate_json(self._process.stdout.readline())
        return None

    def dismiss(self) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def wait(self) -> None:
        assert self._process.stdout
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(30)
            self._process.stdout.close()


class Stopped(Exception):
    """The sweep that wanted this run is over."""


class Pool:
    """Runs specs from any number of threads, at most `jobs` at a time."""

    def __init__(self, jobs: int, runtimes: Mapping[str, Runtime]) -> None:
        """`runtimes` has this machine's own for each fingerprint that was pinned across a cluster."""
        self._jobs, self._runtimes = jobs, runtimes
        self._changed = threading.Condition()
        self._all: list[_Warden] = []
        self._idle: list[_Warden] = []
        self._line: list[RunSpec] = []
        self._running = 0
        self._taken_cpus: set[int] = set()
        self._closed = False

    def line_up(self, spec: RunSpec) -> None:
        """Make specs start in this order, whichever of their threads calls `run` first."""
        with self._changed:
            self._line.append(spec)

    def step_out(self, spec: RunSpec) -> None:
        with self._changed:
            self._line = [other for other in self._line if other is not spec]
            self._changed.notify_all()

    def run(self, spec: RunSpec) -> RunResult:
        with self._turn(spec) as cpus:
            sandbox = SandboxSpec(
                runtime=self._runtimes.get(spec.runtime.fingerprint, spec.runtime),
                workspace=spec.workspace,
                limits=machine.limits_for(spec.resources),
                network=spec.network,
                mounts=spec.mounts,
                cpus=cpus,
            )
            warden = self._warden()
            if reply := warden.ask(Order(spec=spec, sandbox=sandbox)):
                self._idle.append(warden)
        if self._closed:
            raise Stopped
        if reply is None:
            warden.dismiss()
            raise TransportError("The process that watches the sandbox died.")
        if reply.result is None:
            raise TransportError(reply.transport_error)
        return reply.result

    def close(self) -> None:
        """End the runs in flight, and wait until their sandboxes are gone."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for warden in self._all:
            warden.dismiss()
        for warden in self._all:
            warden.wait()

    def _warden(self) -> _Warden:
        with self._changed:
            if self._closed:
                raise Stopped
            if self._idle:
                return self._idle.pop()
            self._all.append(_Warden())
            return self._all[-1]

    @contextmanager
    def _turn(self, spec: RunSpec) -> Iterator[tuple[int, ...]]:
        """Parallel runs divide the cores. Asking for more jobs than cores is asking them to share."""
        cores = len(machine.cpus())
        count = min(spec.resources.cores or (cores // self._jobs if self._jobs > 1 else 0), cores)

        def may_start() -> bool:
            is_next = all(other is not spec for other in self._line[1:])
            return is_next and self._running < self._jobs and len(self._taken_cpus) + count <= cores

        with self._changed:
            self._changed.wait_for(lambda: self._closed or may_start())
            # From the end, since the first core takes most of the machine's interrupts.
            cpus = tuple([cpu for cpu in reversed(machine.cpus()) if cpu not in self._taken_cpus][:count])
            self._taken_cpus.update(cpus)
            self._running += 1
            self.step_out(spec)
        try:
            yield cpus
        finally:
            with self._changed:
                self._taken_cpus.difference_update(cpus)
                self._running -= 1
                self._changed.notify_all()


_pools: dict[str, Pool] = {}


def start(series: str, jobs: int, runtimes: Mapping[str, Runtime] | None = None) -> Pool:
    """Let `run` take the specs of this series."""
    stop(series)
    _pools[series] = Pool(jobs, runtimes or {})
    return _pools[series]


def stop(series: str) -> None:
    """When this returns, none of the series' sandboxes is left."""
    if pool := _pools.pop(series, None):
        pool.close()


def run(spec: RunSpec) -> RunResult:
    if pool := _pools.get(spec.slot.series):
        return pool.run(spec)
    raise Stopped
