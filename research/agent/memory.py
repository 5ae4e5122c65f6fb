"""Notes that outlast a run, and are found again by what they say."""

import copy
import heapq
import json
import os
import sqlite3
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, TypeAlias

from pydantic import Field

from research._util.base_model import Frozen, digest
from research.agent import checks, similarity
from research.agent.errors import ToolError
from research.agent.memory_file import MemoryFile
from research.agent.meters import Tallies
from research.agent.model import TEXTS_PER_REQUEST, Model
from research.agent.tools import Tool, tool
from research.errors import UsageError
from research.limits import NOTE_CHARS

Tags: TypeAlias = str | Iterable[str]
_TAGGED = """(SELECT count(*) FROM tags WHERE tags.entry = {id} AND tag IN (SELECT value FROM json_each(:tags)))
    = json_array_length(:tags)"""


class Note(Frozen):
    id: int
    text: str
    tags: tuple[str, ...]
    metadata: dict[str, Any]
    created: datetime
    score: float
    """The closeness to the query, where higher is closer. Scores compare only within one `recall`."""


def _text(text: str, what: str) -> str:
    if not isinstance(text, str) or len(text) > NOTE_CHARS:
        raise UsageError(f"{what} must be text of up to {NOTE_CHARS:,} characters.")
    return text.encode(errors="replace").decode()


def _tags(tags: Tags) -> list[str]:
    given = [tags] if isinstance(tags, str) else tags
    return sorted({_text(tag, "A tag").replace("\0", "").strip().casefold() for tag in given} - {""})


