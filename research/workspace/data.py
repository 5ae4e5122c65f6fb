"""Fingerprints of data and of installed packages, which are too large to read."""

import hashlib
import os
from pathlib import Path


def fingerprint(path: Path, endings: tuple[str, ...] = ("",)) -> str:
    """Of the name, size and time of last change of every file with one of these endings."""
    total = hashlib.sha256()

    def add(name: str, status: os.stat_result) -> None:
        total.update(b"%s\0%d %d\0" % (os.fsencode(name), status.st_size, status.st_mtime_ns))

    if not path.is_dir():
        add("", path.stat())
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(folder for folder in folders if folder != "__pycache__")
        inner = parent.removeprefix(str(path))
        for name in sorted(name for name in names if name.endswith(endings)):
            add(f"{inner}/{name}", os.lstat(f"{parent}/{name}"))
    return total.hexdigest()
