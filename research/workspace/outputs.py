"""Tracks the files that hold the harness's own output, so that `research sweep > out.json` changes no workspace."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from research._util.base_model import digest
from research._util.home import state_dir


def _identity(path: Path) -> str:
    return digest([os.fsdecode(path), path.stat().st_ino])


def remember(path: Path) -> None:
    with suppress(OSError):
        if stat.S_ISREG(path.stat().st_mode):
            (state_dir("outputs") / _identity(path.resolve())).symlink_to(path.resolve())


def remember_redirections() -> None:
    for descriptor in (1, 2):
        remember(Path(f"/proc/self/fd/{descriptor}"))


def known() -> set[Path]:
    """Return the output files that have not been removed or replaced since they were recorded."""
    found = set()
    for note in state_dir("outputs").iterdir():
        with suppress(OSError):
            path = note.readlink()
            if path.exists() and _identity(path) == note.name:
                found.add(path)
            else:
                note.unlink()
    return found
