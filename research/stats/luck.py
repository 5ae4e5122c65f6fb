"""Takes away a win that repeats only because the build or the input does."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

from research.stats.confirm import Decision, Finding
from research.stats.interval import t_quantile
from research.stats.model import Candidate, Settings
from research.stats.scales import Contrast
from research.stats.screen import ScreeningState
from research.stats.series import mean, primaries, variance

BEYOND_LAYOUT = math.log(1.3)
"""A gain that is sure to be larger than this is not put down to the layout of the code."""
_FEWEST_LAPS = 3
_FEWEST_REVERSALS = 3
_NO_LUCK = 5
"""A reversal of this many times the median one has a cause of its own."""


def by_layout(candidate: Candidate, decision: Decision, settings: Settings) -> Finding:
    """Return what the padded builds say of a win. Each build counts once, however often it ran."""
    overall, layouts = decision.overall, settings.layouts
    is_large = overall.contrast.scale == "ratio" and overall.estimate.lower > BEYOND_LAYOUT
    if not (candidate.is_compiled and layouts) or is_large:
        return "better"
    rounds = candidate.rounds("rebuild")
    if not (laps := min(sum(seen.layout == layout for seen in rounds) for layout in range(layouts))):
        return "layout-open"
    alone = replace(candidate, observations=tuple(replace(seen, stage="confirm") for seen in rounds))
    each = list(
        zip(rounds, Contrast.of(alone, primaries(alone.measures), "confirm").series.gains, strict=True)
    )
    gains = [mean([gain for seen, gain in each if seen.layout == layout]) for layout in range(layouts)]
    if mean(gains) > t_quantile(candidate.own_level, layouts - 1) * math.sqrt(variance(gains) / layouts):
        return "better"
    return "layout-open" if laps < max(_FEWEST_LAPS, 2 * decision.rounds / layouts) else "layout-luck"


def by_input(
    judged: Sequence[tuple[Candidate, Decision]], screened: Mapping[str, ScreeningState], alpha: float
) -> Iterator[str]:
    """Yield the winners whose gain on held-out input is within the luck that the input gives to other ideas.

    A useless idea is as likely to lose on that input as to win. So the ideas whose sign it reverses show how large
    that luck is, and they do so only if several reversals are beyond the noise.
    """
    pools: dict[object, list[tuple[str, Decision]]] = defaultdict(list)
    for candidate, decision in judged:
        if candidate.screened_as and candidate.id in screened:
            pools[candidate.group, candidate.measures].append((candidate.id, decision))
    for pool in pools.values():
        reversals = [found for name, found in pool if found.overall.estimate.gain * screened[name].gain < 0]
        floor = 0.0
        if sum(found.finding in ("better", "worse") for found in reversals) >= _FEWEST_REVERSALS:
            sizes = [abs(found.overall.estimate.gain) for found in reversals]
            squares = [size**2 for size in sizes if size <= _NO_LUCK * median(sizes)]
            floor = t_quantile(alpha / len(pool), len(squares)) * math.sqrt(mean(squares))
        for name, found in pool:
            if found.overall.estimate.gain <= floor or screened[name].status == "harmful":
                yield name
