"""The SQLite file of a `PersistentMemory`."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from research.errors import MalformedInput, ResearchError

FORMAT = 1
APPLICATION = int.from_bytes(b"rhmy")
WAIT_SECONDS = 60
_SCHEMA = (
    # AUTOINCREMENT, so that a forgotten id never comes to mean another entry.
    """CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT NOT NULL UNIQUE,
        created TEXT NOT NULL, tags TEXT NOT NULL, metadata TEXT NOT NULL, text TEXT NOT NULL)""",
    """CREATE TABLE tags (entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE, tag TEXT NOT NULL,
        PRIMARY KEY (entry, tag)) WITHOUT ROWID""",
    """CREATE TABLE vectors (entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
        embedder TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (entry, embedder))""",
    "CREATE VIRTUAL TABLE words USING fts5(text, tokenize='porter unicode61 remove_diacritics 2')",
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


class MemoryFile:
    """The database of notes. Each use has its own connection, so threads and forks share nothing.

    It keeps SQLite's rollback journal, since a write-ahead log would hold on to forgotten text.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # Never open one that exists: closing it would drop the locks of this process's other threads.
            with suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise ResearchError(f"Cannot make the memory {path}: {error.strerror}.") from None
        with self.transaction() as db:
            if self._is_made(db):
                return
        with self.transaction(writing=True) as db:
            if not self._is_made(db):
                for statement in _SCHEMA:
                    db.execute(statement)

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(address, WAIT_SECONDS, isolation_level=None, uri=True)) as db:
                db.execute("PRAGMA secure_delete = ON")
                db.execute("PRAGMA foreign_keys = ON")
                yield db
        except sqlite3.OperationalError as error:
            raise ResearchError(f"Cannot use the memory {self.path}: {error}.") from None
        except sqlite3.DatabaseError as error:
            raise self._foreign(str(error)) from None

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        with self.connect() as db:
            db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            self._is_made(db)  # A newer version may have upgraded it meanwhile.
            yield db
            db.execute("COMMIT")

    def _is_made(self, db: sqlite3.Connection) -> bool:
        application, version, has_tables = db.execute(
            "SELECT *, EXISTS (SELECT 1 FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application == APPLICATION and version > FORMAT:
            raise MalformedInput(f"A newer version wrote the memory {self.path}. Upgrade to use it.")
        if application != APPLICATION and (application or version or has_tables):
            raise self._foreign("it is another program's database")
        return bool(application)

    def _foreign(self, cause: str) -> MalformedInput:
        return MalformedInput(f"{self.path} is not a usable memory ({cause}). Name another file.")
