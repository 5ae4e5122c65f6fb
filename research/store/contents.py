"""The contents that do not fit into changes.parquet, each stored once in the sweep's folder `files`.

Such a file has no `content` in the table, and its `kind` goes on with `:<sha256>:<size>`.
"""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from research.store.folder import RUNS, Folder, damaged
from research.workspace.file_content import PIECE_BYTES, FileContent
from research.workspace.layers import File

ARMS = ("original", "baseline", "treatment")


def _name(sha256: str, number: int) -> str:
    return f"files/{sha256}.{number:05}.zst"


def packed(file: FileContent) -> Iterator[tuple[str, bytes]]:
    """Yield the files to write in the sweep's folder. Joined in order of name, they are one Zstandard file."""
    for number, piece in enumerate(file.pieces()):
        yield _name(file.sha256, number), pa.compress(piece, "zstd", asbytes=True)


def reference(file: FileContent) -> dict[str, Any]:
    return {"kind": f"{file.kind}:{file.sha256}:{file.size}", "content": None}


def stream(folder: Folder, run_id: str, stored: Mapping[str, Any]) -> FileContent:
    """Return the file that a cell of the table holds or refers to."""
    if stored["content"] is not None:
        return FileContent.holding(File(**stored))
    try:
        kind, sha256, digits = stored["kind"].split(":")
        sha256, size = bytes.fromhex(sha256).hex(), int(digits)
    except ValueError as error:
        raise damaged(folder.place(f"{RUNS}/{run_id}/changes.parquet"), error) from None

    def pieces() -> Iterator[bytes]:
        digest = hashlib.sha256()
        for number, start in enumerate(range(0, size, PIECE_BYTES)):
            name = f"{RUNS}/{run_id}/{_name(sha256, number)}"
            try:
                piece = pa.decompress(folder.read(name), min(PIECE_BYTES, size - start), "zstd", asbytes=True)
            except (OSError, pa.ArrowException) as error:
                raise damaged(folder.place(name), error) from None
            digest.update(piece)
            yield piece
        if digest.hexdigest() != sha256:
            raise damaged(folder.place(f"{RUNS}/{run_id}/files/{sha256}.*"), ValueError("its hash differs"))

    return FileContent(kind, sha256, size, pieces)


def filled(folder: Folder, run_id: str, changes: pa.Table) -> pa.Table:
    """Return the table of changes with every content in it."""
    rows = [
        row | {arm: row[arm] and stream(folder, run_id, row[arm]).read() for arm in ARMS}
        for row in changes.to_pylist()
    ]
    return pa.Table.from_pylist(rows, changes.schema)
