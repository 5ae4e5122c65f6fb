"""Plots that fit any width and either theme.

Matplotlib scales and draws the marks. The page stretches them, colours them by class and sets all text,
so labels keep their size on a phone, and nobody's text is ever read as SVG or as mathtext.
"""

import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import matplotlib as mpl
from markupsafe import Markup, escape
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, BboxTransform

Point: TypeAlias = tuple[float, float]
_SIDE = 1000
_LARGEST = 1e300
"""The largest value to plot, which leaves room to compute with an axis's length."""
_MARKS = re.compile(r'<g id="marks-(\d+)">\s*<path d="([^"]*)"')
_SETTINGS: Any = {
    "path.simplify": False,
    "path.snap": False,
    "path.sketch": None,
    "path.effects": [],
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
"""The settings that override the user's matplotlibrc."""


class Tick(NamedTuple):
    place: float
    """The position, in percent of the axis."""
    label: str


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    linear_width: float | None = None
    """Beyond about this distance from zero, the scale turns logarithmic."""

    @classmethod
    def around(cls, values: Iterable[float], margin: float = 0.1) -> "Axis":
        values = list(map(cls(-_LARGEST, _LARGEST).clipped, values))
        low, high = min(values), max(values)
        room = max((high - low) * margin or abs(high) * margin or 1.0, 1 / _LARGEST)
        return cls(low - room, high + room)

    def scaled(self, value: float) -> float:
        if self.linear_width is None:
            return value
        return math.asinh(value / self.linear_width)

    def clipped(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    def place(self, value: float) -> float:
        low, high = self.scaled(self.low), self.scaled(self.high)
        return round(100 * (self.scaled(value) - low) / (high - low), 2)

    def round_values(self, most: int) -> list[float]:
        values = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        return [float(value) for value in values if self.low <= value <= self.high]


class Plot:
    def __init__(self, x: Axis, y: Axis) -> None:
        self._x, self._y = x, y
        self._layers: dict[str, list[Point]] = {}

    def line(self, style: str, *points: Point) -> None:
        """Draw a line with the CSS classes in `style`. Styles are stacked in the order of their first use."""
        self._layers.setdefault(style, []).extend([*points, (math.nan, math.nan)])

    def dot(self, style: str, point: Point, *, hollow: bool = False) -> None:
        """Draw a dot as a line of no length with round ends, which stays round when the plot is stretched."""
        self.line(f"dot {style}", point, point)
        if hollow:
            self.line(f"hole {style}", point, point)

    def rules(self, style: str, along: Literal["x", "y"], values: Sequence[float]) -> None:
        for value in values:
            if along == "x":
                self.line(style, (value, self._y.low), (value, self._y.high))
            else:
                self.line(style, (self._x.low, value), (self._x.high, value))

    def svg(self, label: str) -> Markup:
        x, y = self._x, self._y
        limits = Bbox.from_extents(x.scaled(x.low), y.scaled(y.low), x.scaled(x.high), y.scaled(y.high))
        drawn = io.StringIO()
        with mpl.rc_context(_SETTINGS):
            figure = Figure((_SIDE / 72, _SIDE / 72), dpi=72, frameon=False)
            onto_figure = BboxTransform(limits, figure.bbox)
            for number, points in enumerate(self._layers.values()):
                xs, ys = [x.scaled(p[0]) for p in points], [y.scaled(p[1]) for p in points]
                figure.add_artist(
                    Line2D(xs, ys, linestyle="-", marker="", transform=onto_figure, gid=f"marks-{number}")
                )
            FigureCanvasSVG(figure).print_svg(drawn)  # type: ignore[no-untyped-call]
        styles = list(self._layers)
        paths = "".join(
            f'<path class="{styles[int(number)]}" d="{_shortened(outline)}"/>'
            for number, outline in _MARKS.findall(drawn.getvalue())
        )
        return Markup(
            f'<svg class="plot" viewBox="0 0 {_SIDE} {_SIDE}" preserveAspectRatio="none" role="img" '
            f'aria-label="{escape(label)}">{paths}</svg>'
        )


def _shortened(outline: str) -> str:
    return " ".join(re.sub(r"(\.\d\d)\d+", r"\1", outline).split())
