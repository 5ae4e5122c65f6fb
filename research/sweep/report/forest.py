"""The forest plot: each hypothesis's change and its interval, with one plot for each kind of scale."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Literal, TypeAlias, get_args

from markupsafe import Markup

from research.report import gains
from research.report.plots import Axis, Plot, Tick
from research.stats.change import Change
from research.sweep.report.record import ReportEntry

Kind: TypeAlias = Literal["ratio", "points", "share"]
MOST_ROWS = 50
_SCREENED_ROWS = 8
"""The number of screening estimates that keep their own line when not all rows fit."""
_TICK_GAP = 13
"""The room that a label needs on a phone, in percent of the axis."""
_SMALLEST, _LARGEST = 1e-9, 1e9
_FACTORS = (10, 100, 1000, 2, 5, 1.5, 1.1, 1.2, 3, 20, 1.05, 1.02, 1.01, 1.005, 1.002, 1.001, 1e4, 1e6)
"""The ticks of an axis of ratios, in the order in which they get a place."""


@dataclass(frozen=True)
class Row:
    entry: ReportEntry
    change: Change
    interval: str
    kind: Kind
    gain: Change
    """The change in the unit of its plot's axis."""
    screening: bool
    n_scenarios: int


@dataclass(frozen=True)
class Forest:
    kind: Kind
    rows: Sequence[Row]
    rest: Sequence[Row]
    """The rows that share the last line, from the worst to the best."""
    svg: Markup
    ticks: Sequence[Tick]
    zero: float
    compressed: bool


def draw(entries: Sequence[ReportEntry]) -> list[Forest]:
    rows = list(filter(None, map(_row, entries)))
    kinds = ([row for row in rows if row.kind == kind] for kind in get_args(Kind))
    return [_forest(alike) for alike in kinds if alike]


def _row(entry: ReportEntry) -> Row | None:
    verdict = entry.verdict
    if not verdict or not (change := gains.of_verdict(verdict)):
        return None
    kind: Kind = (
        "ratio" if change.scale == "ratio" else "points" if change.scale in ("rate", "percent") else "share"
    )
    unit = {"percent": 100.0, "difference": gains.unit(verdict)}.get(change.scale, 1.0)
    gain = replace(change, value=change.value / unit, low=change.low / unit, high=change.high / unit)
    screening = verdict.estimate == "screening"
    return Row(entry, change, gains.interval(verdict), kind, gain, screening, len(gains.deciding(verdict)))


def _forest(rows: Sequence[Row]) -> Forest:
    kind = rows[0].kind
    shown, rest = _split(rows)
    x = _axis([row.gain for row in (*shown, *rest[:1], *rest[-1:])])
    plot = Plot(x, Axis(len(shown) + (0.5 if rest else -0.5), -0.5))
    values = _apart(x, map(math.log, _FACTORS)) if kind == "ratio" else _tick_values(x)
    plot.rules("grid", "x", values)
    plot.rules("zero", "x", [0])
    for y, row in enumerate(shown):
        if math.isinf(row.gain.low) and math.isinf(row.gain.high):
            continue
        unbounded = math.isinf(row.gain.low) or math.isinf(row.gain.high)
        style = f"range {row.entry.outcome}{' rough' if row.screening else ''}{' open' if unbounded else ''}"
        plot.line(style, (x.clipped(row.gain.low), y), (x.clipped(row.gain.high), y))
    for y, row in enumerate(shown):
        plot.dot(f"large {row.entry.outcome}", (x.clipped(row.gain.value), y), hollow=row.screening)
    by_place = {(row.entry.outcome, round(x.place(x.clipped(row.gain.value)) * 2)): row for row in rest}
    for row in by_place.values():
        at = x.clipped(row.gain.value)
        plot.line(f"open {row.entry.outcome}", (at, len(shown) - 0.2), (at, len(shown) + 0.2))
    return Forest(
        kind=kind,
        rows=shown,
        rest=rest,
        svg=plot.svg("The gain and interval of each hypothesis, as listed beside the plot"),
        ticks=[Tick(x.place(value), _label(kind, value)) for value in values],
        zero=x.place(0),
        compressed=x.linear_width is not None,
    )


def _split(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """Return the rows that get their own line, and the rest. Where not all fit, the confirmed and best stay."""
    winners = [row for row in rows if row.entry.outcome == "winner"]
    others = [row for row in rows if row.entry.outcome != "winner"]
    others.sort(key=lambda row: (row.screening, -row.gain.value))
    room = len(rows)
    if room > MOST_ROWS:
        confirmed = sum(not row.screening for row in rows)
        room = min(MOST_ROWS, confirmed + _SCREENED_ROWS) if confirmed else MOST_ROWS
    kept = sorted(others[: max(0, room - len(winners))], key=lambda row: -row.gain.value)
    return winners[:room] + kept, sorted((winners + others)[room:], key=lambda row: row.gain.value)


def _axis(shown: Sequence[Change]) -> Axis:
    """Return an axis that is linear, unless the largest effects would squeeze the typical one into a dot."""
    ends = [[end for end in (gain.low, gain.value, gain.high) if abs(end) < _LARGEST] for gain in shown]
    values = [0.0, *(end for own in ends for end in own)]
    reaches = sorted(reach for own in ends if (reach := max(map(abs, own), default=0.0)) > _SMALLEST)
    if not reaches:
        return Axis(-0.1, 0.1)
    typical = median(reaches[: len(reaches) // 2 + 1])
    if reaches[-1] < 6 * typical:
        return Axis.around(values, 0.06)
    width = typical / 2
    padded = Axis.around((math.asinh(value / width) for value in values), 0.05)
    return Axis(width * math.sinh(padded.low), width * math.sinh(padded.high), width)


def _label(kind: Kind, value: float) -> str:
    """Return a tick's label, which has no sign since the plot names its two sides."""
    if kind == "ratio":
        return f"{math.exp(abs(value)):,.10g}x"
    return f"{100 * abs(value):,.10g}{'%' if kind == 'share' else ''}"


def _apart(axis: Axis, wanted: Iterable[float]) -> list[float]:
    """Return zero, and as many of the sizes on either side of it as leave room for their labels."""
    chosen = [0.0]
    for value in (side * size for size in wanted for side in (1, -1)):
        apart = all(abs(axis.place(value) - axis.place(other)) >= _TICK_GAP for other in chosen)
        if apart and axis.low <= value <= axis.high:
            chosen.append(value)
    return sorted(chosen)


def _tick_values(axis: Axis) -> list[float]:
    if axis.linear_width is None:
        return axis.round_values(6)
    first, last = (math.floor(math.log10(size)) for size in (axis.linear_width, max(-axis.low, axis.high)))
    return _apart(
        axis, (digit * 10.0**power for digit in (1, 3, 5, 2) for power in range(last, first - 1, -1))
    )
