"""This process's wardens, and the cores that their runs are on."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from research.errors import TransportError
from research.runs.model import RunResult, RunSpec
from research.runs.warden import Reply
from research.sandbox import machine


class _Warden:
    def __init__(self) -> None:
        # In its own session, so that it outlives a signal to the harness's process group and can clean up.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "research.runs.warden"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def ask(self, spec: RunSpec) -> Reply | None:
        """`None` if the warden died or was dismissed."""
        assert self._process.stdin
        assert self._process.stdout
        with suppress(OSError, ValueError):
            self._process.stdin.write(spec.model_dump_json().encode() + b"\n")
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
    """Runs specs from any number of threads."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._all: list[_Warden] = []
        self._idle: list[_Warden] = []
        self._taken_cpus: set[int] = set()
        self._closed = False

    def run(self, spec: RunSpec) -> RunResult:
        with self._cpus(spec.cores) as cpus:
            warden = self._warden()
            placed = spec.model_copy(update={"sandbox": spec.sandbox.model_copy(update={"cpus": cpus})})
            reply = warden.ask(placed)
        if self._closed:
            raise Stopped
        if reply is None:
            warden.dismiss()
            raise TransportError("The process that watches the sandbox died.")
        with self._changed:
            self._idle.append(warden)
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
    def _cpus(self, count: int | None) -> Iterator[tuple[int, ...]]:
        count = min(count or 0, len(machine.cpus()))
        with self._changed:
            self._changed.wait_for(
                lambda: self._closed or len(self._taken_cpus) + count <= len(machine.cpus())
            )
            # From the end, since the first core takes most of the machine's interrupts.
            cpus = tuple([cpu for cpu in reversed(machine.cpus()) if cpu not in self._taken_cpus][:count])
            self._taken_cpus.update(cpus)
        try:
            yield cpus
        finally:
            with self._changed:
                self._taken_cpus.difference_update(cpus)
                self._changed.notify_all()


_pools: dict[str, Pool] = {}


@contextmanager
def serving(series: str) -> Iterator[None]:
    """Let `run` take the specs of this series. On leaving, none of its sandboxes is left."""
    _pools[series] = Pool()
    try:
        yield
    finally:
        _pools.pop(series).close()


def run(spec: RunSpec) -> RunResult:
    if pool := _pools.get(spec.slot.series):
        return pool.run(spec)
    raise Stopped
