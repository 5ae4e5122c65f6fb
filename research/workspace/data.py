"""Fingerprints of what runs see outside the workspace: data and installed software.

Equal files give an equal fingerprint on any machine and at any path. A file is read once, and then recognised by
its inode and the time at which that last changed, which no program can set back.
"""

import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from research._util.base_model import digest
from research._util.files import write_atomically
from research._util.home import cache_note
from research.limits import GIB, MIB
from research.workspace.trees import UNPRIVILEGED

_READ_DATA_BYTES = 8 * GIB
"""The most data that is fingerprinted by content. Larger data is fingerprinted by its times."""
_READ_SOFTWARE_BYTES = MIB // 4
"""The most bytes read of a program or library: its two ends, which hold its build id or checksums."""
SETTLED_NS = 2 * 10**9
"""The age from which a file's times are trusted. Within one clock tick it can change and keep them."""

_ROOTS_SANDBOX = UNPRIVILEGED, {UNPRIVILEGED}
"""The user and the groups of runs that root starts."""

_File = tuple[str, os.stat_result]


def fingerprint(path: Path) -> str:
    """Return the fingerprint of a data file or folder: its names, modes, links and content."""
    files = list(_walk(str(path), ()))
    if sum(status.st_size for _, status in files if stat.S_ISREG(status.st_mode)) > _READ_DATA_BYTES:
        return _combined(path, files, _times)
    return _combined(path, files, _content)


def software(path: Path, without: Collection[str] = ()) -> str:
    """Return the fingerprint of installed files, apart from those at the paths in `without`."""
    return _combined(path, _walk(str(path), without), _sample)


def outline(root: Path, without: Collection[str] = ()) -> str:
    """Return the fingerprint of a tree that has too many files to check each one every time.

    A folder is looked into only after a file was added to it, removed or replaced, so a write in place is missed.
    """
    folders, pending = [], [str(root)]
    with _notes("outline", root, sorted(without)) as (known, seen):
        while pending:
            with suppress(OSError):
                status = os.lstat(folder := pending.pop())
                key = f"{folder} {status.st_ino} {status.st_ctime_ns}"
                files, inner = note = known.get(key) or _summary(folder, without)
                if _is_settled(status):
                    seen[key] = note
                folders.append((folder.removeprefix(str(root)), status.st_mode, files))
                pending += [f"{folder}/{name}" for name in inner]
    return digest(folders)


def _summary(folder: str, without: Collection[str]) -> list[Any]:
    """Return a hash of a folder's files, and the names of its folders."""
    entries = _entries(folder, without)
    files = [(path, status) for path, status in entries if not stat.S_ISDIR(status.st_mode)]
    stamps = [(path.removeprefix(folder), s.st_mode, s.st_size, s.st_mtime_ns) for path, s in files]
    inner = [path.rpartition("/")[2] for path, status in entries if stat.S_ISDIR(status.st_mode)]
    return [digest(stamps)[:24], inner]


def _entries(folder: str, without: Collection[str]) -> list[_File]:
    """List a folder without `__pycache__`, which Python rewrites at any time from the sources."""
    found = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name != "__pycache__" and entry.path not in without:
                try:  # noqa: SIM105  `suppress` would take a fifth of the time.
                    found.append((entry.path, entry.stat(follow_symlinks=False)))
                except OSError:
                    pass
    return sorted(found)


def _walk(root: str, without: Collection[str]) -> Iterator[_File]:
    """Yield every entry, with a linked file after its link. Links to folders are not followed."""
    pending = [(root, Path(root).stat())]
    while pending:
        path, status = file = pending.pop()
        yield file
        if stat.S_ISDIR(status.st_mode):
            pending += _entries(path, without)
        elif stat.S_ISLNK(status.st_mode):
            with suppress(OSError):
                if stat.S_ISREG((target := os.stat(path)).st_mode):  # noqa: PTH116
                    yield path, target


def _combined(root: Path, files: Iterable[_File], read: Callable[[str, os.stat_result], str]) -> str:
    lines, start = [], len(str(root))
    user, groups = (os.geteuid(), {os.getegid(), *os.getgroups()}) if os.geteuid() else _ROOTS_SANDBOX
    with _notes(read.__name__, root) as (known, seen):
        for path, status in files:
            mode, content = status.st_mode, ""
            if stat.S_ISREG(mode):
                key = f"{status.st_ino} {status.st_ctime_ns} {status.st_mtime_ns} {status.st_size}"
                try:
                    content = known.get(key) or read(path, status)
                except OSError:
                    content = f"unreadable {status.st_size} {status.st_mtime_ns}"
                else:
                    if key in known or _is_settled(status):
                        seen[key] = content
            elif stat.S_ISLNK(mode):
                with suppress(OSError):
                    content = os.readlink(path)  # noqa: PTH115
            # Owners differ between machines, so only what they let a run read or execute counts.
            allowed = mode >> (6 if status.st_uid == user else 3 if status.st_gid in groups else 0) & 0o5
            lines.append(f"{path[start:]}\0{mode} {allowed} {content}\0")
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


def _content(path: str, _status: os.stat_result) -> str:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def _sample(path: str, status: os.stat_result) -> str:
    with open(path, "rb") as file:  # noqa: PTH123
        if status.st_size <= _READ_SOFTWARE_BYTES:
            return hashlib.sha256(file.read()).hexdigest()[:24]
        half = _READ_SOFTWARE_BYTES // 2
        ends = file.read(half) + os.pread(file.fileno(), half, status.st_size - half)
    return f"{hashlib.sha256(ends).hexdigest()[:24]} {status.st_size} {status.st_mtime_ns}"


def _times(_path: str, status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _is_settled(status: os.stat_result) -> bool:
    return abs(time.time_ns() - status.st_ctime_ns) > SETTLED_NS


@contextmanager
def _notes(kind: str, root: Path, *more: object) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield a tree's cached notes, and a dict to fill with the new ones. The notes only save time."""
    path = cache_note([kind, os.fsdecode(root), more])
    known: dict[str, Any] = {}
    seen: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        known = json.loads(path.read_bytes())
        os.utime(path)
    yield known, seen
    if seen != known:
        with suppress(OSError):
            write_atomically(path, json.dumps(seen).encode(), durable=False)
