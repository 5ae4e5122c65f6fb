"""The host's side of `supervisor.sh`: send one command, time it, and hold it to its limits."""

import re
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from typing import ClassVar

from research._util.text import brief
from research.errors import TransportError
from research.sandbox.contract import Limit, Limits, Outcome

SCRIPT = files("research.sandbox").joinpath("supervisor.sh").read_text()
STDOUT, STDERR = 1, 2
_START_SECONDS = 120
_STOP_SECONDS = 15
_REPORT_BYTES = 2**16
_COUNTER = re.compile(rb" ([\w. ]+) (\d+)\n")
_SIGXFSZ_EXIT = 128 + 25


class Channel(ABC):
    """A running supervisor, as a backend reaches it."""

    poll_seconds: ClassVar[float]
    key = "-"
    """The supervisor's key. A secret key guards it against its commands, and lets it survive their timeouts."""

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    def chunks(self) -> Iterator[tuple[int, bytes]]:
        """Yield output as it arrives, with its stream's number, until the supervisor ends."""

    @abstractmethod
    def exceeded(self) -> Limit | None:
        """Return the limit that the sandbox now exceeds, if any. Another thread calls this."""

    @abstractmethod
    def kill(self) -> None:
        """End every process in the sandbox, which also ends `chunks`. Any thread may call this."""


@dataclass(frozen=True)
class Report:
    outcome: Outcome
    before: Mapping[str, int]
    after: Mapping[str, int]
    """The counters before and after the command, by `file` or `file key`, such as `cpu.stat usage_usec`."""


class _Stream:
    """The end of a stream, searched for markers as it grows."""

    def __init__(self, keep: int) -> None:
        self.data = bytearray()
        self.total = 0
        self._keep = keep
        self._searched = 0

    def add(self, chunk: bytes) -> None:
        if (spare := self._searched - self._keep) > self._keep:
            del self.data[:spare]
            self._searched -= spare
        self.data += chunk
        self.total += len(chunk)

    def cut(self, marker: bytes) -> bytes | None:
        """Return the data before the marker, once that has arrived. The data after it stays buffered."""
        found = self.data.find(marker, self._searched)
        if found < 0:
            self._searched = max(0, len(self.data) - len(marker))
            return None
        head = bytes(self.data[max(0, found - self._keep) : found])
        del self.data[: found + len(marker)]
        self._searched = 0
        return head

    def rest(self) -> bytes:
        return bytes(self.data[-self._keep :])


class _Watchdog(threading.Thread):
    """A thread that polls the limits, so that a slow poll never delays seeing the command end."""

    def __init__(self, channel: Channel) -> None:
        super().__init__(daemon=True)
        self._channel = channel
        self._over = threading.Event()
        self._lock = threading.Lock()
        self.deadline = time.monotonic() + _START_SECONDS
        self.tripped: Limit | None = None

    def run(self) -> None:
        while not self._over.wait(self._channel.poll_seconds):
            limit = "time" if time.monotonic() > self.deadline else self._channel.exceeded()
            if limit == "time" and self._channel.key != "-" and not self.tripped:
                self._interrupt()
            elif limit:
                self.trip(limit)

    def _interrupt(self) -> None:
        with self._lock, suppress(TransportError):
            if not self._over.is_set():
                self.tripped, self.deadline = "time", time.monotonic() + _STOP_SECONDS
                self._channel.send(b"\n")

    def trip(self, limit: Limit) -> None:
        with self._lock:
            if not self._over.is_set():
                self.tripped = limit
                self._over.set()
                self._channel.kill()

    def stop(self) -> None:
        with self._lock:
            self._over.set()


def _request(header: str, command: Sequence[str], env: Mapping[str, str]) -> bytes:
    lines = [header]
    for word in (*(f"{name}={value}" for name, value in env.items()), "--", *command):
        *leading, last = word.split("\n")
        lines += [*(f"+{line}" for line in leading), f"={last}"]
    return "\n".join([*lines, ".\n"]).encode(errors="surrogateescape")


def supervise(
    channel: Channel,
    command: Sequence[str],
    *,
    env: Mapping[str, str],
    timeout: float,
    limits: Limits,
    keep: int,
    stdin: bytes = b"",
) -> Report:
    opening, token = secrets.token_hex(16), secrets.token_hex(16)
    mark = token.encode()
    out, err = _Stream(keep + _REPORT_BYTES), _Stream(keep)
    markers = [f"{opening} start\n".encode(), mark + b" exit ", mark + b" done\n"]
    parts: list[bytes] = []  # Of stdout: before the start, the command's own, and after its end.
    times: list[float] = []
    stderr: bytes | None = None
    watchdog = _Watchdog(channel)
    watchdog.start()
    try:
        channel.send(_request(f"{channel.key} {opening} {token} {len(stdin)}", command, env) + stdin)
        for stream, chunk in channel.chunks():
            now = time.monotonic()
            if stream == STDERR:
                err.add(chunk)
                stderr = err.cut(markers[-1]) if stderr is None else stderr
            else:
                out.add(chunk)
                while len(parts) < len(markers) and (part := out.cut(markers[len(parts)])) is not None:
                    parts.append(part)
                    times.append(now)
                    watchdog.deadline = now + (timeout if len(parts) == 1 else _START_SECONDS)
            if len(parts) == len(markers) and stderr is not None:
                break
            if out.total + err.total > limits.output:
                watchdog.trip("output")
    finally:
        watchdog.stop()

    stderr = err.rest() if stderr is None else stderr
    exceeded = watchdog.tripped
    if not parts or (len(parts) < len(markers) and not exceeded):
        stage = "ended in the middle of a command" if parts else "did not start"
        raise TransportError(
            f"The sandbox {stage}: {brief(stderr[-600:].decode(errors='replace'), 600) or 'it gave no reason'}"
        )
    if exceeded:
        stdout = (parts[1] if len(parts) > 1 else out.rest())[-keep:]
        wall_s = time.monotonic() - times[0]
        outcome = Outcome(exit_code=None, exceeded=exceeded, stdout=stdout, stderr=stderr, wall_s=wall_s)
        return Report(outcome, {}, {})
    exit_code, wall_s = int(parts[2].partition(b"\n")[0]), times[1] - times[0]
    exceeded = "time" if wall_s > timeout else "disk" if exit_code == _SIGXFSZ_EXIT else None
    after = _counters(mark, parts[2])
    # A command can reach the ceiling and end between two polls.
    if after.get("processes", 0) > limits.processes + 2:
        exceeded = "processes"
    outcome = Outcome(
        exit_code=exit_code,
        exceeded=exceeded,
        stdout=parts[1][-keep:],
        stderr=stderr,
        wall_s=wall_s,
        left_running=max(0, after.get("processes", 0) - 2),
    )
    return Report(outcome, _counters(opening.encode(), parts[0]), after)


def _counters(mark: bytes, text: bytes) -> dict[str, int]:
    matches = filter(None, map(_COUNTER.match, text.split(mark)[1:]))
    return {match[1].decode(): int(match[2]) for match in matches}
