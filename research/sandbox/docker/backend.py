"""The Docker backend. A sandbox is one container, with the supervisor as its process 1."""

import atexit
import os
import posixpath
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from docker import APIClient
from docker.errors import APIError, DockerException
from docker.types import DeviceRequest, LogConfig, Mount, Ulimit

from research._util.base_model import digest
from research._util.files import is_running
from research.errors import TransportError
from research.sandbox import machine
from research.sandbox.backends import DEFAULT_IMAGE
from research.sandbox.contract import (
    WORKDIR,
    Backend,
    Layout,
    Runtime,
    RuntimeRequest,
    Sandbox,
    SandboxSpec,
    TaskSandbox,
)
from research.sandbox.docker import images
from research.sandbox.docker.container import CAPABILITIES, COUNTER_FILES, Container, DockerTaskSandbox
from research.sandbox.docker.engine import connect, doing
from research.sandbox.supervisor import SCRIPT

if TYPE_CHECKING:
    from research.sandbox.proxy.gateway import Gateway

_OWNER_LABEL = "research-harness.owner"


def _owner() -> str:
    """Return a name for this host and PID namespace, within which a process id has a meaning."""
    space = ""
    with suppress(OSError):
        space = os.readlink("/proc/self/ns/pid")  # noqa: PTH115
    return digest([socket.gethostname(), space])[:16]


class Docker(Backend):
    name = "docker"

    def __init__(self) -> None:
        self._api: tuple[str | None, APIClient] | None = None
        self._workspace_images: dict[tuple[str, str], str] = {}
        self._exiting: list[str] = []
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
        is_local = self.api.base_url == "http+docker://localhost"  # What docker-py calls a Unix socket.
        model = machine.hardware()["cpu"] if is_local else info["Architecture"]
        parts = {
            "the image": image_id,
            "the kernel": f"{info['KernelVersion']} {info['Architecture']}",
            "the processor": f"{model}, {info['NCPU']} cores",
        }
        return Runtime(
            backend=self.name,
            label=f"docker, with the image {image}",
            fingerprint=digest(parts),
            parts=parts,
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
        with self._started(spec, None) as parts, closing(Container(*parts)) as box:
            if not spec.checkpoint:
                box.add_layer(spec.workspace.layer)
            self._await_removals()
            yield box

    @contextmanager
    def open_task(self, spec: SandboxSpec, layout: Layout) -> Iterator[TaskSandbox]:
        with self._started(spec, layout) as parts, closing(DockerTaskSandbox(*parts, layout.workdir)) as box:
            self._await_removals()
            yield box

    @contextmanager
    def _started(
        self, spec: SandboxSpec, layout: Layout | None
    ) -> Iterator[tuple[APIClient, str, Any, SandboxSpec, "Gateway | None"]]:
        try:
            with doing("create a container"):
                container = self._create(spec, layout)
        except TransportError:
            self._workspace_images.clear()  # Someone may have pruned it.
            raise
        try:
            with doing("start a container (its image needs sh, head and tar)"):
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                stream = self.api.attach_socket(container, params=streams)
                self.api.start(container)
            with stream, self._gateway(container, spec) as gateway:
                yield self.api, container, stream, spec, gateway
        except BaseException:
            self._remove(container)
            raise
        # Its commands' processes are dead, and its stdin is closed, so it now exits and Docker removes it.
        # That can overlap with the start of the next sandbox, but not with the command that is timed there.
        self._exiting.append(container)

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
        while self._exiting:
            self._remove(self._exiting.pop())

    def _create(self, spec: SandboxSpec, layout: Layout | None) -> str:
        engine_cpus = int(str(spec.runtime.details["cpus"]))
        pinned = spec.cpus and max(spec.cpus) < engine_cpus
        quota = min(layout.cpus or 0, engine_cpus or 1024) if layout else 0 if pinned else len(spec.cpus)
        gpus = DeviceRequest(device_ids=list(map(str, spec.gpus)), capabilities=[["gpu"]])
        host = self.api.create_host_config(
            auto_remove=True,
            cap_drop=["ALL"],
            cap_add=list(CAPABILITIES) if layout else None,
            security_opt=["no-new-privileges"],
            network_mode="default" if spec.network is True else "none",
            log_config=LogConfig(type="none"),
            mem_limit=spec.limits.memory,
            memswap_limit=spec.limits.memory,
            shm_size=spec.limits.shared_memory,
            pids_limit=spec.limits.process_ceiling,
            cpuset_cpus=",".join(map(str, spec.cpus)) if pinned else None,
            nano_cpus=round(10**9 * quota) or None,
            ulimits=[Ulimit(name=n, soft=v, hard=v) for n, v in (("fsize", spec.limits.disk), ("core", 0))],
            init=False,
            mounts=[
                Mount(posixpath.join(WORKDIR, place), str(source), type="bind", read_only=True)
                for place, source in spec.mounts.items()
            ],
            device_requests=[gpus] if spec.gpus else None,
        )
        created = self.api.create_container(
            str(spec.runtime.image_digest) if layout else self._image(spec),
            entrypoint=["sh", "-c", SCRIPT, "sh"],
            command=list(COUNTER_FILES),
            user="0:0",
            working_dir=layout.workdir if layout else WORKDIR,
            hostname="sandbox",
            # Root without capabilities cannot give files away.
            environment={} if layout else {"TAR_OPTIONS": "--no-same-owner"},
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
