"""Writes the difference between two sets of files as a patch for `git apply`."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from research import limits
from research.workspace import binary_patches, file_content, git
from research.workspace.file_content import FileContent
from research.workspace.layers import File, Workspace

_MODES = {"file": b"100644", "exec": b"100755", "link": b"120000"}
_BATCH_BYTES = 16 * limits.MIB
_SHOWN_BYTES = limits.MIB

FilePair = tuple[str, FileContent | None, FileContent | None]
"""A path, with its file before and after."""


def octal(data: bytes) -> str:
    return "".join(f"\\{byte:03o}" for byte in data)


def _commit(branch: str, files: Mapping[str, File | None], prefix: str) -> bytes:
    """Return a commit for git fast-import, which stores bytes without any filter or line-end rule."""
    parts = [f"commit refs/heads/{branch}\ncommitter research <> 0 +0000\ndata 0\n".encode()]
    for path, file in files.items():
        if file:
            name = octal(os.fsencode(prefix + path)).encode()
            parts.append(b'M %s inline "%s"\ndata %d\n' % (_MODES[file.kind], name, len(file.content)))
            parts += [file.content, b"\n"]
    return b"".join(parts)


def _by_git(before: Mapping[str, File | None], after: Mapping[str, File | None], prefix: str) -> bytes:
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


def _binary(path: str, before: FileContent | None, after: FileContent | None) -> Iterator[bytes]:
    name = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else octal(bytes([byte]))
        for byte in os.fsencode(path)
    )
    yield f'diff --git "a/{name}" "b/{name}"\n'.encode()
    if before and after:
        if before.kind != after.kind:
            yield b"old mode %s\nnew mode %s\n" % (_MODES[before.kind], _MODES[after.kind])
        if before.sha256 == after.sha256:
            return
    elif file := before or after:
        yield b"%s file mode %s\n" % (b"new" if after else b"deleted", _MODES[file.kind])
    yield from binary_patches.body(before, after)


def pieces(changes: Iterable[FilePair], prefix: str = "") -> Iterator[bytes]:
    """Yield the patch a few files at a time. Files that are too large to compare by line come last."""
    old: dict[str, File | None] = {}
    new: dict[str, File | None] = {}
    large: list[FilePair] = []
    size = 0
    for path, before, after in changes:
        files = [file for file in (before, after) if file]
        if all(file.is_comparable() for file in files):
            old[path], new[path] = (file.read() if file else None for file in (before, after))
            size += sum(file.size for file in files)
        elif before and after and "link" in (before.kind, after.kind):  # Git cannot change a file's type.
            large += [(path, before, None), (path, None, after)]
        else:
            large.append((path, before, after))
        if size > _BATCH_BYTES:
            yield _by_git(old, new, prefix)
            old, new, size = {}, {}, 0
    yield _by_git(old, new, prefix)
    for path, before, after in large:
        yield from _binary(prefix + path, before, after)


def _changes(before: Workspace, after: Workspace) -> Iterator[FilePair]:
    return (
        (path, file_content.of(before, path), file_content.of(after, path))
        for path in after.differences(before)
    )


def between(before: Workspace, after: Workspace, prefix: str = "") -> bytes:
    return b"".join(pieces(_changes(before, after), prefix))


def beginning(before: Workspace, after: Workspace) -> str:
    """Return the start of the patch, for a prompt."""
    text = b""
    for piece in pieces(_changes(before, after)):
        if len(text := text + piece) > _SHOWN_BYTES:
            return text[:_SHOWN_BYTES].decode(errors="replace") + "…"
    return text.decode(errors="replace")
