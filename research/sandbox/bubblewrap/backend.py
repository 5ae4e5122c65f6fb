"""The bubblewrap backend. Each command is one bubblewrap process, over the sandbox's writable folders."""

import math
import os
import posixpath
import random
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from research import limits
from research._util.files import scratch
from research.errors import TransportError
from research.sandbox import machine
from research.sandbox.bubblewrap import view
from research.sandbox.bubblewrap.areas import HOME, Areas, checkpoint_folder
from research.sandbox.bubblewrap.process import Process
from research.sandbox.bubblewrap.usage import DiskWatch
from research.sandbox.contract import (
    WORKDIR,
    Backend,
    Layout,
    Outcome,
    Runtime,
    RuntimeRequest,
    Sandbox,
    SandboxSpec,
    TaskSandbox,
)
from research.sandbox.supervisor import Report, supervise
from research.spec.hypothesis import Resources
from research.workspace import layers, trees

_OLDEST = (0, 8)
_INSTALL = "Install it with `sudo apt-get install bubblewrap`, or your system's equivalent."
_ALLOW = (
    "Allow unprivileged user namespaces for it (see docs/reference/sandboxes.md), or use --sandbox docker."
)
_NETWORK_FILES = ("/etc/resolv.conf", "/etc/hosts")
_GPU_FILES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")


class Bubblewrap(Backend):
    name = "bubblewrap"

    def __init__(self, *, overlay: bool | None = None) -> None:
        """Create the backend. Unless `overlay` is given, a probe finds out whether overlays work."""
        self._overlay = overlay
        self._version: str | None = None

    def check(self) -> str:
        if self._version is None:
            program = shutil.which("bwrap")
            if sys.platform != "linux" or program is None:
                hint = _INSTALL if sys.platform == "linux" else "It needs Linux."
                raise TransportError(f"Bubblewrap is not installed. {hint}")
            done = subprocess.run([program, "--version"], capture_output=True, text=True, check=False)
            version = done.stdout.strip().removeprefix("bubblewrap ")
            if tuple(int(part) for part in version.split(".")[:2] if part.isdigit()) < _OLDEST:
                raise TransportError(f"{program} is not bubblewrap 0.8 or later. {_INSTALL}")
            self._program = program
            self._probe()
            self._version = version
        method = "overlays" if self._overlay else "a copy of the workspace for each run"
        return f"{self._version}, with {method}"

    def _probe(self) -> None:
        empty = trees.store({}, lambda path, place: None)
        with scratch() as folder:
            request = RuntimeRequest(image=None, project=folder, workspace=folder, tree=empty)
            runtime = view.pin(request, is_probe=True)
        spec = SandboxSpec(
            runtime=runtime, workspace=layers.lay(empty, files={}), limits=machine.limits_for(Resources())
        )
        for overlay in (True, False) if self._overlay is None else (self._overlay,):
            try:
                with scratch() as work:
                    box = _BubblewrapSandbox(self._program, spec, work, overlay=overlay)
                    outcome = box.run(["sh", "-c", "mkdir d && : >d/f"], timeout=60)
                problem = outcome.stderr.decode(errors="replace")
            except TransportError as error:
                problem = str(error)
            else:
                if outcome.ok:
                    self._overlay = overlay
                    return
        raise TransportError(f"Bubblewrap does not work here. {problem.rstrip('.')}. {_ALLOW}")

    def pin(self, request: RuntimeRequest) -> Runtime:
        self.check()
        return view.pin(request)

    @contextmanager
    def open(self, spec: SandboxSpec) -> Iterator[Sandbox]:
        self.check()
        with scratch() as work:
            yield _BubblewrapSandbox(self._program, spec, work, overlay=bool(self._overlay))

    @contextmanager
    def open_task(self, spec: SandboxSpec, layout: Layout) -> Iterator[TaskSandbox]:
        self.check()
        with scratch() as work:
            yield _BubblewrapTaskSandbox(self._program, spec, work, layout)

    def has_checkpoint(self, key: str) -> bool:
        self.check()
        with suppress(FileNotFoundError):
            os.utime(checkpoint_folder(key, overlay=bool(self._overlay)))
            return True
        return False


def _in_folder(spec: SandboxSpec, workdir: str) -> SandboxSpec:
    details = spec.runtime.details | {"workdir": workdir}
    return spec.model_copy(update={"runtime": spec.runtime.model_copy(update={"details": details})})