class PersistentMemory:
    """Notes in a file that threads and processes can share. With an `embedder`, they are found by meaning."""

    def __init__(self, path: str | os.PathLike[str], embedder: Model | None = None) -> None:
        self._file = MemoryFile(path)
        self.path, self.embedder = self._file.path, embedder

    def store(self, text: str, tags: Tags = (), metadata: Mapping[str, Any] | None = None) -> int:
        """Store a note and return its id, which is the same for an identical note. The embedder is not needed."""
        text, labels = _text(text, "A note"), _tags(tags)
        if not text.strip():
            raise UsageError("The note is empty. Give the text to remember.")
        try:
            details = _text(json.dumps(dict(metadata or {}), allow_nan=False), "A note's metadata, as JSON,")
        except (TypeError, ValueError, RecursionError) as error:
            raise UsageError(f"A note's metadata must be a dict of JSON's types: {error}.") from None
        key = digest([text, labels, json.loads(details)])
        with self._file.transaction(writing=True) as db:
            if known := db.execute("SELECT id FROM entries WHERE digest = ?", [key]).fetchone():
                return int(known[0])
            row = key, datetime.now(UTC).isoformat(), json.dumps(labels), details, text
            entry = db.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
            db.executemany("INSERT INTO tags VALUES (?, ?)", [(entry, tag) for tag in labels])
            db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", [entry, similarity.indexed(text)])
        assert entry is not None
        return entry

    def recall(self, query: str = "", limit: int = 5, tags: Tags = ()) -> list[Note]:
        """Return the closest notes that have all of these tags, best first, or without a query the newest."""
        checks.at_least_one(limit=limit)
        query = _text(query, "A query").strip()
        asked = {"tags": json.dumps(_tags(tags)), "limit": min(limit, 2**62)}
        if query and self.embedder:
            ranked = self._by_meaning(query, self.embedder, asked["tags"], limit)
            with self._file.transaction() as db:
                return _notes(db, ranked)
        if not query:
            sql = f"SELECT id, 0 FROM entries WHERE {_TAGGED.format(id='id')} ORDER BY id DESC"
        elif words := similarity.any_word(query):
            asked["words"] = words
            sql = f"""SELECT rowid, -bm25(words) FROM words WHERE words MATCH :words
                AND {_TAGGED.format(id="words.rowid")} ORDER BY 2 DESC, 1 DESC"""
        else:
            return []
        with self._file.transaction() as db:
            return _notes(db, db.execute(f"{sql} LIMIT :limit", asked).fetchall())

    def _by_meaning(self, query: str, embedder: Model, tags: object, limit: int) -> list[tuple[int, float]]:
        """Rank notes by cosine similarity. Those that lack a vector are embedded first, while no lock is held."""
        (asked,), length = similarity.embedded([query], embedder)
        key = digest([embedder.name, embedder.base_url, length])[:16]
        with self._file.transaction() as db:
            rows = db.execute(
                f"""SELECT id, data, CASE WHEN data IS NULL THEN text END FROM entries
                LEFT JOIN vectors ON entry = id AND embedder = :key WHERE {_TAGGED.format(id="id")}""",
                {"key": key, "tags": tags},
            ).fetchall()
        vectors = {entry: data for entry, data, _ in rows if data}
        new = [(entry, text) for entry, data, text in rows if not data]
        for start in range(0, len(new), TEXTS_PER_REQUEST):
            entries, texts = zip(*new[start : start + TEXTS_PER_REQUEST], strict=True)
            made = dict(zip(entries, similarity.embedded(texts, embedder)[0], strict=True))
            vectors |= made
            with self._file.transaction(writing=True) as db:  # A note forgotten meanwhile gets no vector.
                sql = "INSERT OR IGNORE INTO vectors SELECT id, ?, ? FROM entries WHERE id = ?"
                db.executemany(sql, [(key, data, entry) for entry, data in made.items()])
        scores = similarity.closeness(asked, list(vectors.values()), length) if vectors else []
        return [(entry, score) for score, entry in heapq.nlargest(limit, zip(scores, vectors, strict=True))]

    def forget(self, *ids: int) -> int:
        """Erase these notes and return how many there were. This rewrites the file, so give many ids at once."""
        if not all(type(entry) is int for entry in ids):
            raise UsageError("forget takes the ids of notes, as `store` and `recall` give them.")
        chosen = "IN (SELECT value FROM json_each(?))"
        with self._file.transaction(writing=True) as db:
            if not (gone := db.execute(f"DELETE FROM entries WHERE id {chosen}", [json.dumps(ids)]).rowcount):
                return 0
            db.execute(f"DELETE FROM words WHERE rowid {chosen}", [json.dumps(ids)])
            db.execute("INSERT INTO words (words) VALUES ('optimize')")  # Or the index keeps the words.
        with self._file.connect() as db:
            db.execute("VACUUM")  # Pages can hold stale copies of rows that moved, which no deletion wipes.
        return gone

    def as_tools(self, *, tags: Tags = (), can_forget: bool = False) -> list[Tool[..., Any]]:
        """Return the tools `remember`, `recall` and, if allowed, `forget`, confined to notes with these tags."""
        scope = _tags(tags)

        @tool
        def remember(text: Annotated[str, Field(max_length=10_000)], tags: tuple[str, ...] = ()) -> str:
            """Keep a note for later conversations.

            Args:
                text: One fact or lesson that makes sense on its own.
                tags: Labels to find it by.
            """
            return f"Stored as note {self.store(text, [*scope, *tags])}."

        @tool(timeout=None)  # The first call may embed every note, and the embedder has its own timeout.
        def recall(
            query: str,
            limit: Annotated[int, Field(ge=1, le=50)] = 5,
            tags: tuple[str, ...] = (),
            tallies: Tallies = frozenset(),
        ) -> list[dict[str, Any]]:
            """Find notes from earlier conversations, best first.

            Args:
                query: What to look for, in plain words. If empty, the newest notes.
                limit: The most notes to give.
                tags: Only notes with all of these.
            """
            memory = copy.copy(self)
            memory.embedder = self.embedder and self.embedder.counted_in(tallies)
            notes = memory.recall(query, limit, [*scope, *tags])
            return [note.model_dump(include={"id", "text", "tags"}) for note in notes]

        @tool
        def forget(id: Annotated[int, Field(ge=1, lt=2**63)]) -> str:
            """Erase a note that is wrong, or that the user wants gone.

            Args:
                id: As recall gives it.
            """
            with self._file.transaction() as db:
                notes = _notes(db, [(id, 0)])
            if not notes or not set(scope) <= set(notes[0].tags):
                raise ToolError(f"There is no note {id}.")
            self.forget(id)
            return f"Forgot note {id}."

        return [remember, recall, *([forget] if can_forget else [])]


def _notes(db: sqlite3.Connection, ranked: Iterable[tuple[int, float]]) -> list[Note]:
    sql = "SELECT text, tags, metadata, created FROM entries WHERE id = ?"
    return [
        Note(id=id, text=text, tags=json.loads(tags), metadata=json.loads(data), created=created, score=score)
        for id, score in ranked
        for text, tags, data, created in db.execute(sql, [id])
    ]
