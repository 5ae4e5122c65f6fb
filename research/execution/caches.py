"""Frees the caches under the harness's home. They can all be rebuilt, and hold no results."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from research._util.files import remove_abandoned_scratch, remove_tree, scratch, try_lock
from research._util.home import state_dir
from research.errors import TransportError
from research.sandbox import backends

DAY = 86_400
KEPT_FOR = 14 * DAY
"""A study frees the cache entries that have been unused for this long."""
_FOLDERS = ("trees", "etc", "setups", "notes", "locks", "arriving", "tasks/*")


def tasks() -> Path:
    """Return the folder of Prefect's task cache."""
    return state_dir("cache", "tasks")


@contextmanager
def in_use() -> Iterator[None]:
    """Prevent `collect` from removing anything during the block."""
    remove_abandoned_scratch()
    _collect_if_due()
    with scratch() as work:
        with FileLock(state_dir("cache") / "collecting.lock"):
            (work / "in-use").touch()
        yield


def finish(series: str) -> None:
    """Drop a finished study's runs from the task cache, since the store now has them all."""
    remove_tree(tasks() / series)


def _collect_if_due() -> None:
    stamp = state_dir("cache") / "collected"
    if not stamp.exists() or (stamp.stat().st_mtime < time.time() - DAY and collect(KEPT_FOR) is not None):
        stamp.touch()


def collect(unused_for: float) -> int | None:
    """Remove old cache entries and return the bytes freed, or `None` if a study is using the caches."""
    if (lock := try_lock(state_dir("cache") / "collecting.lock")) is None:
        return None
    try:
        remove_abandoned_scratch()
        if any(state_dir("scratch").glob("*/in-use")):
            return None
        before = _size(state_dir("cache"))
        for path in [path for folder in _FOLDERS for path in state_dir("cache").glob(f"{folder}/*")]:
            if path.lstat().st_mtime <= time.time() - unused_for:
                with scratch() as bin:  # Moved first, so that a kill leaves no half of a tree.
                    path.rename(bin / "old")
        for name in backends.registered():
            with suppress(TransportError):
                backends.backend(name).tidy(unused_for=unused_for)
        return before - _size(state_dir("cache"))
    finally:
        lock.release()


def _size(root: Path) -> int:
    statuses = (os.lstat(f"{parent}/{name}") for parent, _, names in os.walk(root) for name in names)
    return sum({status.st_ino: status.st_size for status in statuses}.values())