class _BubblewrapSandbox(Sandbox):
    def __init__(self, program: str, spec: SandboxSpec, work: Path, *, overlay: bool) -> None:
        self._link: tuple[str, ...] = ()
        if spec.workdir_suffix and spec.runtime.details["workdir"] == WORKDIR:
            spec = _in_folder(spec, WORKDIR + spec.workdir_suffix)
            self._link = ("--symlink", (WORKDIR + spec.workdir_suffix).lstrip("/"), WORKDIR)
        self._program, self._spec, self._work = program, spec, work
        self._areas = Areas(spec, work, overlay=overlay)
        (work / "tmp").mkdir()
        trees.give_to_sandbox_user(work / "tmp")
        self._disk = DiskWatch(work, spec.limits.disk)
        self._task_arguments: list[str] = []

    def _arguments(self) -> list[str]:
        spec, details = self._spec, self._spec.runtime.details
        workdir = str(details["workdir"])
        mounts = {posixpath.join(workdir, place): str(source) for place, source in spec.mounts.items()}
        devices = [*_GPU_FILES, *(f"/dev/nvidia{number}" for number in spec.gpus)] if spec.gpus else []
        network_files = _NETWORK_FILES if spec.network is True else ()
        return [
            *details["system"],
            *("--proc", "/proc", "--dev", "/dev", "--bind", str(self._work / "tmp"), "/tmp"),
            *("--dir", "/var", "--symlink", "../tmp", "/var/tmp"),
            *("--perms", "1777", "--size", str(spec.limits.shared_memory), "--tmpfs", "/dev/shm"),
            *(word for device in devices for word in ("--dev-bind-try", device, device)),
            *(("--ro-bind", "/sys", "/sys") if spec.gpus else ()),
            *self._areas.before_interpreter(),
            *self._link,
            *details["interpreter"],
            *self._areas.after_interpreter(),
            *self._task_arguments,
            *(word for place in sorted(mounts) for word in view.bind(mounts[place], place)),
            *(word for path in network_files for word in ("--ro-bind-try", path, path)),
            *(() if spec.network is True else ("--unshare-net",)),
            *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", workdir),
            *("--setenv", "PATH", str(details["path"]), "--setenv", "HOME", HOME),
            *("--setenv", "LANG", "C.UTF-8"),
        ]

    def run(
        self,
        command: Sequence[str],
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        keep: int = limits.KEPT_OUTPUT_BYTES,
    ) -> Outcome:
        spec = self._spec

        def supervised(process: Process, env: Mapping[str, str]) -> Report:
            return supervise(process, command, env=env, timeout=timeout, limits=spec.limits, keep=keep)

        if isinstance(spec.network, bool) or not spec.network:
            return self._in_process(lambda process: supervised(process, env or {}))
        # Imported here so that other runs start no slower.
        from research.sandbox.proxy import gateway, listeners

        with closing(gateway.Gateway(spec.network)) as proxy:
            return self._in_process(
                lambda process: proxy.serve(partial(supervised, process), env or {}),
                lambda pid: proxy.open(partial(listeners.beside, pid)),
            )

    def _in_process(
        self, run: Callable[[Process], Report], prepare: Callable[[int], None] | None = None
    ) -> Outcome:
        spec = self._spec
        process = Process(self._program, self._arguments(), spec.limits, spec.cpus, self._disk, prepare)
        try:
            report = run(process)
        finally:
            usage = process.finish()
            self._areas.release()
        outcome = report.outcome
        if outcome.exit_code is None or usage is None:
            return outcome
        exceeded = outcome.exceeded or ("disk" if self._disk.exceeded(iter(())) else None)
        cpu_s = max(usage[0], process.watch.cpu_s)
        return outcome.model_copy(update={"exceeded": exceeded, "cpu_s": cpu_s, "max_rss_mb": usage[1]})

    def export(self, *paths: str) -> dict[str, bytes]:
        """Export files. A few that were just written are read in place, which saves a second sandbox process."""
        is_plain = len(paths) <= 16 and not any(p.startswith("/") or p in self._spec.mounts for p in paths)
        found = {path: data for path in paths if is_plain and (data := self._areas.written(path)) is not None}
        return found if len(found) == len(paths) else super().export(*paths)

    def checkpoint(self, key: str) -> None:
        self._areas.keep(key)


class _BubblewrapTaskSandbox(_BubblewrapSandbox, TaskSandbox):
    """A sandbox for a benchmark's task, with one user and the host's programs."""

    def __init__(self, program: str, spec: SandboxSpec, work: Path, layout: Layout) -> None:
        cpus = random.sample(machine.cpus(), min(math.ceil(layout.cpus or 0), len(machine.cpus())))
        spec = _in_folder(spec, layout.workdir).model_copy(update={"cpus": tuple(cpus)})
        super().__init__(program, spec, work, overlay=False)
        for number, place in enumerate(layout.folders):
            (source := work / f"folder-{number}").mkdir()
            trees.give_to_sandbox_user(source)
            self._task_arguments += ["--dir", posixpath.dirname(place), "--bind", str(source), place]
        self._task_arguments += view.hiding(layout.hidden, spec.runtime)
        self.act_as()

    def act_as(self, user: str | None = None, hosts: Sequence[str] = ()) -> None:
        self._spec = self._spec.model_copy(update={"network": tuple(hosts)})

    def feed(self, command: Sequence[str], data: bytes) -> Outcome:
        run = partial(supervise, command=command, env={}, timeout=600, limits=self._spec.limits, keep=4096)
        return self._in_process(partial(run, stdin=data))
