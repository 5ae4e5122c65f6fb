"""Atomic reads and writes in a results folder, through an Arrow file system."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from research._util.files import write_atomically
from research._util.text import brief
from research.errors import NO_ROOM, DiskFull, ResearchError

RUNS = "_runs"
PROPOSALS = "_proposals"
_ROOM_BYTES = 2**15


@cache
def _bucket(name: str, endpoint: str | None) -> fs.FileSystem:
    if endpoint:  # Arrow would otherwise ask AWS for the bucket's region.
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        return fs.S3FileSystem(endpoint_override=endpoint, region=region)
    return fs.FileSystem.from_uri(f"s3://{name}")[0]


class Folder:
    def __init__(self, root: Path | str) -> None:
        """Open the folder at `root`, a path or an S3 URL from `spec.project.location`."""
        self.root = root
        self._base = str(root).removeprefix("s3://")
        with self._doing("reach", ""):
            endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
            bucket = self._base.partition("/")[0]
            self._fs = fs.LocalFileSystem() if isinstance(root, Path) else _bucket(bucket, endpoint)

    def place(self, name: str) -> str:
        """Return a file's full path or URL, for messages."""
        return f"{self.root}/{name}".rstrip("/")

    @contextmanager
    def _doing(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in NO_ROOM:
                raise DiskFull(self.place(name)) from None
            cause = os.strerror(error.errno) if error.errno else brief(str(error), 400).rstrip(".")
            raise ResearchError(f"Cannot {verb} {self.place(name)}: {cause}.") from None

    def exists(self, name: str) -> bool:
        with self._doing("read", name):
            return bool(self._fs.get_file_info(f"{self._base}/{name}").type != fs.FileType.NotFound)

    def sizes(self, name: str) -> dict[str, int | None]:
        """Return the size of each entry in a folder, in order of name and without unfinished writes."""
        if isinstance(self.root, Path) and not self.exists(name):
            return {}  # Arrow fails if the folder is made between its listing and its own check for this.
        with self._doing("read", name):
            found = self._fs.get_file_info(fs.FileSelector(f"{self._base}/{name}", allow_not_found=True))
        return dict(sorted((f.base_name, f.size) for f in found if not f.base_name.startswith(".")))

    def read(self, name: str) -> bytes:
        with self._fs.open_input_stream(f"{self._base}/{name}", compression=None) as stream:
            return bytes(stream.read())

    def write(self, name: str, data: bytes | pa.Buffer, *, durable: bool = True) -> None:
        """Write a file atomically. `durable` also waits for the disk, which a file that can be rebuilt need not."""
        with self._doing("write", name):
            if isinstance(self.root, Path):
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(self.root / name, bytes(data), durable=durable)  # Arrow has no fsync.
            else:
                with self._fs.open_output_stream(f"{self._base}/{name}", compression=None) as stream:
                    stream.write(data)  # An object appears whole or not at all.

    @contextmanager
    def keeping_room(self, place: str) -> Iterator[None]:
        """Reserve some disk space during the block, so that a study that fills the disk can record how it ended."""
        if isinstance(self.root, str):
            yield
            return
        self.write(name := f"{place}/.room", os.urandom(_ROOM_BYTES), durable=False)
        try:
            yield
        finally:
            (self.root / name).unlink(missing_ok=True)

    @contextmanager
    def _parquet(self, name: str) -> Iterator[pq.ParquetFile]:
        try:
            with self._fs.open_input_file(f"{self._base}/{name}") as file:
                yield pq.ParquetFile(file)
        except (OSError, KeyError, pa.ArrowException) as error:
            raise damaged(self.place(name), error) from None

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        with self._parquet(name) as file:
            return file.read(columns, use_threads=False)

    def read_rows(self, name: str, key: str, value: str) -> pa.Table:
        """Read the rows with this value in a column. Only the row groups that hold one are read whole."""
        with self._parquet(name) as file:
            values = file.read([key], use_threads=False)[key].to_pylist()
            found, start = [], 0
            for group in range(file.num_row_groups):
                own = values[start : start + file.metadata.row_group(group).num_rows]
                start += len(own)
                if value in own:
                    rows = file.read_row_group(group, use_threads=False)
                    found += [rows.slice(place, 1) for place, each in enumerate(own) if each == value]
            return pa.concat_tables(found) if found else pa.Table.from_batches([], file.schema_arrow)

    def write_table(self, name: str, table: pa.Table) -> None:
        buffer = pa.BufferOutputStream()
        # `history` takes one row from each of a year's verdict files, which this makes three times quicker.
        codec, rows = ("snappy", 256) if name.endswith("/verdicts.parquet") else ("zstd", None)
        pq.write_table(table, buffer, compression=codec, row_group_size=rows)
        self.write(name, buffer.getvalue())


def damaged(path: Path | str, error: Exception) -> ResearchError:
    cause = str(error).partition("\n")[0]
    return ResearchError(
        f"Cannot read {path} ({cause}). Restore it, or move its study's folder out of {RUNS}."
    )
