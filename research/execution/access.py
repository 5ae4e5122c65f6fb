"""Finds out which files a sandbox's commands read, from their access times.

That needs no tracer, so it works for any language, in any sandbox, and does not slow the command.
"""

import os
import re
import time
from collections.abc import Callable, Sequence

from research.sandbox.contract import Sandbox
from research.workspace import dates, trees
from research.workspace.layers import Workspace

# The time is that of a changed file, so no harm is done where an old busybox sets the modification time too.
_RESET = ("touch", "-c", "-h", "-a", "-t", time.strftime("%Y%m%d%H%M", time.gmtime(dates.CHANGED)), "--")
_UNREAD_BEFORE = dates.CHANGED + dates.DAY
# The last line is a control: one file is read here, and its time must show that.
_LIST = """
stat -c '%X %h %n' -- "$@"
for file; do [ -f "$file" ] && head -c 1 -- "$file" >/dev/null && exec stat -L -c 'control %X' -- "$file"; done
"""
_SECONDS = 600


def watch(
    sandbox: Sandbox, workspace: Workspace, paths: Sequence[str]
) -> Callable[[], tuple[str, ...] | None]:
    """Start watching. The returned function gives the paths read since, or `None` if it cannot tell."""
    present = [path for path in paths if workspace.entry(path) != trees.DELETED]
    if not present:
        return lambda: () if paths else None
    names = [f"./{path}" for path in present]
    if not sandbox.run([*_RESET, *names], timeout=_SECONDS, env={"TZ": "UTC"}).ok:
        return lambda: None

    def read() -> tuple[str, ...] | None:
        listed = sandbox.run(["sh", "-c", _LIST, "sh", *names], timeout=_SECONDS).stdout
        rows = [line.split(" ", 2) for line in os.fsdecode(listed).split("\n")]
        control = next((row[1] for row in rows if row[0] == "control"), "")
        if not control.isdigit() or int(control) < _UNREAD_BEFORE:
            return None
        # A file that was moved, or given a second name, may have been read under that.
        unread = {
            row[2].removeprefix("./")
            for row in rows
            if row[0].isdigit() and int(row[0]) < _UNREAD_BEFORE and row[1] == "1"
        }
        unread -= _copied(sandbox, workspace, unread.intersection(present))
        return tuple(path for path in present if path not in unread)

    return read


def _copied(sandbox: Sandbox, workspace: Workspace, paths: set[str]) -> set[str]:
    """Return the files whose text is now in another file too.

    `cp` and `cat` have the kernel copy a file within an overlay, and that leaves its access time alone.
    """
    samples = {path: sample for path in paths if (sample := _sample(workspace, path))}
    if not samples:
        return set()
    # A copy is either new, or has kept the time of a changed file.
    days = int(time.time() - dates.CHANGED) // dates.DAY + 5
    search = ["grep", "-aoHF", *(word for sample in samples.values() for word in ("-e", sample))]
    command = ["find", ".", "-xdev", "-type", "f", "-mtime", f"-{days}", "-exec", *search, "--", "{}", "+"]
    originals = {*dates.changed_in(workspace.base), *trees.listing(workspace.layer)}
    lines = os.fsdecode(sandbox.run(command, timeout=_SECONDS, env={"LC_ALL": "C"}).stdout).split("\n")
    hits = (line.removeprefix("./").partition(":") for line in lines)
    found = {text for path, _, text in hits if path not in originals}
    return {path for path, sample in samples.items() if any(sample in text for text in found)}


def _sample(workspace: Workspace, path: str) -> str:
    """Return the longest plain text near the file's start. It has no braces, which `find` would replace."""
    if workspace.entry(path).startswith("link"):
        return ""
    with (trees.folder(workspace.tree_with(path)) / path).open("rb") as file:
        return max(re.findall("[ -z]{1,120}", file.read(2**14).decode("latin-1")), key=len, default="")
