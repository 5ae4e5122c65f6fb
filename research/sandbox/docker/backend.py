"""The Docker backend. A sandbox is one container, with the supervisor as its process 1."""

import atexit
import os
import posixpath
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from docker import APIClient
from docker.errors import APIError, DockerException
from docker.types import DeviceRequest, LogConfig, Mount, Ulimit
from docker.utils.socket import frames_iter

from research import limits
from research.errors import TransportError
from research.files import is_running
from research.frozen import digest
from research.sandbox.backends import DEFAULT_IMAGE
from research.sandbox.contract import (
    WORKDIR,
    Backend,
    Limit,
    Outcome,
    Runtime,
    RuntimeRequest,
    Sandbox,
    SandboxSpec,
)
from research.sandbox.docker import counters, images
from research.sandbox.docker.engine import connect, doing
from research.sandbox.supervisor import SCRIPT, Channel, Report, supervise
from research.text import brief
from research.workspace import trees

if TYPE_CHECKING:
    from research.sandbox.proxy.gateway import Gateway

_OWNER_LABEL = "research-harness.owner"
_FASTEST_DISK = 4 * limits.GIB
"""Bytes a second. A command too short to have passed its disk limit at this rate needs no last look."""


def _owner() -> str:
    """Names the space in which this process's id means something."""
    space = ""
    with suppress(OSError):
        space = os.readlink("/proc/self/ns/pid")  # noqa: PTH115
    return digest([socket.gethostname(), space])[:16]


class Docker(Backend):
    name = "docker"

    def __init__(self) -> None:
        self._api: tuple[str | None, APIClient] | None = None
        self._workspace_images: dict[tuple[str, str], str] = {}
        self._leaving: list[str] = []
        atexit.register(self._await_removals)

    @property
    def api(self) -> APIClient:
        if self._api is None or self._api[0] != os.environ.get("DOCKER_HOST"):
            self._api = os.environ.get("DOCKER_HOST"), connect()
        return self._api[1]

    @cached_property
    def _labels(self) -> dict[str, str]:
        return {_OWNER_LABEL: f"{_owner()}:{os.getpid()}"}

    def _info(self) -> dict[str, Any]:
        with doing("describe its engine"):
            info: dict[str, Any] = self.api.info()
        if not (info.get("MemoryLimit") and info.get("PidsLimit")):
            raise TransportError(
                "This Docker engine cannot limit memory and processes. "
                "Delegate those cgroup controllers to it, or use --sandbox bubblewrap."
            )
        return info

    def check(self) -> str:
        return str(self._info()["ServerVersion"])

    def pin(self, request: RuntimeRequest) -> Runtime:
        info = self._info()
        image = request.image or DEFAULT_IMAGE
        image_id = images.provide(self.api, image, request.tree)
        return Runtime(
            backend=self.name,
            label=f"docker, with the image {image}",
            fingerprint=digest([image_id, info["KernelVersion"], info["Architecture"], info["NCPU"]]),
            image_digest=image_id,
            details={"cpus": str(info["NCPU"] if info.get("CPUSet") else 0)},
        )

    def has_checkpoint(self, key: str) -> bool:
        with doing("look for a set-up image"):
            return images.identify(self.api, images.cached(key)) is not None

    def _image(self, spec: SandboxSpec) -> str:
        if spec.checkpoint:
            return images.cached(spec.checkpoint)
        key = str(spec.runtime.image_digest), spec.workspace.base
        if key not in self._workspace_images:
            self._workspace_images[key] = images.with_workspace(self.api, *key, self._labels)
        return self._workspace_images[key]

    @contextmanager
    def open(self, spec: SandboxSpec) -> Iterator[Sandbox]:
        try:
            with doing("create a container"):
                container = self._create(spec)
        except TransportError:
            self._workspace_images.clear()  # Someone may have pruned it.
            raise
        try:
            with doing("start a container (its image needs sh, head and tar)"):
                stream = self.api.attach_socket(
                    container, params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                )
                self.api.start(container)
            with (
                stream,
                self._gateway(container, spec) as gateway,
                closing(_Container(self.api, container, stream, spec, gateway)) as box,
            ):
                if not spec.checkpoint:
                    box.add_layer(spec.workspace.layer)
                self._await_removals()
                yield box
        except BaseException:
            self._remove(container)
            raise
        # Its commands' processes are dead, and its stdin is closed, so it now exits and Docker removes it.
        # That can overlap with the start of the next sandbox, but not with the command that is timed there.
        self._leaving.append(container)

    @contextmanager
    def _gateway(self, container: str, spec: SandboxSpec) -> Iterator["Gateway | None"]:
        if isinstance(spec.network, bool) or not spec.network:
            yield None
            return
        # Imported here so that other runs start no slower.
        from research.sandbox.docker import listeners
        from research.sandbox.proxy.gateway import Gateway

        with closing(Gateway(spec.network)) as gateway:
            gateway.open(partial(listeners.inside, self.api, container, self._labels))
            yield gateway

    def _await_removals(self) -> None:
        while self._leaving:
            self._remove(self._leaving.pop())

    def _create(self, spec: SandboxSpec) -> str:
        engine_cpus = int(str(spec.runtime.details["cpus"]))
        pinned = spec.cpus and max(spec.cpus) < engine_cpus
        host = self.api.create_host_config(
            auto_remove=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            network_mode="default" if spec.network is True else "none",
            log_config=LogConfig(type="none"),
            mem_limit=spec.limits.memory,
            memswap_limit=spec.limits.memory,
            shm_size=spec.limits.shared_memory,
            pids_limit=spec.limits.process_ceiling,
            cpuset_cpus=",".join(map(str, spec.cpus)) if pinned else None,
            nano_cpus=10**9 * len(spec.cpus) if spec.cpus and not pinned else None,
            ulimits=[Ulimit(name=n, soft=v, hard=v) for n, v in (("fsize", spec.limits.disk), ("core", 0))],
            init=False,
            mounts=[
                Mount(posixpath.join(WORKDIR, place), str(source), type="bind", read_only=True)
                for place, source in spec.mounts.items()
            ],
            device_requests=[DeviceRequest(device_ids=list(map(str, spec.gpus)), capabilities=[["gpu"]])]
            if spec.gpus
            else None,
        )
        created = self.api.create_container(
            self._image(spec),
            entrypoint=["sh", "-c", SCRIPT, "sh"],
            command=list(counters.FILES),
            user="0:0",
            working_dir=WORKDIR,
            hostname="sandbox",
            environment={
                "TAR_OPTIONS": "--no-same-owner"
            },  # Root without capabilities cannot give files away.
            stdin_open=True,
            network_disabled=spec.network is not True,
            use_config_proxy=False,
            healthcheck={"Test": ["NONE"]},
            labels=self._labels,
            host_config=host,
        )
        return str(created["Id"])

    def _remove(self, container: str) -> None:
        with suppress(DockerException, OSError, TransportError):  # It is gone already, or the engine is.
            try:
                self.api.remove_container(container, force=True, v=True)
            except APIError:
                self.api.wait(container, timeout=60, condition="removed")

    def tidy(self, *, unused_for: float | None = None) -> None:
        with doing("tidy up"):
            for container in self.api.containers(all=True, filters={"label": _OWNER_LABEL}):
                owner, _, pid = container["Labels"][_OWNER_LABEL].partition(":")
                if owner == _owner() and not is_running(int(pid)):
                    self._remove(container["Id"])
            if unused_for is not None:
                images.remove_old(self.api, unused_for)


class _Container(Sandbox, Channel):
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
