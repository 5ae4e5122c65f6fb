"""Finds the backends that are registered as entry points, and chooses one."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from research._util.base_model import digest
from research.errors import TransportError, UsageError
from research.sandbox import machine
from research.sandbox.contract import Backend, Runtime, RuntimeRequest

GROUP = "research.sandboxes"
DEFAULT_IMAGE = "ubuntu"


@cache
def registered() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=GROUP)}


def require(name: str) -> EntryPoint:
    if name not in registered():
        raise UsageError(
            f"There is no sandbox {name!r}. Choose {' or '.join(sorted(registered()))}: "
            "candidate code never runs on the host."
        )
    return registered()[name]


@cache
def backend(name: str) -> Backend:
    instance: Backend = require(name).load()()
    return instance


def choose(override: str | None, image: str | None) -> Backend:
    """Return the user's choice, else Docker for an image, else bubblewrap if it works, else Docker."""
    if override or image:
        return backend(override or "docker")
    problems = []
    for name in ("bubblewrap", "docker"):
        try:
            backend(name).check()
        except TransportError as error:
            problems.append(str(error))
        else:
            return backend(name)
    raise TransportError("No sandbox works here, and either would do. " + " ".join(problems))


def pin(override: str | None, request: RuntimeRequest) -> Runtime:
    """Pin the runtime on this machine. Its GPUs are part of the fingerprint if runs will use them."""
    if request.gpus > len(machine.gpus()):
        raise TransportError(
            f"`resources.gpus` asks for {request.gpus}, and this machine has {len(machine.gpus())} NVIDIA GPUs."
        )
    runtime = choose(override, request.image).pin(request)
    if not request.gpus:
        return runtime
    gpus = {"the GPUs or their driver": digest(machine.gpu_fingerprint())}
    fingerprint = digest([runtime.fingerprint, gpus])
    return runtime.model_copy(update={"fingerprint": fingerprint, "parts": runtime.parts | gpus})


def require_working(name: str) -> None:
    machine.require_disk()
    backend(name).check()
