"""A running container, reached through the streams of its supervisor."""

import base64
import json
import secrets
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from docker import APIClient
from docker.errors import DockerException
from docker.utils.socket import frames_iter

from research import limits
from research._util.text import brief
from research.errors import TransportError
from research.sandbox.contract import Limit, Outcome, Sandbox, SandboxSpec, TaskSandbox
from research.sandbox.docker import images
from research.sandbox.docker.engine import doing
from research.sandbox.supervisor import SCRIPT, Channel, Report, supervise
from research.workspace import trees

if TYPE_CHECKING:
    from research.sandbox.proxy.gateway import Gateway

_FASTEST_DISK = 4 * limits.GIB
"""The fastest plausible write rate. A command too short to pass its disk limit at it needs no final check."""
CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID")
"""The capabilities that apt, chown and su need. They reach only the container's own files and processes."""
_ROOT = (None, "", "0", "0:0", "root", "root:root")
_KILLED = 137
_V2 = ("cpu.stat", "memory.peak", "memory.events")
_V1 = ("cpuacct/cpuacct.usage", "memory/memory.max_usage_in_bytes", "memory/memory.oom_control")
COUNTER_FILES = tuple(f"/sys/fs/cgroup/{name}" for name in (*_V2, *_V1))


class Container(Sandbox, Channel):
    poll_seconds = 0.25

    def __init__(
        self, api: APIClient, container: str, stream: Any, spec: SandboxSpec, gateway: "Gateway | None"
    ) -> None:
        self._gateway = gateway
        self._api, self._id, self._stream, self._spec = api, container, stream, spec
        self._socket = getattr(stream, "_sock", stream)  # docker-py wraps the socket in a reader.
        self._socket.settimeout(None)

    def send(self, data: bytes) -> None:
        with doing("reach a container"):
            self._socket.sendall(data)

    def chunks(self) -> Iterator[tuple[int, bytes]]:
        with doing("read from a container"):
            yield from frames_iter(self._stream, tty=False)

    def exceeded(self) -> Limit | None:
        with suppress(DockerException, OSError):  # If the engine is gone, the stream ends too.
            stats: Any = self._api.stats(self._id, stream=False, one_shot=True)
            if stats.get("pids_stats", {}).get("current", 0) > self._spec.limits.processes + 2:
                return "processes"
            for container in self._api.containers(size=True, filters={"id": self._id}):
                if container.get("SizeRw", 0) > self._spec.limits.disk:
                    return "disk"
        return None

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def kill(self) -> None:
        self.close()
        with suppress(DockerException, OSError):
            self._api.kill(self._id)

    def _supervise(
        self, command: Sequence[str], timeout: float, env: Mapping[str, str], keep: int, stdin: bytes = b""
    ) -> Report:
        return supervise(
            self, command, env=env, timeout=timeout, limits=self._spec.limits, keep=keep, stdin=stdin
        )

    def add_layer(self, layer: str) -> None:
        """Send the arm's files over stdin, which is many times faster than Docker's own copy."""
        if self._spec.replaced:  # Only the engine can write where the image's user owns the folder.
            with doing("replace an installed copy of the project"):
                self._api.put_archive(self._id, "/", images.packed_texts(self._spec.replaced))
        entries = trees.listing(layer)
        deleted = [path for path, entry in entries.items() if entry == trees.DELETED]
        steps = [(["rm", "-f", "--", *deleted], b"")] if deleted else []
        if len(deleted) < len(entries):
            steps.append((["tar", "-xf", "-"], images.packed_layer(layer)))
        for command, stdin in steps:
            outcome = self._supervise(command, 600, {}, 4096, stdin).outcome
            if not outcome.ok:
                reason = brief(outcome.stderr.decode(errors="replace"))
                raise TransportError(
                    f"Cannot write the arm's files (the image needs sh, head and tar): {reason}"
                )

    def run(
        self,
        command: Sequence[str],
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        keep: int = limits.KEPT_OUTPUT_BYTES,
    ) -> Outcome:
        supervised = partial(self._supervise, command, timeout, keep=keep)
        report = self._gateway.serve(supervised, env or {}) if self._gateway else supervised(env or {})
        outcome = _with_counters(report)
        if outcome.exceeded is None and outcome.wall_s * _FASTEST_DISK > self._spec.limits.disk:
            return outcome.model_copy(update={"exceeded": self.exceeded()})
        return outcome

    def checkpoint(self, key: str) -> None:
        with doing("keep the set-up as an image"):
            self._api.commit(self._id, images.REPOSITORY, key)


