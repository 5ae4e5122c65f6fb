"""Loads rows into SQLite, and prints how fast that went."""

import json
import os
import random
import sqlite3
import time

import settings

ROWS = 4000

rng = random.Random(os.environ.get("RESEARCH_SEED"))
rows = [(number, f"user-{rng.randrange(10**9)}", rng.random()) for number in range(ROWS)]
rows = [row for row in rows if row[2] >= float(os.environ.get("MIN_SCORE", 0))]
batch = int(os.environ.get("BATCH", settings.BATCH))

start = time.perf_counter()
database = sqlite3.connect("events.db")
# Waiting for the disk would make the demo's length depend on it.
database.execute("PRAGMA synchronous = OFF")
database.execute(f"PRAGMA journal_mode = {os.environ.get('JOURNAL', 'delete')}")
database.execute(f"PRAGMA busy_timeout = {os.environ.get('BUSY_MS', '5000')}")
database.execute("CREATE TABLE events (id INTEGER PRIMARY KEY, name TEXT, score REAL)")
for column in settings.INDEXES:
    database.execute(f"CREATE INDEX by_{column} ON events ({column})")
for first in range(0, len(rows), batch):
    with database:
        database.executemany("INSERT INTO events VALUES (?, ?, ?)", rows[first : first + batch])
(loaded,) = database.execute("SELECT count(*) FROM events").fetchone()
database.close()
seconds = time.perf_counter() - start

print(f"Loaded {loaded} rows.")
print(json.dumps({"rows_per_s": ROWS / seconds}))
