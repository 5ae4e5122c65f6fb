"""Watches a bubblewrap sandbox from outside, since bubblewrap itself sets no limits."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from research.sandbox.contract import Limit, Limits

_PAGE = os.sysconf("SC_PAGE_SIZE")
_TICKS = os.sysconf("SC_CLK_TCK")


class DiskWatch:
    """Checks a folder's size against a limit, but only once the whole file system has lost that much space."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder = folder
        self._limit = limit
        self._most_free = shutil.disk_usage(folder).free

    def exceeded(self, unlinked: Iterator[os.stat_result]) -> bool:
        free = shutil.disk_usage(self._folder).free
        self._most_free = max(self._most_free, free)
        # Other processes free space too, so the count starts well before the limit.
        if self._most_free - free < self._limit / 2:
            return False
        sizes = {s.st_ino: s.st_blocks * 512 for statuses in (self._files(), unlinked) for s in statuses}
        return sum(sizes.values()) > self._limit

    def _files(self) -> Iterator[os.stat_result]:
        pending = [str(self._folder)]
        while pending:
            with suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with suppress(OSError):
                        yield (status := entry.stat(follow_symlinks=False))
                        if stat.S_ISDIR(status.st_mode):
                            pending.append(entry.path)


class ProcessWatch:
    """Checks a sandbox's processes against its limits, from its own /proc, which lists exactly those."""

    def __init__(self, init: int, limits: Limits) -> None:
        self._init = init
        self._proc = f"/proc/{init}/root/proc"
        self._limits = limits
        self._cpu_ticks: dict[tuple[str, bytes], int] = {}

    @property
    def cpu_s(self) -> float:
        """A lower bound on the CPU time, which includes processes that the command never waited for."""
        return sum(list(self._cpu_ticks.values())) / _TICKS

    def exceeded(self) -> Limit | None:
        pids = self._pids()
        if len(pids) > self._limits.processes + 1:
            return "processes"
        threads = resident = 0
        for pid in pids:
            if len(fields := self._read(pid, "stat").rpartition(b")")[2].split()) > 21:
                threads += int(fields[17])
                resident += int(fields[21]) * _PAGE
                self._cpu_ticks[pid, fields[19]] = int(fields[11]) + int(fields[12])
        if threads > self._limits.processes + 1:
            return "processes"
        # Resident sizes count mapped files, and shared pages once per process. The exact figure is slow.
        if resident > self._limits.memory and sum(map(self._own_memory, pids)) > self._limits.memory:
            return "memory"
        return None

    def unlinked_files(self) -> Iterator[os.stat_result]:
        for pid in self._pids():
            with suppress(OSError), os.scandir(f"{self._proc}/{pid}/fd") as entries:
                for entry in entries:
                    with suppress(OSError):
                        if (status := entry.stat()).st_nlink == 0:
                            yield status

    def _pids(self) -> list[str]:
        with suppress(OSError):
            # Until bubblewrap has changed its root, this path leads to the host's /proc.
            if os.readlink(f"{self._proc}/1/ns/pid") == os.readlink(f"/proc/{self._init}/ns/pid"):  # noqa: PTH115
                return [name for name in os.listdir(self._proc) if name.isdigit() and name != "1"]  # noqa: PTH208
        return []

    def _read(self, pid: str, name: str) -> bytes:
        with suppress(OSError):
            return Path(f"{self._proc}/{pid}/{name}").read_bytes()
        return b""

    def _own_memory(self, pid: str) -> int:
        rollup = self._read(pid, "smaps_rollup")
        sizes = re.findall(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss): +(\d+) kB", rollup, re.M)
        return sum(map(int, sizes)) * 1024
