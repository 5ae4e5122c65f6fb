"""The interface and the guarantees of a sandbox. `tests/sandbox/test_contract.py` holds every backend to it."""

import io
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias

from research import limits
from research._util.base_model import Frozen
from research.errors import TransportError
from research.workspace.layers import Workspace

Limit: TypeAlias = Literal["time", "memory", "processes", "disk", "output"]
WORKDIR = "/workspace"


class RuntimeRequest(Frozen):
    image: str | None
    project: Path
    workspace: Path
    """The folder of which `tree` is a snapshot."""
    tree: str
    """The workspace's tree, which is empty unless the image is built from it."""
    gpus: int = 0
    private: tuple[Path, ...] = ()
    """Host folders that no sandbox may see, wherever they lie."""


class Runtime(Frozen):
    """A backend, pinned to one image or one state of the host."""

    backend: str
    label: str
    fingerprint: str
    """A hash that changes whenever the system that commands see changes. It is sealed."""
    parts: dict[str, str] = {}
    """A fingerprint of each part of the system, under a readable name, to say which part has changed."""
    image_digest: str | None = None
    site_packages: tuple[str, ...] = ()
    """The host's folders from which the sandbox's Python imports, if any."""
    details: dict[str, str | tuple[str, ...]] = {}
    """Anything else that the backend needs to open a sandbox."""


class Limits(Frozen):
    """The limits of a sandbox. Sizes are in bytes, and threads count as processes."""

    memory: int
    shared_memory: int
    disk: int
    output: int
    processes: int

    @property
    def process_ceiling(self) -> int:
        """The count at which the kernel refuses to fork. It is above the limit, so the watchdog sees a breach."""
        return self.processes + max(16, self.processes // 4)


class SandboxSpec(Frozen):
    runtime: Runtime
    workspace: Workspace
    limits: Limits
    network: bool | tuple[str, ...] = False
    """The network access: all, none, or only the hosts that match these patterns, through an HTTP proxy."""
    mounts: dict[str, Path] = {}
    """Read-only host paths, by their place in the sandbox: absolute, or relative to the workspace."""
    replaced: dict[str, str | None] = {}
    """Executable files to put outside the workspace, by absolute path. `None` hides one. A set-up may replace them."""
    checkpoint: str | None = None
    """The key of the `Sandbox.checkpoint` to start from."""
    for_setup: bool = False
    """True if the sandbox will become a checkpoint, so that package managers should be able to install."""
    workdir_suffix: str = ""
    """A backend may add this to `WORKDIR`, which is then a link to the workspace."""
    cpus: tuple[int, ...] = ()
    """The cores to run on, or all cores if this is empty."""
    gpus: tuple[int, ...] = ()


class Outcome(Frozen):
    """The result of one command. Time and memory are those of the command, not of the sandbox's start."""

    exit_code: int | None
    """The exit code: 128 + n after signal n, 127 for a missing program, `None` if the sandbox stopped it."""
    exceeded: Limit | None = None
    stdout: bytes = b""
    stderr: bytes = b""
    wall_s: float
    cpu_s: float | None = None
    max_rss_mb: float | None = None
    refused: tuple[str, ...] = ()
    """Each `host:port` that the proxy refused, once and in order. The entries are printable and bounded."""
    left_running: int = 0
    """The number of processes that were still running when the command ended, and were killed."""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and self.exceeded is None


class Sandbox(ABC):
    """A private, writable copy of a workspace, in which commands run one after another.

    Commands have no capabilities and, unless the spec asks for it, no network. They see none of the host's
    environment or home. Files that they write stay until the sandbox closes; processes that they start end
    with them. A command that passes a limit is stopped, and the sandbox can then only be closed. The
    sandbox is gone after closing, and after the process that opened it dies.

    With a list of hosts they still have no network, but a proxy on their loopback that their variables name:
    `research.sandbox.proxy.gateway`. A backend that cannot give them one raises `TransportError`.

    Whatever a command does is an `Outcome`. Only a failure of the sandbox itself raises `TransportError`.
    """

    @abstractmethod
    def run(
        self,
        command: Sequence[str],
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        keep: int = limits.KEPT_OUTPUT_BYTES,
    ) -> Outcome:
        """Run an argument vector in the workspace, keeping the last `keep` bytes of each output stream."""

    @abstractmethod
    def checkpoint(self, key: str) -> None:
        """Keep the workspace, the home and what was installed for later sandboxes. This one can then only be closed."""

    def export(self, *paths: str) -> dict[str, bytes]:
        """Return the regular files at or below these paths, up to `limits.EXPORT_BYTES` in all.

        They are packed inside the sandbox, so a link that a command planted cannot lead to the host.
        """
        keep = limits.EXPORT_BYTES
        packed = self.run(["tar", "-cf", "-", "--", *paths], timeout=120, keep=keep).stdout
        if len(packed) >= keep:
            return {}
        try:
            with tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as archive:
                members = [member for member in archive if member.isreg() and not member.issparse()]
                return {m.name: packed[m.offset_data : m.offset_data + m.size] for m in members}
        except tarfile.TarError:
            return {}


class Layout(Frozen):
    """The settings that a benchmark's task needs beyond a `SandboxSpec`."""

    workdir: str
    folders: tuple[str, ...]
    """Further folders that must be writable, in a sandbox whose system is read-only."""
    cpus: float | None = None
    hidden: tuple[Path, ...] = ()
    """Host folders that must stay hidden, in a sandbox that shows part of the host."""


class TaskSandbox(Sandbox):
    """A sandbox for a benchmark's task. It differs from the others in this:

    Commands start in the layout's folder, with the image's own files there and not a workspace. In a container,
    root has the capabilities over files and users that it needs to install software. A command that times out
    is stopped, and the sandbox usually goes on.
    """

    @abstractmethod
    def act_as(self, user: str | None = None, hosts: Sequence[str] = ()) -> None:
        """Set the user (`None` is the most privileged) and hosts of later commands. The spec must list the hosts."""

    @abstractmethod
    def feed(self, command: Sequence[str], data: bytes) -> Outcome:
        """Run one of the harness's own commands as the most privileged user, with this input, which it must read."""

    def status_of(self, path: str) -> str | None:
        """Return a file's size, mode and time as seen from outside, or `None` if commands cannot change programs."""
        return None


class Backend(ABC):
    """A way to make sandboxes. Register a subclass in the entry point group `research.sandboxes`."""

    name: ClassVar[str]

    @abstractmethod
    def check(self) -> str:
        """Return the backend's version, or raise a `TransportError` that says how to make it work here."""

    @abstractmethod
    def pin(self, request: RuntimeRequest) -> Runtime:
        """Pin the system that commands will run on, fetching or building it if necessary."""

    @abstractmethod
    def open(self, spec: SandboxSpec) -> AbstractContextManager[Sandbox]: ...

    def open_task(self, spec: SandboxSpec, layout: Layout) -> AbstractContextManager[TaskSandbox]:
        raise TransportError(f"The sandbox {self.name} cannot run a benchmark's tasks. Use docker.")

    @abstractmethod
    def has_checkpoint(self, key: str) -> bool: ...

    def tidy(self, *, unused_for: float | None = None) -> None:  # noqa: B027
        """Remove what killed processes left and, given an age in seconds, caches that old."""
