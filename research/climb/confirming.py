"""The best program against the starting point, on runs that took no part in choosing it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from research import stats
from research.climb.journal import Node
from research.climb.search import Search, labelled
from research.climb.workshop import Rows, Send, by_scenario
from research.results import VerdictName
from research.runs.model import Slot
from research.sweep import findings
from research.sweep.samples import Unusable

_MOST_ROUNDS = 100


@dataclass
class Confirmation:
    search: Search
    stated: float | None
    """The baseline's score, if the problem gives one in place of a program."""

    def __post_init__(self) -> None:
        state, earlier = self.search.state, self.search.confirmations
        self.best = state.node(earlier[0][0]["group"]) if earlier else state.best
        self.start = (
            next((node for node in state.nodes if node.status == "ok"), None) if self.stated is None else None
        )

    def _settings(self) -> stats.Settings:
        search = self.search
        room = (
            len(search.confirmations) + search.pace.evaluations_left(search.evaluations)
        ) // search.pace.arms
        return stats.Settings(screening=False, max_reps=max(stats.MIN_ROUNDS, min(room, _MOST_ROUNDS)))

    def _evidence(self) -> tuple[stats.Candidate, tuple[VerdictName, str] | None]:
        rounds: dict[int, dict[str, Rows]] = defaultdict(dict)
        for rows in self.search.confirmations:
            rounds[rows[0]["round"]][rows[0]["arm"]] = rows
        first = min(self.search.confirmations[:2], key=lambda rows: rows[0]["arm"], default=[])
        layout = self.search.bench.layout(first, final=True)
        candidate = stats.Candidate("best", "climb", layout.measures, attempt=self.search.pace.attempt)
        for number, arms in rounds.items():
            samples: dict[str, stats.Sample] = {}
            for arm, rows in sorted(arms.items()):
                try:
                    samples[arm] = layout.sample(by_scenario(rows), samples.get("baseline")) or ()
                except Unusable as problem:
                    return replace(candidate, stopped=True), _fault(arm, problem)
            if (ours := samples.get("treatment")) and (
                theirs := samples.get("baseline") or self._stand_in(ours)
            ):
                seen = stats.Observation(number, "confirm", ours, (theirs,), arms["treatment"][0]["level"])
                candidate = replace(candidate, observations=(*candidate.observations, seen))
        return candidate, None

    def _stand_in(self, like: stats.Sample) -> stats.Sample | None:
        """A starting point that is not run: a stated score, or the best itself."""
        if self.stated is None:
            return like if self.start is self.best else None
        return (dict.fromkeys(like[0], self.stated) if isinstance(like[0], Mapping) else self.stated,)

    def next_rounds(self) -> list[stats.Round]:
        search = self.search
        if self.best is None or search.pace.seconds_left <= 0 or self._is_pointless():
            return []
        return stats.next_rounds(
            [self._evidence()[0]],
            self._settings(),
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

    def run(self, planned: stats.Round, send: Send) -> None:
        search = self.search
        assert self.best
        done: list[Rows] = []
        try:
            for position, name in enumerate(planned.arms):
                if node := self.best if name else None if self.start is self.best else self.start:
                    slot = Slot(
                        series=search.series, round=planned.index, position=position, seed=planned.seed
                    )
                    rows = search.bench.score(search.bench.run(node, slot, send, final=True), final=True)
                    more = {
                        "arm": "treatment" if name else "baseline",
                        "level": planned.levels.get(name or ""),
                    }
                    done.append(labelled(rows, node, slot, "confirm", group=self.best.id, **more))
        finally:
            search.confirmations += done
            search.recorder.add("reps", [row for rows in done for row in rows])
            search.recorder.flush(now=True)

    def conclude(self) -> dict[str, Any]:
        """The fields of a verdict that the runs decide."""
        search, nodes = self.search, self.search.state.nodes
        if search.maker.baseline is not None and nodes and nodes[0].status not in ("ok", "pending"):
            name = "transport-error" if nodes[0].status == "transport-error" else "baseline-broken"
            return {"verdict": name, "reason": f"The baseline does not work. {nodes[0].error}"}
        if self.best is None:
            last = next((node for node in reversed(nodes) if node.error), None)
            if last is None:
                return {
                    "verdict": "insufficient-data",
                    "reason": "The budget ended before any program was scored.",
                }
            return {"verdict": "failed", "reason": f"No program worked. The last, {last.id}: {last.error}"}
        candidate, fault = self._evidence()
        conclusion = stats.conclude([candidate], self._settings(), seed=search.state.seed)["best"]
        numbers = findings.numbers(conclusion) | {
            "n_runs": len(search.confirmations),
            "n_errors": int(bool(fault)),
        }
        if fault:
            return {"verdict": fault[0], "reason": fault[1], "n_runs": numbers["n_runs"], "n_errors": 1}
        if self.start is self.best:
            own = {
                name: numbers[name]
                for name in ("n_runs", "n_reps", "mean_treatment", "mean_baseline", "estimate")
            }
            return own | {"verdict": "neutral", "reason": f"Nothing beat the starting point, {self.best.id}."}
        against = f"the stated baseline of {self.stated:g}" if self.start is None else _name(self.start)
        reason = conclusion.reason if candidate.observations else "the budget left no room to confirm it."
        return numbers | {
            "verdict": conclusion.outcome,
            "reason": f"{self.best.id} against {against}: {reason}",
        }


def _name(start: Node) -> str:
    return "the baseline" if start.operator == "baseline" else f"the first working draft, {start.id}"


def _fault(arm: str, problem: Unusable) -> tuple[VerdictName, str]:
    if problem.in_transport:
        return "transport-error", f"The sandbox failed twice. {problem}"
    if arm == "baseline":
        return "baseline-broken", f"In the confirmation, the starting point {problem}"
    return "failed", f"In the confirmation, the best program {problem}"
