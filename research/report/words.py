"""Formats times, numbers and commits as people write them."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import get_args

from research.store.models import Verdict
from research.verdicts import VerdictName

_MANY_IDEAS = 20


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.2g} s" if seconds >= 0.01 else f"{seconds * 1000:.0f} ms"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def commit(name: str | None) -> str:
    return (name or "")[:10]


def tally(counts: Mapping[str, int]) -> str:
    names = dict.fromkeys([*get_args(VerdictName), *counts])
    return ", ".join(f"{counts[name]:,} {name}" for name in names if counts.get(name))


def fixed_input(verdicts: Sequence[Verdict]) -> str:
    """Return a caution if a winner is the best of many ideas on one input, since that input's luck repeats."""
    tried = sum(verdict.n_reps > 0 for verdict in verdicts)
    if tried < _MANY_IDEAS or not any(v.verdict == "winner" and not v.held_out for v in verdicts):
        return ""
    return (
        f"{tried:,} ideas were tried on one input. Unless RESEARCH_SEED chooses it, a winner may only fit that input: "
        'to confirm on another, set `holdout = {scenarios = [{id = "test", command = [...]}]}`.'
    )


def tick_labels(values: Sequence[float]) -> list[str]:
    """Return short labels for evenly spaced values, with enough digits to tell them apart."""
    largest = max(map(abs, values), default=0.0)
    step = values[1] - values[0] if len(values) > 1 else largest
    if not step:
        return ["0"] * len(values)
    scales = ((1e9, "G"), (1e6, "M"), (1e3, "k"))
    unit, suffix = next(((unit, suffix) for unit, suffix in scales if step >= unit * 0.99), (1.0, ""))
    if not 1e-3 <= largest < 1e12:
        digits = math.ceil(math.log10(largest / step)) + 1
        return [f"{value:.{digits}g}" for value in values]
    places = max(0, -math.floor(math.log10(step / unit) + 0.01))
    return [
        f"{value / unit:,.{places}f}{suffix}" if abs(value) > step / 2 or len(values) == 1 else "0"
        for value in values
    ]
