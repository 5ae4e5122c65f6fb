"""Fingerprints of data folders, which are too large to read."""

import hashlib
import os
from pathlib import Path


def fingerprint(path: Path) -> str:
    """Of every file's name, size and time of last change."""
    total = hashlib.sha256()

    def add(name: str, status: os.stat_result) -> None:
        total.update(b"%s\0%d %d\0" % (os.fsencode(name), status.st_size, status.st_mtime_ns))

    if not path.is_dir():
        add("", path.stat())
    for parent, folders, names in os.walk(path):
        folders.sort()
        inner = parent.removeprefix(str(path))
        for name in sorted(names):
            add(f"{inner}/{name}", os.lstat(f"{parent}/{name}"))
    return total.hexdigest()
