"""The ledger, as `research budget` shows it."""

import math
import re
from typing import Any

from research.budget.ledger import Amount, Ledger, LedgerLine
from research.report.tables import Stack, Table

_NAMES = {"usd": "dollars", "tokens": "tokens", "runs": "runs", "seconds": "time"}


def _plain(amount: Amount) -> dict[str, float | None]:
    digits = (9, None, None, 3)
    pairs = zip(amount._asdict().items(), digits, strict=True)
    return {name: None if value == math.inf else round(max(0, value), n) for (name, value), n in pairs}


def _cell(amount: Amount, name: str) -> str:
    return "" if getattr(amount, name) == math.inf else re.sub(" (token|run)s?$", "", amount.show(name))


def _row(line: LedgerLine) -> list[str]:
    amount = Amount(line.usd, line.tokens, line.runs, line.seconds)
    estimated = Amount(line.estimated_usd).show("usd") if line.estimated_usd else ""
    return [line.flow, *(_cell(amount, name) for name in _NAMES), estimated, line.what]


def statement(ledger: Ledger) -> tuple[dict[str, Any], Stack]:
    spent, reserved, lines = ledger.totals()
    left = ledger.limit.plus(spent, -1).plus(reserved, -1)
    columns = {"limit": ledger.limit, "spent": spent, "reserved": reserved, "left": left}
    rows = [[title, *(_cell(amount, name) for amount in columns.values())] for name, title in _NAMES.items()]
    tables = [Table([f"since {ledger.since}" if ledger.since else "in all", *columns], rows, list(columns))]
    if lines:
        cells = [_row(line) for line in lines]
        numeric = [*_NAMES.values(), "estimated"]
        tables.append(Table(["flow", *numeric, "on"], cells, numeric))
    head = {"ledger": ledger.path, "period": ledger.period, "since": ledger.since}
    return head | {name: _plain(amount) for name, amount in columns.items()} | {"lines": lines}, Stack(tables)
