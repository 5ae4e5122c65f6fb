"""The content of a file, read a piece at a time since it may be larger than memory."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from research import limits
from research.workspace import trees
from research.workspace.layers import File, Workspace

PIECE_BYTES = 8 * limits.MIB


@dataclass(frozen=True)
class FileContent:
    """A file's kind, hash and size, with a function that reads it. Two are equal if their files are."""

    kind: str
    sha256: str
    size: int
    pieces: Callable[[], Iterable[bytes]] = field(compare=False)

    @classmethod
    def holding(cls, file: File) -> Self:
        def pieces() -> Iterator[bytes]:
            return (file.content[at : at + PIECE_BYTES] for at in range(0, len(file.content), PIECE_BYTES))

        return cls(file.kind, hashlib.sha256(file.content).hexdigest(), len(file.content), pieces)

    def read(self) -> File:
        return File(self.kind, b"".join(self.pieces()))

    def is_comparable(self) -> bool:
        """True if the file is small enough to be compared line by line, which takes memory for each line."""
        if self.size <= limits.COMPARED_LINES or self.size > limits.COMPARED_FILE_BYTES:
            return self.size <= limits.COMPARED_LINES
        ends = (max(piece.count(b"\n"), piece.count(b"\r")) for piece in self.pieces())
        return sum(ends) <= limits.COMPARED_LINES


def of(workspace: Workspace, path: str) -> FileContent | None:
    if (entry := workspace.entry(path)) == trees.DELETED:
        return None
    kind, _, sha256 = entry.partition(":")
    tree = workspace.tree_with(path)
    size = (trees.folder(tree) / path).lstat().st_size
    return FileContent(kind, sha256, size, lambda: filter(None, trees.read_pieces(tree, path, PIECE_BYTES)))
