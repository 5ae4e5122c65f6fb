"""The forest plot: each hypothesis's gain and its interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from markupsafe import Markup

from research.report import gains
from research.report.gains import Gain
from research.report.plots import Axis, Plot, Tick
from research.report.record import Entry

MOST_ROWS = 60
_TICK_GAP = 13
"""In percent of the axis: what a label needs on a phone."""


@dataclass(frozen=True)
class Row:
    entry: Entry
    gain: Gain
    screening: bool


@dataclass(frozen=True)
class Forest:
    rows: Sequence[Row]
    left_out: int
    svg: Markup
    ticks: Sequence[Tick]
    compressed: bool
    unscaled: bool
    """Some baseline is about zero."""


def draw(entries: Sequence[Entry]) -> Forest | None:
    rows = [
        Row(entry, gain, entry.verdict.estimate == "screening")
        for entry in entries
        if entry.verdict and (gain := gains.of_verdict(entry.verdict))
    ]
    if not rows:
        return None
    shown = _chosen(rows)
    x = _axis([row.gain for row in shown])
    plot, values = Plot(x, Axis(len(shown) - 0.5, -0.5)), _tick_values(x)
    plot.rules("grid", "x", values)
    plot.rules("zero", "x", [0])
    for y, row in enumerate(shown):
        unbounded = math.isinf(row.gain.low) or math.isinf(row.gain.high)
        style = f"range {row.entry.outcome}{' rough' * row.screening}{' open' * unbounded}"
        plot.line(style, (max(row.gain.low, x.low), y), (min(row.gain.high, x.high), y))
    for y, row in enumerate(shown):
        plot.dot(f"large {row.entry.outcome}", (row.gain.value, y), hollow=row.screening)
    return Forest(
        rows=shown,
        left_out=len(rows) - len(shown),
        svg=plot.svg("The gain and interval of each hypothesis, as listed beside the plot"),
        ticks=[Tick(x.place(value), gains.percent(value)) for value in values],
        compressed=x.linear_width is not None,
        unscaled=any(row.entry.verdict and not gains.is_share(row.entry.verdict) for row in shown),
    )


def _chosen(rows: Sequence[Row]) -> list[Row]:
    """Winners in their rank, then the rest by gain. Where not all fit, confirmed and large effects stay."""
    winners = [row for row in rows if row.entry.outcome == "winner"][:MOST_ROWS]
    others = [row for row in rows if row.entry.outcome != "winner"]
    others.sort(key=lambda row: (row.screening, -abs(row.gain.value)))
    return winners + sorted(others[: MOST_ROWS - len(winners)], key=lambda row: -row.gain.value)


def _axis(shown: Sequence[Gain]) -> Axis:
    """Linear, unless the largest effects would squeeze the typical one into a dot."""
    ends = [[end for end in (gain.low, gain.value, gain.high) if math.isfinite(end)] for gain in shown]
    values = [0.0, *(end for own in ends for end in own)]
    reaches = sorted(filter(None, (max(map(abs, own)) for own in ends)))
    if not reaches:
        return Axis(-0.1, 0.1)
    typical = median(reaches[: len(reaches) // 2 + 1])
    if reaches[-1] < 6 * typical:
        return Axis.around(values, 0.06)
    width = typical / 2
    padded = Axis.around((math.asinh(value / width) for value in values), 0.05)
    return Axis(width * math.sinh(padded.low), width * math.sinh(padded.high), width)


def _tick_values(axis: Axis) -> list[float]:
    if axis.linear_width is None:
        return axis.round_values(6)
    first, last = (math.floor(math.log10(size)) for size in (axis.linear_width, max(-axis.low, axis.high)))
    chosen = [0.0]
    for digit in (1, 3, 5, 2):
        for power in range(last, first - 1, -1):
            for value in (digit * 10.0**power, -digit * 10.0**power):
                apart = all(abs(axis.place(value) - axis.place(other)) >= _TICK_GAP for other in chosen)
                if apart and axis.low <= value <= axis.high:
                    chosen.append(value)
    return sorted(chosen)
