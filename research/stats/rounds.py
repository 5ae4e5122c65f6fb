"""Lays candidates out in rounds: bounded blocks, their baseline reps, the order, the seed and the budget."""

import hashlib
import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence

from research.stats.model import Candidate, Round, RoundStage

BLOCK = 24
"""The most candidates in a round. It bounds the drift within one, and what a kill loses."""


def _number(*parts: object) -> int:
    digest = hashlib.sha256(repr(parts).encode()).digest()
    return int.from_bytes(digest[:8])


def round_seed(seed: int, index: int) -> int:
    """Return a round's seed. Each step permutes the range, so no two rounds of a sweep get the same one.

    The shifts matter: seeds in arithmetic progression make patterned noise in a workload that uses them directly.
    """
    mixed = (_number(seed) + index) % 2**31
    for multiplier in (0x4F1BBCDD, 0x2C1B3C6D, 0x297A2D39):
        mixed = (mixed ^ mixed >> 15) * multiplier % 2**31
    return mixed ^ mixed >> 15


def _blocks(candidates: Sequence[Candidate]) -> Iterator[Sequence[Candidate]]:
    """Yield blocks of even size, each from one group."""
    groups: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        groups.setdefault(candidate.group, []).append(candidate)
    for members in groups.values():
        count = math.ceil(len(members) / BLOCK)
        yield from (members[start::count] for start in range(count))


class RoundLayout:
    """Collects the rounds of one call, while the budget lasts."""

    def __init__(self, *, seed: int, first_index: int, runs_left: int | None) -> None:
        self.rounds: list[Round] = []
        self.left = math.inf if runs_left is None else runs_left
        self._seed = seed
        self._first_index = first_index

    def screen(self, candidates: Sequence[Candidate], anchored: Collection[str] = ()) -> None:
        """Add one more run of each candidate, mixed so that every block is a fair sample of the queue.

        The blocks of `anchored` groups get enough baseline reps to be judged by those alone.
        """
        mixed = list(candidates)
        random.Random(_number(self._seed, "blocks", self._first_index)).shuffle(mixed)
        for block in _blocks(mixed):
            opening = not block[0].observations and len(mixed) <= 3 * BLOCK
            baselines = math.isqrt(len(block)) if block[0].group in anchored else 1
            fewest = 2 if opening and len(block) > 1 else 1
            if chosen := self._affordable(block, baselines=max(baselines, fewest)):
                self._add("screen", block[0].group, self._shuffled(chosen), {})

    def confirm(self, counts: Sequence[tuple[Candidate, int]], levels: Mapping[str, float]) -> None:
        """Add the given number of further rounds for each candidate.

        A round has one baseline rep: against the mean of several, skewed noise would favour the
        treatment. Three random orders are followed by their mirror images, so that drift and the cost of
        going first cancel instead of adding up by chance. Mirroring at once would run an arm twice in a
        row, and a burst of load would then count twice.
        """
        for step in range(max((count for _, count in counts), default=0)):
            for block in _blocks([candidate for candidate, count in counts if count > step]):
                if arms := self._affordable(block, baselines=1):
                    lap, place = divmod(len(block[0].rounds("confirm")) + step, 3)
                    random.Random(_number(self._seed, block[0].id, lap // 2, place)).shuffle(arms)
                    given = {name: levels[name] for name in arms if name is not None}
                    self._add("confirm", block[0].group, arms[::-1] if lap % 2 else arms, given)

    def rebuild(self, candidate: Candidate, layouts: int) -> None:
        """Add a round for each padded build that has had the fewest."""
        done = [
            sum(seen.layout == layout for seen in candidate.rounds("rebuild")) for layout in range(layouts)
        ]
        for layout, count in enumerate(done):
            if count == min(done) and (arms := self._affordable([candidate], baselines=1)):
                self._add("rebuild", candidate.group, self._shuffled(arms), {}, layout)

    def watch(self, counts: Sequence[tuple[Candidate, int]]) -> None:
        """Add the given number of rounds for each winner. Each has a baseline rep, to tell whose a stall is."""
        for step in range(max((count for _, count in counts), default=0)):
            for block in _blocks([candidate for candidate, count in counts if count > step]):
                if arms := self._affordable(block, baselines=1):
                    self._add("watch", block[0].group, self._shuffled(arms), {})

    def _shuffled(self, arms: list[str | None]) -> list[str | None]:
        random.Random(_number(self._seed, self._first_index, len(self.rounds))).shuffle(arms)
        return arms

    def _affordable(self, block: Sequence[Candidate], *, baselines: int) -> list[str | None]:
        """Pay for as many arms of the block as the budget allows."""
        cost = max(candidate.cost for candidate in block)
        baselines = int(max(1, min(baselines, self.left / cost - len(block))))
        room = int(min(len(block), self.left / cost - baselines))
        if room < 1:
            return []
        self.left -= (room + baselines) * cost
        return [*(candidate.id for candidate in block[:room]), *[None] * baselines]

    def _add(
        self,
        stage: RoundStage,
        group: str,
        arms: Sequence[str | None],
        levels: Mapping[str, float],
        layout: int | None = None,
    ) -> None:
        index = self._first_index + len(self.rounds)
        seed = round_seed(self._seed, index)
        self.rounds.append(Round(index, group, stage, seed, tuple(arms), levels, layout))
