"""Pins the sandbox and image that a task runs in."""

import time
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from research._util.base_model import Frozen
from research._util.home import home
from research.bench.runner import host_access
from research.bench.runner.task import SUITE, ContainerSpec, Task
from research.errors import Rejected, UsageError
from research.limits import MIB
from research.sandbox import backends, machine
from research.sandbox.contract import Layout, Runtime, RuntimeRequest, SandboxSpec
from research.spec.hypothesis import Resources
from research.workspace import layers, trees

if TYPE_CHECKING:
    from research.sandbox.docker.backend import Docker

LOGS = ("/logs/agent", "/logs/verifier", "/logs/artifacts")
PRIVATE = ("/tests", "/solution")
WORKDIR = "/app"
"""The working folder of a task that names no image and no folder."""
IDLE = ("sh", "-c", ":")
_PROCESSES = 4096
_REUSED_SECONDS = 20


class PinnedContainer(Frozen):
    """One of a task's containers, pinned on this machine."""

    runtime: Runtime
    layout: Layout
    resources: Resources
    user: str | None = None
    entrypoint: tuple[str, ...] = ()
    sealed: dict[str, Any]


class PinnedTask(Frozen):
    task: Task
    containers: tuple[PinnedContainer, ...]

    @property
    def runtime(self) -> Runtime:
        return self.containers[0].runtime

    @property
    def sealed(self) -> dict[str, Any]:
        """The containers' part of the seal, which is equal on any machine for equal inputs."""
        return _together([container.sealed for container in self.containers])

    @property
    def provenance(self) -> dict[str, Any]:
        runtimes = (container.runtime for container in self.containers)
        return _together(
            [{"image_id": r.image_digest, "fingerprint": r.fingerprint, "label": r.label} for r in runtimes]
        )


def _together(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return parts[0] | ({"verifiers": parts[1:]} if parts[1:] else {})


def empty_workspace() -> layers.Workspace:
    empty = trees.store({}, lambda path, place: None)
    return layers.Workspace(base=empty, layer=empty)


def pin(
    task: Task, sandbox: str | None, project_root: Path, *, image: str | None = None, build: bool = True
) -> PinnedTask:
    """Pin a task, with `image` if it names none. Without `build`, nothing is pulled or built, so it cannot run."""
    has_image = any(spec.is_built or spec.settings.docker_image for spec in task.containers)
    users = [user for step in task.steps for user in (step.agent.user, step.verifier.user)]
    users += [hook.user for step in task.steps for hook in step.verifier.collect]
    need = "has an image" if has_image else "names a user" if any(users) else None
    name = backends.choose(sandbox, need or image).name
    if name != "docker" and (need or name != "bubblewrap"):
        raise UsageError(
            f"{task.id} {need or 'is a task'}, so it cannot run in {name}. Set `sandbox: docker`."
        )
    containers = [
        _in_docker(task, spec, image, build) if name == "docker" else _on_host(task, spec, project_root)
        for spec in task.containers
    ]
    workdir = Path(containers[0].layout.workdir)
    if any(workdir.is_relative_to(place) for place in (*PRIVATE, "/logs/verifier")):
        raise Rejected(f"{task.id} works in {workdir}, which is kept from agents. Set another `workdir`.")
    for container in containers:
        if container.resources.gpus > len(machine.gpus()):
            raise Rejected(
                f"{task.id} needs {container.resources.gpus} GPUs, and this machine has {len(machine.gpus())}."
            )
    return PinnedTask(task=task, containers=tuple(containers))


def _resources(spec: ContainerSpec) -> Resources:
    given = spec.settings
    memory, disk = (size and size * MIB for size in (given.memory_mb, given.storage_mb))
    fields = {"memory": memory, "disk": disk, "gpus": given.gpus, "processes": _PROCESSES}
    return Resources.model_validate(fields)


@lru_cache(maxsize=64)
def _runtime(backend: str, image: str | None, project: Path, *_validity: object) -> Runtime:
    request = RuntimeRequest(image=image, project=project, workspace=project, tree="")
    return backends.backend(backend).pin(request)


def _recent(backend: str, image: str | None, project: Path) -> Runtime:
    """Return a recently pinned runtime. Thousands of tasks can share one, and surveying the host is slow."""
    return _runtime(backend, image, project, home(), time.monotonic() // _REUSED_SECONDS)


def host_software(project: Path) -> dict[str, str]:
    """Return the fingerprints of the programs and libraries that attempts in bubblewrap see now."""
    parts = _runtime.__wrapped__("bubblewrap", None, project).parts  # This must not come from the cache.
    return {name: value for name, value in parts.items() if name not in machine.parts()}


def _on_host(task: Task, spec: ContainerSpec, project: Path) -> PinnedContainer:
    workdir = spec.settings.workdir or WORKDIR
    if Path(workdir).parts[1:2] in ((), ("usr",), ("etc",), ("bin",), ("lib",), ("proc",), ("dev",)):
        raise UsageError(
            f"{task.id} works in {workdir}, so it cannot run in bubblewrap. Set `sandbox: docker`."
        )
    layout = Layout(
        workdir=workdir, folders=(*LOGS, *PRIVATE), cpus=spec.settings.cpus, hidden=(SUITE, task.folder)
    )
    runtime = _recent("bubblewrap", None, project)
    return PinnedContainer(
        runtime=runtime, layout=layout, resources=_resources(spec), sealed={"sandbox": "bubblewrap"}
    )


def _in_docker(task: Task, spec: ContainerSpec, default: str | None, build: bool) -> PinnedContainer:
    from research.bench.runner import images  # docker-py is slow to import.

    api = cast("Docker", backends.backend("docker")).api
    name = spec.settings.docker_image or default or backends.DEFAULT_IMAGE
    found = (
        images.built(api, task, spec, build=build) if spec.is_built else images.named(api, name, fetch=build)
    )
    label = f"docker, with the image {f'built from {spec.folder}/Dockerfile' if spec.is_built else name}"
    runtime, config = Runtime(backend="docker", label=label, fingerprint=""), {}
    if found.id:
        runtime = _recent("docker", found.id, task.folder.parent).model_copy(update={"label": label})
        config = images.settings(api, found.id)
    is_own = spec.is_built or spec.settings.docker_image
    workdir = spec.settings.workdir or ((config.get("WorkingDir") or "/") if is_own else WORKDIR)
    pinned = PinnedContainer(
        runtime=runtime,
        layout=Layout(workdir=workdir, folders=(), cpus=spec.settings.cpus),
        resources=_resources(spec),
        user=config.get("User") or None,
        entrypoint=tuple(config.get("Entrypoint") or ()),
        sealed={"sandbox": "docker"} | found.sealed,
    )
    if build and pinned.entrypoint:
        _try_entrypoint(task, spec, pinned)
    return pinned


def _try_entrypoint(task: Task, spec: ContainerSpec, pinned: PinnedContainer) -> None:
    """Refuse an ENTRYPOINT that starts a service, since no process outlasts its command."""
    box = SandboxSpec(
        runtime=pinned.runtime, workspace=empty_workspace(), limits=machine.limits_for(pinned.resources)
    )
    with backends.backend("docker").open_task(box, pinned.layout) as sandbox:
        sandbox.act_as(pinned.user)
        outcome = sandbox.run(
            [*pinned.entrypoint, *IDLE], timeout=60, env=host_access.filled(spec.settings.env, {})
        )
    if outcome.left_running or outcome.exceeded:
        raise Rejected(
            f"{task.id} needs a background service (its image's ENTRYPOINT), which the harness does not support."
        )
