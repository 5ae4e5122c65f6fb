"""The difference between two sets of files, as `git apply` takes it."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from research.workspace import git
from research.workspace.layers import File, Workspace

_MODES = {"file": b"100644", "exec": b"100755", "link": b"120000"}


def octal(data: bytes) -> str:
    return "".join(f"\\{byte:03o}" for byte in data)


def _commit(branch: str, files: Mapping[str, File | None], prefix: str) -> bytes:
    """In the format of git fast-import, which stores bytes as they are: no filter or line-end rule applies."""
    parts = [f"commit refs/heads/{branch}\ncommitter research <> 0 +0000\ndata 0\n".encode()]
    for path, file in files.items():
        if file:
            name = octal(os.fsencode(prefix + path)).encode()
            parts.append(b'M %s inline "%s"\ndata %d\n' % (_MODES[file.kind], name, len(file.content)))
            parts += [file.content, b"\n"]
    return b"".join(parts)


def diff(before: Mapping[str, File | None], after: Mapping[str, File | None], prefix: str = "") -> bytes:
    if before == after:
        return b""
    commits = _commit("before", before, prefix) + _commit("after", after, prefix)
    with tempfile.TemporaryDirectory(prefix="research-export-") as name:
        folder = Path(name)
        plain = git.outside_any_repository(folder) | {"GIT_DIR": name}
        git.git(folder, "init", "--bare", "--template=", env=plain)
        git.git(folder, "-c", "core.ignoreCase=false", "fast-import", stdin=commits, env=plain)
        arguments = ("diff-tree", "--patch", "--binary", "before", "after", "--")
        return git.git(folder, "-c", f"core.attributesFile={os.devnull}", *arguments, env=plain)


def between(before: Workspace, after: Workspace, prefix: str = "") -> bytes:
    paths = after.differences(before)
    return diff(
        {path: before.file(path) for path in paths}, {path: after.file(path) for path in paths}, prefix
    )
