"""The best program against the starting point, on runs that took no part in choosing it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import NormalDist

from research import limits, stats
from research.climb.evaluator import Rows, Send, by_scenario
from research.climb.journal import State
from research.climb.pinned_problem import PinnedProblem
from research.climb.search import Search
from research.errors import OverBudget
from research.execution.run import Slot
from research.experiment import layouts, suspicions
from research.experiment.evidence import REPEAT, Evidence, PairedRound, read_evidence, seconds_of
from research.experiment.samples import Rep, SampleLayout
from research.spec.hypothesis import Shared
from research.spec.options import Options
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
    options: Options = field(default_factory=Options)
    repository: PinnedProblem | None = None
    """The problem, if it is a repository. A script's win has no follow-ups, since its scorer's calls are budgeted."""

    def __post_init__(self) -> None:
        state, earlier = self.search.state, self.search.confirmations
        self.best = state.node(earlier[0][0]["group"]) if earlier else state.best
        working = (node for node in state.nodes if node.status == "ok")
        self.start = next(working, None) if self.stated is None else None

    def settings(self) -> stats.Settings:
        search, pace = self.search, self.search.pace
        room = (len(search.confirmations) + pace.evaluations_left(search.evaluations)) // pace.arms
        most = max(stats.MIN_ROUNDS, min(room, _MOST_ROUNDS))
        return stats.Settings(screening=False, max_reps=most, **self.options.follow_ups)

    def evidence(self) -> Evidence:
        """Return the evidence of the fresh runs, without the cases that steered the search."""
        reps: dict[tuple[int, stats.RoundStage], dict[str, Rep]] = defaultdict(dict)
        for rows in self._fresh:
            reps[rows[0]["round"], rows[0]["stage"]][rows[0]["arm"]] = by_scenario(rows)
        rounds = [
            PairedRound(*place, arms.get("treatment", {}), [arms.get("baseline", {})])
            for place, arms in reps.items()
        ]
        first = min(self.search.confirmations[:2], key=lambda rows: rows[0]["arm"], default=[])
        layout = SampleLayout.of(self.design, [by_scenario(first)])
        best = stats.Candidate(
            "best",
            "climb",
            layout.measures,
            attempt=self.search.pace.attempt,
            is_compiled=bool(self._padded_files),
        )
        found = read_evidence(
            self.design, layout, best, rounds, names=_ARM_NAMES, baseline_works=True, stand_in=self._stand_in
        )
        unseen = self.search.objective.unseen
        observations, follow_ups = (
            tuple(
                replace(each, treatment=unseen(each.treatment), baseline=tuple(map(unseen, each.baseline)))
                for each in seen
            )
            for seen in (found.candidate.observations, found.candidate.follow_ups)
        )
        candidate = replace(found.candidate, observations=observations, follow_ups=follow_ups)
        return replace(found, candidate=candidate, is_held_out=self.search.objective.has_holdout)

    @property
    def _fresh(self) -> list[Rows]:
        return [*self.search.confirmations, *self.search.follow_ups]

    @cached_property
    def _padded_files(self) -> list[str]:
        if not (self.repository and self.best):
            return []
        pinned = self.repository.for_confirmation
        return layouts.padded_files(pinned, self.search.evaluator.arm(self.best, pinned))

    def review(self) -> suspicions.RunFindings:
        """Return what the fresh runs of a repository's best give cause for."""
        if not self.repository:
            return suspicions.RunFindings(None, (), None)
        runs = [row for rows in self._fresh for row in rows if row["stage"] != "rebuild"]
        ours, theirs = ([row for row in runs if row["arm"] == arm] for arm in ("treatment", "baseline"))
        known = [] if self.repository.has_holdout else self.search.inspector.reference
        return suspicions.of_runs(self.design, ours, [*theirs, *known], traces=False)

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
        room, done = search.pace.evaluations_left(search.evaluations), len(candidate.observations)
        rounds = self._plan(candidate, settings, room, ["confirm"])
        if not rounds and done < settings.max_reps and self.may_be_a_streak(candidate):
            return self._plan(candidate, replace(settings, reps=done + 1), room, ["confirm"])
        return rounds or self._follow_ups(candidate, settings)

    def _follow_ups(self, candidate: stats.Candidate, settings: stats.Settings) -> list[stats.Round]:
        """Return a round that may take a win away."""
        room = min(self.search.pace.affordable(), limits.EVALUATIONS)
        if not (self.repository and room >= 1 and stats.winners([candidate], settings)):
            return []
        for repeat in self.review().missing:
            return [stats.Round(self._next_round, candidate.group, REPEAT, repeat.seed, (None,))]
        return self._plan(candidate, settings, int(room), ["rebuild", "watch"])

    @property
    def _next_round(self) -> int:
        return max((rows[0]["round"] + 1 for rows in self._fresh), default=0)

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

    def _plan(
        self,
        candidate: stats.Candidate,
        settings: stats.Settings,
        room: int,
        stages: Sequence[stats.RoundStage],
    ) -> list[stats.Round]:
        """Return the next round if it is of one of these stages, and fits in `room` evaluations."""
        search = self.search
        watched = seconds_of(row for rows in search.follow_ups for row in rows if row["stage"] == "watch")
        rounds = stats.next_rounds(
            [candidate],
            settings,
            seed=search.state.seed + (search.pace.attempt << 64),
            first_index=self._next_round,
            runs_left=2 * (room // search.pace.arms),
            watch_for=stats.watch_seconds(search.pace.elapsed - watched, watched),
        )
        return [planned for planned in rounds[:1] if planned.stage in stages]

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
        padding = None
        if planned.layout is not None:
            padding = partial(layouts.padded, paths=self._padded_files, layout=planned.layout)
        try:
            for position, name in enumerate(planned.arms):
                node, arm = (self.best, "treatment") if name else (start, "baseline")
                if node is None:
                    continue
                slot = Slot(series=search.series, round=planned.index, position=position, seed=planned.seed)
                runs = search.evaluator.run(node, slot, send, final=True, padding=padding)
                labels = {"hypothesis_id": node.id, "arm": arm, "stage": planned.stage, "group": self.best.id}
                numbers = {"level": planned.levels.get(name or ""), "layout": planned.layout}
                done.append(search.evaluator.score(runs, final=True, **labels, **numbers))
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
