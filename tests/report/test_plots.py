"""Numbers that a sweep rarely gives, and which must not cost it its report."""

import math
import re

import pytest

from research.report import diffs, gains
from research.report.changes import FileChange
from research.report.plots import Axis, Plot
from research.report.words import duration, tick_labels
from research.store.models import MetricEffect, Verdict
from research.sweep.report import forest
from research.sweep.report.record import ReportEntry
from research.workspace.layers import File


def verdict(baseline, difference, lower, upper, *, direction="higher-is-better", unit=None):
    numbers = {"mean_baseline": baseline, "mean_diff": difference, "ci_lower": lower, "ci_upper": upper}
    numbers["mean_treatment"] = baseline + difference
    effect = MetricEffect(scenario="s", metric="m", direction=direction, role="primary", **numbers)
    gain = difference / (unit or abs(baseline)) * (1 if direction == "higher-is-better" else -1)
    return Verdict.model_construct(
        verdict="neutral", estimate="confirmation", gain=gain, metrics=(effect,), **numbers
    )


def test_a_change_says_which_way_it_goes():
    gain = gains.of_verdict(verdict(10, -2, -3, None, direction="lower-is-better"))
    assert (gain.words, gain.interval) == ("20% better", "30% better at best")
    assert gains.of_verdict(verdict(-10, 2, 1, 3)).interval == "10% to 30% better"
    unchanged = gains.of_verdict(verdict(10, 0, -1, 3, direction="lower-is-better"))
    assert str(unchanged) == "no change (30% worse to 10% better)"


def test_a_baseline_of_zero_has_no_percentages():
    stored = verdict(0, 2, 1, 3, unit=2)
    assert (
        str(gains.of_verdict(stored)) == str(gains.of_effect(stored.metrics[0])) == "2 better (1 to 3 better)"
    )


def test_an_interval_of_an_earlier_format_is_shown_within_what_is_possible():
    assert str(gains.of_verdict(verdict(100, -80, -109, -50))) == "5x worse (2x worse at best)"


def test_scenarios_of_an_earlier_format_are_shown_by_their_geometric_mean():
    effects = [verdict(100, d, d, d, direction="lower-is-better").metrics[0] for d in (-99, 0)]
    stored = verdict(1, 0.98, 0.4, 1.6).model_copy(update={"metrics": tuple(effects)})
    assert (gains.words(stored), gains.interval(stored)) == ("10x better", "not stored")


@pytest.mark.parametrize(
    "effects",
    [
        [(0, 0, 0)],
        [(1, None, None)],
        [(8.2, 7, 9), (-0.84, -0.9, -0.8), (0.001, -0.01, 0.01), (0, -0.01, 0.01)],
        [(1e300, 1e299, None), (1e-300, 0, 1e-299), (0.1, 0, 0.2)],
    ],
)
@pytest.mark.parametrize("baseline", [1, -1])
def test_every_effect_is_drawn_within_the_plot(effects, baseline):
    [drawn] = forest.draw(
        [ReportEntry("h", "h", verdict(baseline, *effect), None, [], [], False) for effect in effects]
    )
    places = [float(x) for x in re.findall(r"[ML] (\S+) ", drawn.svg)]
    assert all(0 <= place <= 1000 for place in places)
    assert re.search(r'"dot large neutral" d="([^"]*)', drawn.svg)[1].count("M") == len(effects)
    assert ("1x" if baseline > 0 else "0%") in [tick.label for tick in drawn.ticks]


@pytest.mark.parametrize(
    "values",
    [
        [0],
        [5, 5],
        [-1.7e308, 1.7e308],
        [0, 5e-324],
        [1e9, 1e9 + 3],
        [1e-7, 3e-7],
        [0.1, 0.1 + 1e-17],
        [1e16, 1e16 + 2],
    ],
)
def test_any_values_get_an_axis_with_distinct_labels(values):
    axis = Axis.around(values)
    ticks = axis.round_values(4)
    assert len(set(tick_labels(ticks))) == len(ticks)
    assert all(math.isfinite(axis.place(tick)) for tick in ticks)
    plot = Plot(axis, axis)
    plot.dot("a", (axis.clipped(values[0]), axis.clipped(values[-1])))
    assert re.search(r'd="M [\d.]+ [\d.]+ L', plot.svg("label"))


def test_labels():
    assert tick_labels([0, 200_000, 400_000]) == ["0", "200k", "400k"]
    assert tick_labels([0.25, 0.3]) == ["0.25", "0.30"]
    assert [duration(s) for s in (0.004, 1.26, 59.7, 7260)] == ["4 ms", "1.3 s", "1 min 0 s", "2 h 1 min"]


def test_a_huge_change_is_cut_and_says_so():
    old, new = (File("file", b"".join(b"%d\n" % (n * step) for n in range(100_000))) for step in (2, 3))
    lines = diffs.of_file(FileChange("data", old, old, new)).lines
    assert len(lines) == diffs.MOST_LINES + 1
    assert lines[-1].text.startswith("Cut at")
