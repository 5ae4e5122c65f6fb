"""Finds a winner that is usually better and now and then far worse, from the rounds in which it was watched."""

import math
from dataclasses import dataclass, replace
from statistics import median

from research.stats.interval import greatest_rate
from research.stats.model import Candidate
from research.stats.scales import Contrast
from research.stats.series import mean, primaries

_FAR = 6
"""A stall lies this many median deviations below the usual gain, which is four standard deviations."""
_LOPSIDED = 0.05


@dataclass(frozen=True, slots=True)
class Stalls:
    seen: int
    rounds: int
    undo_the_gain: bool

    @property
    def greatest_rate(self) -> float:
        return greatest_rate(self.seen, self.rounds)


def stalls(candidate: Candidate) -> Stalls:
    """Count the treatment's own stalls in all its fresh rounds. Those that the baseline has too are the machine's."""
    watched = [replace(seen, stage="confirm") for seen in candidate.rounds("watch")]
    whole = replace(candidate, observations=(*candidate.observations, *watched))
    gains = Contrast.of(whole, primaries(candidate.measures), "confirm").plain.gains
    usual = median(gains)
    far = _FAR * median([abs(gain - usual) for gain in gains])
    bar = min(0, usual - far)
    ours = [gain for gain in gains if gain < bar]
    if ours:
        rest = mean([gain for gain in gains if gain >= bar])
        size = rest - mean(ours)
        theirs = sum(gain - usual > max(far, size / 2) for gain in gains)
        if not theirs or _chance_of_so_few(theirs, theirs + len(ours)) < _LOPSIDED:
            is_costly = rest <= size * greatest_rate(len(ours), len(gains))
            return Stalls(len(ours), len(gains), bool(watched) and is_costly)
    return Stalls(0, len(gains), bool(watched) and mean(gains) <= 0)


def _chance_of_so_few(heads: int, tosses: int) -> float:
    return sum(math.comb(tosses, fewer) for fewer in range(heads + 1)) / math.pow(2, tosses)
