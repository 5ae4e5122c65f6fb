"""File operations that must survive a kill, or a hostile folder."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from research._util.home import state_dir


def write_atomically(
    path: Path, data: bytes | Iterable[bytes], *, mode: int | None = None, durable: bool = True
) -> None:
    """Write a file so that readers see the old content or the new, even after a power cut if `durable`."""
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.writelines([data] if isinstance(data, bytes) else data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove_tree(path: Path) -> None:
    """Remove a folder in which a sandboxed command may have left unreadable or very deep folders."""
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        if path.exists():
            subprocess.run(["chmod", "-R", "u+rwx", path], capture_output=True, check=False)
            subprocess.run(["rm", "-rf", path], capture_output=True, check=False)


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield a temporary folder on the caches' file system. `remove_abandoned_scratch` removes it after a kill."""
    path = Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=state_dir("scratch")))
    try:
        yield path
    finally:
        remove_tree(path)


def is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def remove_abandoned_scratch() -> None:
    for path in state_dir("scratch").glob("[0-9]*-*"):
        if not is_running(int(path.name.partition("-")[0])):
            remove_tree(path)


def try_lock(path: Path) -> FileLock | None:
    """Acquire the lock and return it, or return `None` if it is already held."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock
