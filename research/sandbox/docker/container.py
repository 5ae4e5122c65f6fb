"""A running container, reached through the streams of its supervisor."""

import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from docker import APIClient
from docker.errors import DockerException
from docker.utils.socket import frames_iter

from research import limits
from research._util.text import brief
from research.errors import TransportError
from research.sandbox.contract import Limit, Outcome, Sandbox, SandboxSpec
from research.sandbox.docker import counters, images
from research.sandbox.docker.engine import doing
from research.sandbox.supervisor import Channel, Report, supervise
from research.workspace import trees

if TYPE_CHECKING:
    from research.sandbox.proxy.gateway import Gateway

_FASTEST_DISK = 4 * limits.GIB
"""The fastest plausible write rate. A command too short to pass its disk limit at it needs no final check."""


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
        outcome = counters.apply(report)
        if outcome.exceeded is None and outcome.wall_s * _FASTEST_DISK > self._spec.limits.disk:
            return outcome.model_copy(update={"exceeded": self.exceeded()})
        return outcome

    def checkpoint(self, key: str) -> None:
        with doing("keep the set-up as an image"):
            self._api.commit(self._id, images.REPOSITORY, key)
