"""One bubblewrap process, with the supervisor as its process 1."""

import ctypes
import json
import os
import resource
import selectors
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path

from research._util.text import brief
from research.errors import TransportError
from research.sandbox.bubblewrap import pidfd
from research.sandbox.bubblewrap.usage import DiskWatch, ProcessWatch
from research.sandbox.contract import Limit, Limits
from research.sandbox.supervisor import SCRIPT, STDERR, STDOUT, Channel
from research.workspace.trees import UNPRIVILEGED

_PR_SET_CHILD_SUBREAPER = 36
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--hostname", "sandbox", "--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
)
_AS_USER = ("--uid", str(UNPRIVILEGED), "--gid", str(UNPRIVILEGED), "--disable-userns")
# Root stays root in a user namespace that maps it: it could read root's files, and no process limit would bind
# it. So bubblewrap keeps just enough capabilities for setpriv to become an unprivileged user and drop them.
_AS_ROOT = ("--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SETPCAP")
_DROP_PRIVILEGES = (
    *("setpriv", f"--reuid={UNPRIVILEGED}", f"--regid={UNPRIVILEGED}", "--clear-groups"),
    *("--bounding-set=-all", "--inh-caps=-all", "--pdeathsig=keep"),
)


def _pipe(stack: ExitStack) -> tuple[FileIO, FileIO]:
    reading, writing = os.pipe()
    return stack.enter_context(FileIO(reading)), stack.enter_context(FileIO(writing, "w"))


class Process(Channel):
    poll_seconds = 0.05

    def __init__(
        self,
        program: str,
        arguments: Sequence[str],
        limits: Limits,
        cpus: Sequence[int],
        disk: DiskWatch,
        prepare: Callable[[int], None] | None = None,
    ) -> None:
        """Start the process. `prepare` is called with the id of process 1, and may raise `OSError`."""
        # Process 1 is bubblewrap's child. Adopting it in `finish` is the only way to get the command's own
        # peak memory, since bubblewrap's figure includes that of this process, from which it was forked.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._disk = disk
        self._pidfd = -1
        is_root = os.geteuid() == 0
        with ExitStack() as stack:
            info, info_end = _pipe(stack)
            gate_end, gate = _pipe(stack)
            user = [*_AS_ROOT, "--userns-block-fd", str(gate_end.fileno())] if is_root else _AS_USER
            self._monitor = subprocess.Popen(
                [
                    *(program, *_ISOLATION, *user, "--info-fd", str(info_end.fileno()), *arguments, "--"),
                    *(*(_DROP_PRIVILEGES if is_root else ()), "/bin/sh", "-c", SCRIPT, "sh"),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[info_end.fileno(), *([gate_end.fileno()] if is_root else [])],
                env={},
            )
            info_end.close()
            assert self._monitor.stdout
            assert self._monitor.stderr
            self._streams = {self._monitor.stdout.fileno(): STDOUT, self._monitor.stderr.fileno(): STDERR}
            try:
                self._init: int = json.loads(info.readall())["child-pid"]
                self._pidfd = pidfd.of(self._init)
                self._confine(limits, cpus, is_root=is_root)
                gate.write(b".")
                if prepare:
                    prepare(self._init)
            except (OSError, ValueError) as error:
                self.kill()
                reason = self._monitor.communicate()[1].decode(errors="replace") or str(error)
                self.finish()
                raise TransportError(f"The sandbox did not start: {brief(reason, 600)}") from None
        self.watch = ProcessWatch(self._init, limits)

    def _confine(self, limits: Limits, cpus: Sequence[int], *, is_root: bool) -> None:
        """Set the limits that commands inherit from process 1. It starts no command before `send`."""
        ceilings = {
            resource.RLIMIT_NPROC: limits.process_ceiling,
            resource.RLIMIT_FSIZE: limits.disk,
            resource.RLIMIT_CORE: 0,
        }
        for kind, ceiling in ceilings.items():
            hard = resource.getrlimit(kind)[1]
            value = ceiling if hard == resource.RLIM_INFINITY else min(ceiling, hard)
            resource.prlimit(self._init, kind, (value, value))
        if cpus:
            os.sched_setaffinity(self._init, cpus)
        if is_root:
            for name in ("uid_map", "gid_map"):
                ranges = [row.split() for row in Path(f"/proc/self/{name}").read_text().splitlines()]
                identity = "".join(f"{r[0]} {r[0]} {r[2]}\n" for r in ranges)
                Path(f"/proc/{self._init}/{name}").write_text(identity)
            for descriptor in self._streams:  # Or `>/dev/stderr` would be refused.
                os.fchown(descriptor, UNPRIVILEGED, UNPRIVILEGED)

    def send(self, data: bytes) -> None:
        assert self._monitor.stdin
        with suppress(BrokenPipeError):  # Bubblewrap failed, and says why on stderr.
            self._monitor.stdin.write(data)
            self._monitor.stdin.flush()

    def chunks(self) -> Iterator[tuple[int, bytes]]:
        with selectors.PollSelector() as selector:
            for descriptor in self._streams:
                selector.register(descriptor, selectors.EVENT_READ)
            while selector.get_map():
                for key, _ in selector.select():
                    if chunk := os.read(key.fd, 2**16):
                        yield self._streams[key.fd], chunk
                    else:
                        selector.unregister(key.fd)

    def exceeded(self) -> Limit | None:
        return self.watch.exceeded() or ("disk" if self._disk.exceeded(self.watch.unlinked_files()) else None)

    def kill(self) -> None:
        self._monitor.kill()
        self._monitor.wait()
        with suppress(OSError):
            pidfd.kill(self._pidfd)

    def finish(self) -> tuple[float, float] | None:
        """End the sandbox, and return the CPU seconds and peak MiB of its commands if they are known."""
        usage = None
        if self._pidfd >= 0:
            own_ns = 0
            with suppress(OSError):
                own_ns = int(Path(f"/proc/{self._init}/schedstat").read_text().split()[0])
            self.kill()
            with suppress(ChildProcessError):
                pidfd.wait(self._pidfd)
                used = os.wait4(self._init, 0)[2]
                usage = max(used.ru_utime + used.ru_stime - own_ns / 1e9, 0), used.ru_maxrss / 1024
            os.close(self._pidfd)
            self._pidfd = -1
        for pipe in (self._monitor.stdin, self._monitor.stdout, self._monitor.stderr):
            with suppress(BrokenPipeError):
                assert pipe
                pipe.close()
        return usage