class DockerTaskSandbox(Container, TaskSandbox):
    """The container of a benchmark's task."""

    def __init__(
        self,
        api: APIClient,
        container: str,
        stream: Any,
        spec: SandboxSpec,
        gateway: "Gateway | None",
        workdir: str,
    ) -> None:
        super().__init__(api, container, stream, spec, gateway)
        self.key = secrets.token_hex(16)
        self._workdir = workdir
        self._next_poll = time.monotonic() + 1
        self.act_as()

    def act_as(self, user: str | None = None, hosts: Sequence[str] = ()) -> None:
        self._user = None if user in _ROOT else user
        if self._gateway:
            self._gateway.allow(hosts)

    def exceeded(self) -> Limit | None:
        """Check the limits only every few seconds, since the engine sums all the files that an agent installed."""
        if (began := time.monotonic()) < self._next_poll:
            return None
        limit = super().exceeded()
        self._next_poll = began + min(max(1, 3 * (time.monotonic() - began)), 10)
        return limit

    def feed(self, command: Sequence[str], data: bytes) -> Outcome:
        return super()._supervise(command, 600, {}, 4096, data).outcome

    def status_of(self, path: str) -> str | None:
        own = self._status(path)
        target = json.loads(base64.b64decode(own)).get("linkTarget") if own else None
        return own + self._status(target) if target else own

    def _status(self, path: str) -> str:
        with doing("look at a file"):
            # docker-py has no call for this, only one that also packs the file.
            url = f"{self._api.base_url}/v{self._api.api_version}/containers/{self._id}/archive"
            return self._api.head(url, params={"path": path}).headers.get("X-Docker-Container-Path-Stat", "")

    def _supervise(
        self, command: Sequence[str], timeout: float, env: Mapping[str, str], keep: int, stdin: bytes = b""
    ) -> Report:
        env = {**env, "_r_folder": self._workdir}
        if self._user:
            report = self._as_user(self._user, command, timeout, env, keep)
        else:
            report = super()._supervise(command, timeout, env, keep, stdin)
        # A command may well survive a child that ran out of memory.
        return replace(report, before={}) if report.outcome.ok else report

    def _as_user(
        self, user: str, command: Sequence[str], timeout: float, env: Mapping[str, str], keep: int
    ) -> Report:
        """Run one command under a second supervisor that the engine starts, since a shell cannot change its user."""
        began = time.monotonic()
        with doing(f"run a command as {user}"):
            words = ["sh", "-c", SCRIPT, "sh", *COUNTER_FILES]
            made = self._api.exec_create(self._id, words, stdin=True, user=user, workdir="/")
            stream: Any = self._api.exec_start(made["Id"], socket=True)
        try:
            with stream, closing(_ExecChannel(self._api, self._id, stream, self._spec, None)) as channel:
                report = supervise(
                    channel, command, env=env, timeout=timeout, limits=self._spec.limits, keep=keep
                )
        except TransportError as error:  # A command can kill a supervisor that is not process 1.
            ended = Outcome(exit_code=_KILLED, stderr=str(error).encode(), wall_s=time.monotonic() - began)
            report = Report(ended, {}, {})
        super()._supervise(["sh", "-c", ":"], 60, {}, 1)  # After which process 1 kills all that is left.
        left = max(0, report.outcome.left_running - 1)
        return replace(report, outcome=report.outcome.model_copy(update={"left_running": left}))


class _ExecChannel(Container):
    def kill(self) -> None:
        self.close()


def _with_counters(report: Report) -> Outcome:
    """Return the outcome with the CPU time and memory from the cgroup files that the container sees."""
    before, after = report.before, report.after

    def grown(*per_unit: tuple[str, float]) -> float | None:
        known = ((name, unit) for name, unit in per_unit if name in before and name in after)
        return next(((after[name] - before[name]) / unit for name, unit in known), None)

    peak = after.get("memory.peak") or after.get("memory.max_usage_in_bytes")
    killed = grown(("memory.events oom_kill", 1), ("memory.oom_control oom_kill", 1))
    return report.outcome.model_copy(
        update={
            "cpu_s": grown(("cpu.stat usage_usec", 1e6), ("cpuacct.usage", 1e9)),
            "max_rss_mb": peak / limits.MIB if peak else None,
            "exceeded": "memory" if killed else report.outcome.exceeded,
        }
    )
