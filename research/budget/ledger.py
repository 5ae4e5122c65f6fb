"""What a project has spent and reserved, in one SQLite file that all its processes share."""

import math
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple, Self

from filelock import FileLock

from research._util.base_model import Frozen
from research._util.text import count
from research.errors import NO_ROOM, DiskFull, OverBudget, ResearchError
from research.limits import MIB
from research.spec.settings import BudgetLimits

_FORMAT = 1
_TABLES = f"""
BEGIN;
CREATE TABLE reserved (id INTEGER PRIMARY KEY AUTOINCREMENT, day, flow, what, usd, tokens, runs, seconds);
CREATE TABLE spent (day, flow, what, usd, tokens, runs, seconds, estimated_usd, PRIMARY KEY (day, flow, what));
CREATE TABLE dearest (scenario PRIMARY KEY, usd, seconds);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_SUMS = "total(usd), total(tokens), total(runs), total(seconds)"
_ROUNDING = 1e-9
"""The tolerance for rounding errors, so that ten times $0.10 fits in $1."""


class Amount(NamedTuple):
    usd: float = 0
    tokens: float = 0
    runs: float = 0
    seconds: float = 0

    def plus(self, other: "Amount", times: float = 1) -> "Amount":
        return Amount(*(own + times * more for own, more in zip(self, other, strict=True)))

    @classmethod
    def at_most(cls, *limits: float | None) -> Self:
        return cls(*(math.inf if limit is None else limit for limit in limits))

    def beyond(self, left: "Amount") -> str | None:
        """Return the name of the first field in which this amount exceeds `left`, if any."""
        pairs = zip(self._fields, self, left, strict=True)
        return next((name for name, need, rest in pairs if need and need > rest + _ROUNDING), None)

    def show(self, name: str) -> str:
        value = max(0, getattr(self, name))
        if name == "usd":
            return f"${value:,.2f}" if value >= 0.1 or not value else f"${value:.2g}"
        if name == "seconds":
            return f"{value:.1f} s" if value < 10 else f"{value:,.0f} s"
        return count(round(value), name[:-1])


class LedgerLine(Frozen):
    """What one flow spent on one model or scenario."""

    flow: str
    what: str
    usd: float
    tokens: int
    runs: int
    seconds: float
    estimated_usd: float
    """The part of `usd` whose true cost is unknown."""


class Ledger:
    """A project's spending. A reservation counts until it is settled, even one that a killed process left."""

    def __init__(self, path: Path, limits: BudgetLimits) -> None:
        self.path, self.period = path, limits.period
        self.limit = Amount.at_most(limits.usd, limits.tokens, limits.runs, limits.time)
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=120, isolation_level=None, check_same_thread=False)
        with FileLock(self.path.with_suffix(".lock")):  # Switching to WAL does not wait for other processes.
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if found > _FORMAT:
                raise ResearchError(f"{self.path} has the newer format {found}. Upgrade research-harness.")
            if not found:
                connection.executescript(f"PRAGMA journal_mode = WAL; {_TABLES}")
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._connection = self._connection or self._connect()
                with self._connection as connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
        except (sqlite3.Error, OSError) as error:
            # SQLite often reports a full disk as an I/O error.
            folder = next(parent for parent in self.path.parents if parent.exists())
            if getattr(error, "errno", None) in NO_ROOM or shutil.disk_usage(folder).free < MIB:
                raise DiskFull(self.path) from None
            raise ResearchError(
                f"Cannot use the ledger {self.path}: {getattr(error, 'strerror', None) or error}. "
                "Nothing is spent without it: repair it, or name another folder as `ledger` in [budget]."
            ) from None

    @property
    def since(self) -> date | None:
        today = date.today()
        starts = {"day": today, "week": today - timedelta(today.weekday()), "month": today.replace(day=1)}
        return starts.get(self.period)

    def _sum(self, connection: sqlite3.Connection, table: str) -> Amount:
        query = f"SELECT {_SUMS} FROM {table} WHERE day >= ?"
        return Amount(*connection.execute(query, [str(self.since or "")]).fetchone())

    def _left(self, connection: sqlite3.Connection) -> Amount:
        if min(self.limit) == math.inf:
            return self.limit
        return self.limit.plus(self._sum(connection, "spent"), -1).plus(self._sum(connection, "reserved"), -1)

    def left(self) -> Amount:
        if min(self.limit) == math.inf or not self.path.exists():
            return self.limit
        with self._transaction() as connection:
            return self._left(connection)

    def reserve(self, flow: str, what: str, amount: Amount) -> int:
        with self._transaction() as connection:
            left = self._left(connection)
            if name := amount.beyond(left):
                raise self.refusal(name, what, amount, left)
            row = (str(date.today()), flow, what, *amount)
            return connection.execute("INSERT INTO reserved VALUES (NULL,?,?,?,?,?,?,?)", row).lastrowid or 0

    def refusal(self, name: str, what: str, amount: Amount, left: Amount) -> OverBudget:
        period = "" if self.period == "total" else f" a {self.period}"
        return OverBudget(
            f"The budget of {self.limit.show(name)}{period} has {left.show(name)} left, and {what} may take "
            f"{amount.show(name)}. See `research budget`, and raise `{name.replace('seconds', 'time')}` in "
            "[budget] of research.toml."
        )

    def settle(self, reservation: int, amount: Amount, estimated_usd: float = 0) -> None:
        with self._transaction() as connection:
            connection.execute(
                """INSERT INTO spent SELECT day, flow, what, ?, ?, ?, ?, ? FROM reserved WHERE id = ?
                ON CONFLICT (day, flow, what) DO UPDATE SET usd = usd + excluded.usd,
                    tokens = tokens + excluded.tokens, runs = runs + excluded.runs,
                    seconds = seconds + excluded.seconds, estimated_usd = estimated_usd + excluded.estimated_usd""",
                (*amount, estimated_usd, reservation),
            )
            connection.execute("DELETE FROM reserved WHERE id = ?", [reservation])

    def dearest(self, scenario: str) -> Amount | None:
        """Return the most that a run of this scenario took, in the last study that ran it."""
        query = "SELECT usd, seconds FROM dearest WHERE scenario = ?"
        with self._transaction() as connection:
            row = connection.execute(query, [scenario]).fetchone()
        return Amount(usd=row[0], runs=1, seconds=row[1]) if row else None

    def note_dearest(self, scenario: str, amount: Amount) -> None:
        row = scenario, amount.usd, amount.seconds
        with self._transaction() as connection:
            connection.execute("REPLACE INTO dearest VALUES (?, ?, ?)", row)

    def totals(self) -> tuple[Amount, Amount, list[LedgerLine]]:
        """Return this period's spent amount, its reserved amount, and the spending by flow and item."""
        if not self.path.exists():
            return Amount(), Amount(), []
        query = f"SELECT flow, what, {_SUMS}, total(estimated_usd) FROM spent WHERE day >= ? GROUP BY 1, 2"
        with self._transaction() as connection:
            rows = connection.execute(query, [str(self.since or "")])
            lines = [LedgerLine(**dict(zip(LedgerLine.model_fields, row, strict=True))) for row in rows]
            return self._sum(connection, "spent"), self._sum(connection, "reserved"), lines
