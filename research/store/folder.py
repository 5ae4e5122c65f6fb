"""Atomic reads and writes in a results folder, through an Arrow file system."""

import os
from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from research.errors import ResearchError

RUNS = "_runs"


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._fs = fs.LocalFileSystem()

    def exists(self, name: str) -> bool:
        return bool(self._fs.get_file_info(str(self.root / name)).type != fs.FileType.NotFound)

    def sizes(self, name: str) -> dict[str, int | None]:
        """What a folder holds, in order of name, without unfinished writes."""
        found = self._fs.get_file_info(fs.FileSelector(str(self.root / name), allow_not_found=True))
        return dict(
            sorted((info.base_name, info.size) for info in found if not info.base_name.startswith("."))
        )

    def read(self, name: str) -> bytes:
        with self._fs.open_input_stream(str(self.root / name)) as stream:
            return bytes(stream.read())

    def write(self, name: str, data: bytes | pa.Buffer, *, durable: bool = True) -> None:
        """`durable` also waits for the disk. Files that can be rebuilt from the record do without."""
        path = self.root / name
        draft = path.with_name(f".{uuid4().hex}.tmp")
        try:
            self._fs.create_dir(str(path.parent))
            with self._fs.open_output_stream(str(draft), compression=None) as stream:
                stream.write(data)
            if durable:
                with draft.open("rb") as file:  # Arrow has no fsync.
                    os.fsync(file.fileno())
            self._fs.move(str(draft), str(path))
        except OSError as error:
            if self.exists(str(draft)):
                self._fs.delete_file(str(draft))
            raise ResearchError(
                f"Cannot write {path}: {os.strerror(error.errno) if error.errno else error}."
            ) from None

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        try:
            with self._fs.open_input_file(str(self.root / name)) as file:
                return pq.ParquetFile(file).read(columns, use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise damaged(self.root / name, error) from None

    def write_table(self, name: str, table: pa.Table) -> None:
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer, compression="zstd")
        self.write(name, buffer.getvalue())


def damaged(path: Path, error: Exception) -> ResearchError:
    cause = str(error).partition("\n")[0]
    return ResearchError(
        f"Cannot read {path} ({cause}). Restore it, or move its sweep's folder out of {RUNS}."
    )
