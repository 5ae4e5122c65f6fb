"""Fingerprints of data and of installed packages, which are too large to read."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path


def fingerprint(path: Path, endings: tuple[str, ...] = ("",)) -> str:
    """Of the name, size and time of last change of every file with one of these endings."""
    total = hashlib.sha256()

    def add(name: str, status: os.stat_result) -> None:
        total.update(b"%s\0%d %d\0" % (os.fsencode(name), status.st_size, status.st_mtime_ns))

    if not path.is_dir():
        add("", path.stat())
    pending = [str(path)] if path.is_dir() else []
    while pending:
        with suppress(PermissionError), os.scandir(pending.pop()) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.is_dir(follow_symlinks=False):
                    pending += [entry.path] * (entry.name != "__pycache__")
                elif entry.name.endswith(endings):
                    add(entry.path.removeprefix(str(path)), entry.stat(follow_symlinks=False))
    return total.hexdigest()
