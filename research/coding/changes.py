"""The files that commands changed in a sandbox's workspace. The image needs sh, find, stat and cat.

A file's status has the time of its last change, which no command can set back. So only the list of files and
the changed ones leave the sandbox.
"""

import io
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from research import limits
from research._util.text import brief
from research.errors import Rejected, TransportError
from research.sandbox.contract import Outcome, Sandbox
from research.workspace.layers import File

_NEVER = (".git", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")
_FORMAT = "%f %s %i %y,%z //%n//"
"""The output format of `stat`. Two slashes enclose the path, which can hold a line break but not those."""
_ENTRY = re.compile(rb"([0-9a-f]{1,8}) (\d{1,19}) (\d+) ([^/,]+),([^/]+) //\./(.+)", re.DOTALL)
_NOW = 'mkdir -p /tmp && : >"$1" && stat -c %z "$1" && rm "$1"'
_ARGUMENT_CHARS = 100_000
_SECONDS = 600


class _Status(NamedTuple):
    mode: int
    size: int
    inode: bytes
    written_at: bytes
    changed_at: bytes


@dataclass(frozen=True)
class Mark:
    files: Mapping[str, _Status]
    leave_out: tuple[str, ...]


def mark(sandbox: Sandbox, leave_out: Iterable[str] = (), *, strict: bool = True) -> Mark:
    """Record the workspace's state for `since`, without the paths in `leave_out`, such as mounts.

    Unless `strict`, this does not wait for files that were just unpacked. A change to one is then missed if it
    comes within the same second and keeps the file's size and date.
    """
    places = tuple(leave_out)
    try:
        files = _listing(sandbox, places)
    except Rejected as error:
        raise TransportError(f"Cannot track changes (the image needs find, stat and cat): {error}") from None
    times = {
        status.changed_at for status in files.values() if strict or status.written_at == status.changed_at
    }
    clock = ["sh", "-c", _NOW, "sh", "/tmp/.research-now"]
    if times and sandbox.run(clock, timeout=_SECONDS).stdout.strip() in times:
        time.sleep(1)  # Some clocks count whole seconds, and a change within this one would not show.
    return Mark(files, places)


def since(sandbox: Sandbox, mark: Mark) -> dict[str, File | None]:
    """Return the regular files that were written, even if unchanged, and `None` for those that are gone.

    Raises `Rejected` if they are too many or cannot be read, since a part of them would pass for the whole.
    """
    now = _listing(sandbox, mark.leave_out)
    written = {path: status for path, status in now.items() if status != mark.files.get(path)}
    changes: dict[str, File | None] = dict.fromkeys(mark.files.keys() - now.keys())
    _check(written, changes)
    batches: list[list[str]] = []
    room = 0
    for path in written:
        if (room := room - len(path) - 16) < 0:
            batches.append([])
            room = _ARGUMENT_CHARS
        batches[-1].append(path)
    for batch in batches:
        total = sum(written[path].size for path in batch)
        outcome = sandbox.run(["cat", *(f"./{path}" for path in batch)], timeout=_SECONDS, keep=total + 1)
        if not outcome.ok or len(outcome.stdout) != total:
            raise Rejected(f"the changed files cannot be read: {_reason(outcome)}")
        contents = io.BytesIO(outcome.stdout)
        for path in batch:
            mode, size, *_ = written[path]
            changes[path] = File("exec" if mode & stat.S_IXUSR else "file", contents.read(size))
    return dict(sorted(changes.items()))


def _check(written: Mapping[str, _Status], deleted: Iterable[str]) -> None:
    for path in (*written, *deleted):
        # In a container, a command can replace `stat`, and these paths will be written on the host.
        if {"", ".", "..", *_NEVER} & set(path.split("/")) or re.search("[\0\ud800-\udfff]", path):
            raise Rejected(f"the changed file {path[:200]!r} has a name that cannot be kept")
    size = sum(status.size for status in written.values())
    if len(written) > limits.CHANGED_FILES or size > limits.CHANGED_BYTES:
        shares: Counter[str] = Counter()
        for path, status in written.items():
            shares[path.partition("/")[0]] += status.size if size > limits.CHANGED_BYTES else 1
        raise Rejected(
            f"the changes are {len(written):,} file(s) of {size / limits.MIB:,.0f} MiB, most of it in "
            f"{shares.most_common(1)[0][0]!r}, and the limits are {limits.CHANGED_FILES:,} and "
            f"{limits.CHANGED_BYTES // limits.MIB} MiB"
        )


def _listing(sandbox: Sandbox, leave_out: Iterable[str]) -> dict[str, _Status]:
    tests = [("-name", name) for name in _NEVER]
    tests += [("-path", "./" + re.sub(r"[\\*?[]", r"\\\g<0>", place)) for place in leave_out]
    pruned = [word for test in tests for word in (*test, "-prune", "-o")]
    command = ["find", ".", "-xdev", *pruned, "-type", "f", "-exec", "stat", "-c", _FORMAT, "{}", "+"]
    outcome = sandbox.run(command, timeout=_SECONDS, keep=limits.EXPORT_BYTES, env={"LC_ALL": "C"})
    entries = [_ENTRY.fullmatch(entry) for entry in outcome.stdout.split(b"//\n")[:-1]]
    if not outcome.ok or len(outcome.stdout) >= limits.EXPORT_BYTES or None in entries:
        raise Rejected(f"the workspace cannot be listed: {_reason(outcome)}")
    return {
        os.fsdecode(e[6]): _Status(int(e[1], 16), int(e[2]), e[3], e[4], e[5]) for e in filter(None, entries)
    }


def _reason(outcome: Outcome) -> str:
    if outcome.exceeded:
        return f"that passed the limit on {outcome.exceeded}"
    return brief(outcome.stderr.decode(errors="replace")) or "the output is too long or of another form"
