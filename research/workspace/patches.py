"""Writes the difference between two sets of files as a patch for `git apply`."""

import base64
import hashlib
import os
import string
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from research import limits
from research.workspace import file_content, git
from research.workspace.file_content import FileContent
from research.workspace.layers import File, Workspace

_MODES = {"file": b"100644", "exec": b"100755", "link": b"120000"}
_BATCH_BYTES = 16 * limits.MIB
_SHOWN_BYTES = limits.MIB

FilePair = tuple[str, FileContent | None, FileContent | None]
"""A path, with its file before and after."""
_LINE_BYTES = 52
_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()
"""The letters that start a line and say how many bytes it holds."""
_DIGITS = (
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
).encode()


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
    """Yield git's binary patch of one file a piece at a time. Git itself holds several copies of the file."""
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
    yield f"index {_object_id(before)}..{_object_id(after)}\nGIT binary patch\n".encode()
    yield from _hunk(after)
    yield from _hunk(before)  # The second hunk lets git reverse the patch.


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


def _object_id(file: FileContent | None) -> str:
    if file is None:
        return "0" * 40
    digest = hashlib.sha1(b"blob %d\0" % file.size, usedforsecurity=False)
    for piece in file.pieces():
        digest.update(piece)
    return digest.hexdigest()


def _hunk(file: FileContent | None) -> Iterator[bytes]:
    yield b"literal %d\n" % (file.size if file else 0)
    deflater, rest = zlib.compressobj(1), b""
    for piece in file.pieces() if file else ():
        data = rest + deflater.compress(piece)
        whole = len(data) - len(data) % _LINE_BYTES
        yield _full_lines(data[:whole])
        rest = data[whole:]
    rest += deflater.flush()
    for start in range(0, len(rest), _LINE_BYTES):
        line = rest[start : start + _LINE_BYTES]
        yield b"%c%s\n" % (_LENGTHS[len(line) - 1], base64.b85encode(line, pad=True))
    yield b"\n"


def _full_lines(data: bytes) -> bytes:
    """Encode whole lines like `base64.b85encode`, but without its slow Python loop."""
    import numpy as np  # Slow to import, and only a large file needs it.

    words = np.frombuffer(data, ">u4").astype(np.uint32).reshape(-1, _LINE_BYTES // 4)
    lines = np.empty((len(words), _LINE_BYTES // 4 * 5 + 2), np.uint8)
    lines[:, 0], lines[:, -1] = _LENGTHS[-1], ord("\n")
    for place in range(5, 0, -1):
        lines[:, place:-1:5] = np.frombuffer(_DIGITS, np.uint8)[words % 85]
        words //= 85
    return lines.tobytes()
