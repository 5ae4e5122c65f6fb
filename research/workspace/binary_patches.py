"""Writes git's binary patch of one file a piece at a time. Git itself holds several copies of the file."""

import base64
import hashlib
import string
import zlib
from collections.abc import Iterator

from research.workspace.file_content import FileContent

_LINE_BYTES = 52
_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()
"""The letters that start a line and say how many bytes it holds."""
_DIGITS = (
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
).encode()


def body(before: FileContent | None, after: FileContent | None) -> Iterator[bytes]:
    """Yield the patch after the lines with the file's name and modes. The second hunk lets git reverse it."""
    yield f"index {_object_id(before)}..{_object_id(after)}\nGIT binary patch\n".encode()
    yield from _hunk(after)
    yield from _hunk(before)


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
