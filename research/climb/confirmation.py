"""The best program against the starting point, on runs that took no part in choosing it."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist

from research import stats
from research.climb.evaluator import Rows, Send, by_scenario
from research.climb.journal import State
from research.climb.search import Search
from research.errors import OverBudget
from research.execution.run import Slot
from research.experiment.evidence import Evidence, PairedRound, read_evidence
from research.experiment.samples import Rep, SampleLayout
from research.spec.hypothesis import Shared
from research.stats.confirm import judge
from research.stats.lineage import pooled_noise
from research.stats.series import mean, series_of

_MOST_ROUNDS = 100
_FEW_VALUES = 8
_STREAK_SHARE = 0.6
"""The share of the error level for the test for a streak. Five passes then still beat a stated rate of one half."""
_ARM_NAMES = {
    "baseline": "In the confirmation, the starting point",
    "treatment": "In the confirmation, the best program",
}


@dataclass
class Confirmation:
    search: Search
    design: Shared
    stated: float | None
    """The baseline's score, if the problem gives one in place of a program."""

    def __post_init__(self) -> None:
        state, earlier = self.search.state, self.search.confirmations
        self.best = state.node(earlier[0][0]["group"]) if earlier else state.best
        working = (node for node in state.nodes if node.status == "ok")
        self.start = next(working, None) if self.stated is None else None

    def settings(self) -> stats.Settings:
        search, pace = self.search, self.search.pace
        room = (len(search.confirmations) + pace.evaluations_left(search.evaluations)) // pace.arms
        return stats.Settings(screening=False, max_reps=max(stats.MIN_ROUNDS, min(room, _MOST_ROUNDS)))

    def evidence(self) -> Evidence:
        """Return the evidence of the fresh runs, without the cases that steered the search."""
        reps: dict[int, dict[str, Rep]] = defaultdict(dict)
        for rows in self.search.confirmations:
            reps[rows[0]["round"]][rows[0]["arm"]] = by_scenario(rows)
        rounds = [
            PairedRound(number, "confirm", arms.get("treatment", {}), [arms.get("baseline", {})])
            for number, arms in reps.items()
        ]
        first = min(self.search.confirmations[:2], key=lambda rows: rows[0]["arm"], default=[])
        layout = SampleLayout.of(self.design, [by_scenario(first)])
        best = stats.Candidate("best", "climb", layout.measures, attempt=self.search.pace.attempt)
        found = read_evidence(
            self.design, layout, best, rounds, names=_ARM_NAMES, baseline_works=True, stand_in=self._stand_in
        )
        unseen = self.search.objective.unseen
        observations = tuple(
            replace(each, treatment=unseen(each.treatment), baseline=tuple(map(unseen, each.baseline)))
            for each in found.candidate.observations
        )
        return replace(found, candidate=replace(found.candidate, observations=observations))

    def _stand_in(self, like: stats.Sample) -> list[stats.Sample]:
        """Return the sample of a starting point that is not run: a stated score, or the best program itself."""
        if self.stated is None:
            return [like] if self.start is self.best else []
        return [(dict.fromkeys(like[0], self.stated) if isinstance(like[0], Mapping) else self.stated,)]

    def next_rounds(self) -> list[stats.Round]:
        search = self.search
        if self.best is None or search.pace.seconds_left <= 0 or self._is_pointless():
            return []
        candidate, settings = self.evidence().candidate, self.settings()
        rounds, done = self._plan(candidate, settings), len(candidate.observations)
        if not rounds and done < settings.max_reps and self.may_be_a_streak(candidate):
            return self._plan(candidate, replace(settings, reps=done + 1))
        return rounds

    def may_be_a_streak(self, candidate: stats.Candidate) -> bool:
        """True if a win over a stated score could be a streak of luck.

        The test takes a round's gain to be symmetric, as it is between two programs. One that passes nine times
        in ten often passes five times running, so the win must also hold at the spread that the search saw.
        """
        if self.stated is None or not candidate.level:
            return False
        if judge(candidate, self.settings()).finding != "better":
            return False
        gains = series_of(candidate, 0, "confirm").gains
        quantile = -NormalDist().inv_cdf(_STREAK_SHARE * candidate.level)
        return mean(gains) * math.sqrt(len(gains)) < quantile * _spread(self.search.state, self.stated)

    def _plan(self, candidate: stats.Candidate, settings: stats.Settings) -> list[stats.Round]:
        search = self.search
        return stats.next_rounds(
            [candidate],
            settings,
            seed=search.state.seed + (search.pace.attempt << 64),
            first_index=max((rows[0]["round"] + 1 for rows in search.confirmations), default=0),
            runs_left=2 * (search.pace.evaluations_left(search.evaluations) // search.pace.arms),
        )[:1]

    def _is_pointless(self) -> bool:
        search = self.search
        if search.maker.baseline is not None and search.state.nodes[0].status != "ok":
            return True
        enough = stats.MIN_ROUNDS if search.state.noise else 1
        return self.start is self.best and len(search.confirmations) >= enough

    def run(self, planned: stats.Round, send: Send) -> bool:
        """Run one round, and return whether the budget allowed all of it."""
        search = self.search
        assert self.best
        done: list[Rows] = []
        is_whole = True
        start = None if self.start is self.best else self.start
        try:
            for position, name in enumerate(planned.arms):
                node, arm = (self.best, "treatment") if name else (start, "baseline")
                if node is None:
                    continue
                slot = Slot(series=search.series, round=planned.index, position=position, seed=planned.seed)
                runs = search.evaluator.run(node, slot, send, final=True)
                labels = {"hypothesis_id": node.id, "arm": arm, "stage": "confirm", "group": self.best.id}
                level = planned.levels.get(name or "")
                done.append(search.evaluator.score(runs, final=True, level=level, **labels))
        except OverBudget as error:
            search.refusal, is_whole = error, False
        # After an interruption the round is made again, since half of one would use up evaluations for nothing.
        search.add_confirmations(done)
        return is_whole


def _spread(state: State, stated: float) -> float:
    """Return the standard deviation among the runs of programs that reached the stated score.

    If scores take only a few values and the stated one lies between two, a program that averages it must vary.
    """
    sign = 1 if state.higher_is_better else -1
    near = [node.scores for node in state.ranked if any(sign * (score - stated) > 0 for score in node.scores)]
    gaps = {score - stated for node in state.ranked for score in node.scores}
    if len(gaps) > min(_FEW_VALUES, len(state.ranked) / 3):
        return pooled_noise(near)
    above, below = (min((way * gap for gap in gaps if way * gap >= 0), default=0) for way in (1, -1))
    return max(pooled_noise(near), math.sqrt(above * below))
