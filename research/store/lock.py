"""Locks a results folder for one sweep at a time, so that every attempt is counted. Other studies lock their own.

A folder has a file lock. S3 has no locks, so there a machine holds a lease, which it renews, beside a file lock
in its own home.
"""

import json
import os
import posixpath
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from research._util.base_model import digest
from research._util.files import try_lock
from research._util.home import state_dir
from research._util.progress import say
from research.errors import NO_ROOM, DiskFull, ResearchError
from research.sandbox import machine
from research.store.folder import RUNS, Folder

_LEASE_SECONDS = 120
_SETTLING_SECONDS = 1
"""The time within which the later of two simultaneous claims to a lease has been written."""


def _lock_file(folder: Folder, run_id: str) -> Path:
    if isinstance(folder.root, Path):
        return folder.root / RUNS / run_id / ".lock"
    return state_dir("leases") / digest(folder.root + run_id)


def _lease(run_id: str) -> str:
    return posixpath.join(RUNS, run_id, ".lease")


@contextmanager
def exclusive(folder: Folder, run_id: str = "") -> Iterator[None]:
    """Hold the lock of the whole folder, or of the study `run_id`, after waiting for any other holder."""
    path = _lock_file(folder, run_id)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = try_lock(path)
    except OSError as error:
        if error.errno in NO_ROOM:
            raise DiskFull(folder.root) from None
        raise ResearchError(
            f"Cannot write results to {folder.root}: {error.strerror}. Pass --results-dir."
        ) from None
    if lock is None:
        say(f"Waiting for another sweep that is using {folder.root}")
        lock = FileLock(path, thread_local=False)
        lock.acquire()
    with ExitStack() as stack:
        stack.callback(lock.release)
        if isinstance(folder.root, str):
            stack.enter_context(_leased(folder, run_id))
        yield


def is_in_use(folder: Folder, run_id: str = "") -> bool:
    if isinstance(folder.root, str) and _other_holder(folder, run_id):
        return True
    path = _lock_file(folder, run_id)
    if not os.access(path.parent, os.W_OK):
        return False
    if lock := try_lock(path):
        lock.release()
    return lock is None


def _other_holder(folder: Folder, run_id: str) -> str | None:
    if not folder.exists(_lease(run_id)):
        return None
    lease = json.loads(folder.read(_lease(run_id)))
    return lease["holder"] if lease["holder"] != machine.name() and lease["until"] > time.time() else None


def _claim(folder: Folder, run_id: str, seconds: float) -> None:
    lease = {"holder": machine.name(), "until": time.time() + seconds}
    folder.write(_lease(run_id), json.dumps(lease).encode())


@contextmanager
def _leased(folder: Folder, run_id: str) -> Iterator[None]:
    if holder := _other_holder(folder, run_id):
        say(f"Waiting for a sweep on {holder} that is using {folder.root}")
    while True:
        if is_free := not _other_holder(folder, run_id):
            _claim(folder, run_id, _LEASE_SECONDS)
        time.sleep(_SETTLING_SECONDS)
        if is_free and not _other_holder(folder, run_id):
            break
    over = threading.Event()

    def renew() -> None:
        while not over.wait(_LEASE_SECONDS / 6):
            with suppress(ResearchError):
                _claim(folder, run_id, _LEASE_SECONDS)

    (renewer := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        renewer.join()
        with suppress(ResearchError):  # It then runs out by itself.
            _claim(folder, run_id, 0)
