"""A climb's two plots: the best so far, and the tree."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from markupsafe import Markup

from research.climb.report.record import ClimbRecord
from research.report import gains, words
from research.report.plots import Axis, Plot, Point, Tick

T = TypeVar("T")
MOST_NODES = 2000
_MOST_STEPS = 600
_MOST_LABELS = 40
_BAND = 1.96


class Label(NamedTuple):
    """A text at a place, given in percent of the plot."""

    x: float
    y: float
    text: str
    style: str = ""


@dataclass(frozen=True)
class Chart:
    svg: Markup
    across: Sequence[Tick]
    up: Sequence[Tick]
    labels: Sequence[Label]
    is_thinned: bool
    is_clipped: bool


class Confirmed(NamedTuple):
    start: float
    best: float
    ends: tuple[float | None, float | None]
    """The verdict's interval of the difference, laid off from the start."""


def confirmed(record: ClimbRecord) -> Confirmed | None:
    """Return the confirmed scores. Several scenarios have none, since their verdict has no unit."""
    verdict = record.verdict
    if not verdict or len(gains.deciding(verdict)) > 1:
        return None
    start, best = verdict.mean_baseline, verdict.mean_treatment
    if start is None or best is None:
        return None
    low, high = (None if end is None else start + end for end in (verdict.ci_lower, verdict.ci_upper))
    return Confirmed(start, best, (low, high))


def _thinned(items: Sequence[T], most: int) -> Sequence[T]:
    """Return at most `most` evenly spaced items, including the last."""
    return items[::-1][:: -(-len(items) // most) or 1][::-1]


def _scale(scores: Iterable[float], kept: Iterable[float]) -> Axis:
    """Return an axis that shows all of `kept`, and leaves out scores so extreme that they flatten the rest."""
    ordered, kept = sorted(scores), list(kept)
    body = [*ordered[len(ordered) // 8 : len(ordered) - len(ordered) // 8], *kept]
    reach = 1.5 * (max(body) - min(body)) or float("inf")
    return Axis.around([*kept, *(s for s in ordered if min(body) - reach <= s <= max(body) + reach)], 0.06)


def _ticks(axis: Axis, values: Sequence[float]) -> list[Tick]:
    return list(map(Tick, map(axis.place, values), words.tick_labels(values)))


def _counted(axis: Axis, last: int) -> list[Tick]:
    return _ticks(
        axis, [value for value in axis.round_values(8) if value.is_integer() and 0 <= value <= last]
    )


def progress(record: ClimbRecord) -> Chart | None:
    if not record.standings:
        return None
    steps, last = _thinned(record.standings, _MOST_STEPS), record.standings[-1].evaluations
    lucky, final = record.luckiest, confirmed(record)
    kept = [step.val_score for step in steps[len(steps) // 20 :]] + ([lucky[1]] if lucky else [])
    kept += [final.start, final.best] if final else []
    bands = [(s.val_score - _BAND * s.uncertainty, s.val_score + _BAND * s.uncertainty) for s in steps]
    y = _scale(
        [end for ends in (*bands, final.ends if final else ()) for end in ends if end is not None], kept
    )
    x = Axis(0, last * (1.3 if final or lucky else 1.02))
    plot, labels = Plot(x, y), []
    plot.rules("grid", "y", y.round_values(6))

    def stairs(values: Iterable[float]) -> list[Point]:
        ends = [step.evaluations for step in steps[1:]] + [last]
        return [
            (at, y.clipped(value))
            for step, end, value in zip(steps, ends, values, strict=True)
            for at in (step.evaluations, end)
        ]

    plot.line("band", *stairs(low for low, _ in bands), *reversed(stairs(high for _, high in bands)))
    if final:
        plot.line("rough baseline", (0, final.start), (x.high, final.start))
    plot.line("range confirmation", *stairs(step.val_score for step in steps))
    plot.dot("small confirmation", (last, y.clipped(steps[-1].val_score)))
    if lucky:
        plot.dot("large care", (last * 1.08, lucky[1]), hollow=True)
    if final and record.verdict:
        place, tone = last * 1.22, f"final {record.verdict.verdict}"
        if record.verdict.mean_diff is not None:
            low, high = final.ends
            ends = (y.low if low is None else low, y.high if high is None else high)
            plot.line(f"range {tone}", *((place, y.clipped(end)) for end in ends))
        plot.dot(f"large {tone}", (place, final.best))
        labels.append(Label(x.place(place), 0, "fresh", "below"))
    labels += [Label(x.place(last * 1.08), 0, "lucky", "below")] if lucky else []
    return Chart(
        plot.svg("The best estimate after each evaluation"),
        _counted(x, last),
        _ticks(y, y.round_values(6)),
        labels,
        is_thinned=len(steps) < len(record.standings),
        is_clipped=any(y.clipped(step.val_score) != step.val_score for step in steps),
    )


def tree(record: ClimbRecord) -> Chart | None:
    """Plot each node's score against its generation. Nodes without a score lie in a strip below."""
    if not record.working:
        return None
    scores = {node.id: node.val_score or 0 for node in record.working}
    depth: dict[str | None, int] = {None: -1}
    origin: dict[str | None, str | None] = {None: None}
    for node in record.nodes.values():
        origin[node.id] = node.parent_id if node.parent_id in scores else origin[node.parent_id]
        depth[node.id] = depth[origin[node.id]] + 1
    line = _thinned([node for node in record.lineage if node.id in scores], MOST_NODES)
    scale = _scale(scores.values(), [scores[node.id] for node in line] or scores.values())
    strip = (scale.high - scale.low) * 0.1 if len(scores) < len(record.nodes) else 0
    deepest = max(depth.values())
    x, y = Axis.around([0, max(1, deepest)], 0.04), Axis(scale.low - strip, scale.high)

    def at(name: str) -> Point:
        return depth[name], scale.clipped(scores[name]) if name in scores else scale.low - strip / 2

    plot, drawn = Plot(x, y), _thinned(list(record.nodes.values()), MOST_NODES)
    plot.rules("grid", "y", scale.round_values(6))
    size = "small" if len(drawn) > 150 else ""
    for node in drawn:
        if (older := origin[node.id]) and (node.id in scores or not size):
            plot.line(f"edge {size} {'' if node.id in scores else 'lost'}", at(older), at(node.id))
    for node in drawn:
        tone = (
            "confirmation"
            if node.id in scores
            else "failed"
            if node.is_broken or node.is_barred
            else "baseline"
        )
        plot.dot(f"{size} {tone}", at(node.id))
    if line:
        plot.line("range path", *(at(node.id) for node in line))
        for node in line[:-1] if len(line) <= _MOST_LABELS else ():
            plot.dot("path", at(node.id))
        plot.dot("large path", at(line[-1].id))
    labels: list[Label] = []
    for node in [*line[::-1], *drawn] if len(drawn) <= _MOST_LABELS else line[-1:]:
        new = Label(x.place(at(node.id)[0]), y.place(at(node.id)[1]), node.id)
        if all(abs(new.x - old.x) > 5 or abs(new.y - old.y) > 4 for old in labels):
            labels.append(new)
    none = [Tick(y.place(scale.low - strip / 2), "none")] if strip else []
    return Chart(
        plot.svg("The search tree"),
        _counted(x, deepest),
        _ticks(y, scale.round_values(6)) + none,
        labels,
        is_thinned=len(drawn) < len(record.nodes),
        is_clipped=any(scale.clipped(score) != score for score in scores.values()),
    )
