"""An open search: its result, and storing its end."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from research._util.base_model import digest
from research.budget.account import Account
from research.budget.ledger import Amount
from research.climb import agent_choice, lessons, verdict
from research.climb.budget import Budget, Spend
from research.climb.confirmation import Confirmation
from research.climb.evaluator import SandboxEvaluator
from research.climb.journal import Node
from research.climb.options import ClimbOptions
from research.climb.pinned_problem import PinnedProblem
from research.climb.problem import SOLUTION, Problem
from research.climb.result import ClimbResult
from research.climb.search import Search
from research.climb.strategy import Strategy
from research.errors import OverBudget
from research.experiment.doubts import Doubt
from research.experiment.reach import Reach
from research.experiment.samples import Unusable
from research.spec.project import Project
from research.stats.series import mean, variance
from research.store import manifests, records
from research.store.models import Estimate
from research.store.writer import Writer
from research.workspace import layers, patches

_ACTIONS = {
    "winner": "Review it: `research export {id}`.",
    "insufficient-data": "Search again with a larger budget. A verdict takes {least} evaluations or more.",
    "failed": "See the failures in the report, and fix their cause or choose another agent.",
    "baseline-broken": "Fix the baseline, then search again.",
    "transport-error": "Run `research doctor`, then search again.",
}
_OTHERWISE = "Keep the starting point, or search again with another agent or budget."


@dataclass(frozen=True)
class Request:
    project: Project
    problem: Problem
    budget: Budget
    agent: agent_choice.Agent
    strategy: Strategy
    learning: bool

    @property
    def cap(self) -> Amount:
        """The most that this search may spend. The first of these places that names dollars decides."""
        project = self.project
        table = ClimbOptions.model_validate(project.tables.get("climb", {}))
        caps = (self.budget.cost_usd, project.flags.max_usd, table.max_usd, project.options.max_usd)
        return Amount.at_most(
            next((usd for usd in caps if usd is not None), None), self.budget.tokens, None, None
        )


@dataclass
class SearchSession:
    request: Request
    pinned: PinnedProblem
    search: Search
    account: Account
    writer: Writer

    def confirmation(self) -> Confirmation:
        baseline = self.request.problem.baseline
        return Confirmation(self.search, float(baseline) if isinstance(baseline, int | float) else None)

    def refusal(self) -> OverBudget | None:
        """The search's own limits end it as planned. The project's leave it undone."""
        search, ledger = self.search, self.account.ledger
        own, project = self.account.left(), ledger.left()
        if search.refusal:
            is_projects = any(theirs <= ours < math.inf for ours, theirs in zip(own, project, strict=True))
            return search.refusal if is_projects else None
        if search.pace.was_bound_by_ledger:
            left = search.pace.budget.most_evaluations - search.evaluations
            return ledger.refusal("runs", "the rest of the search", Amount(runs=left), project)
        return None

    def result(self, *, is_over: bool) -> ClimbResult:
        search, problem, run_id = self.search, self.request.problem, self.writer.manifest.run_id
        confirmation = self.confirmation()
        best = confirmation.best
        found: verdict.Fields = {"verdict": "insufficient-data", "reason": "The search is not finished."}
        found = verdict.conclude(confirmation, self.pinned.final) if is_over else found
        if is_over and (doubt := self._unread(found)):
            found |= dict(doubt) | dict.fromkeys(("q_value", "gain", "guaranteed_gain"))
        if found.get("q_value") is not None and search.pace.attempt > 1:
            found["reason"] += (
                f" This is attempt {search.pace.attempt} at the problem, so the test was stricter."
            )
        action = _ACTIONS.get(found["verdict"], _OTHERWISE) if is_over else "Call finish()."
        found.setdefault("action", action.format(id=problem.id, least=math.ceil(search.pace.least * 1.5)))
        if search.stalled:
            found["warnings"] = (*found.get("warnings", ()), f"The search ended early. {search.stalled}")
        return ClimbResult(
            hypothesis_id=problem.id,
            description=problem.description,
            state=self._ending() if is_over else "running",
            best_id=best.id if best else None,
            score=found.pop("score", None),
            solution=self._solution(best) if best else None,
            spend=self.spend,
            provenance=manifests.provenance(
                run_id,
                search.state.seed,
                measured_in=(run_id,),
                attempt=search.pace.attempt,
                seal=digest([self.pinned.seal, self.pinned.workspace(best.files if best else {})]),
                round_seeds=tuple(dict.fromkeys(rows[0]["seed"] for rows in search.confirmations)),
                **self.pinned.question.origin,
            ),
            **found,
        )

    def _unread(self, found: verdict.Fields) -> Doubt | None:
        """The verdict if no run read any file that the search may change."""
        bench, pinned = self.search.bench, self.pinned
        if (
            not isinstance(bench, SandboxEvaluator)
            or bench.reaches_files is not False
            or "n_reps" not in found
        ):
            return None
        reach = Reach(unread=pinned.question.baseline.watched, may_still_matter=bool(pinned.hypothesis.setup))
        return reach.doubt(found["verdict"], Estimate(bootstrap_ci=found.get("bootstrap_ci")), strict=False)

    def _ending(self) -> Literal["done", "stalled", "over-budget"]:
        return "over-budget" if self.refusal() else "stalled" if self.search.stalled else "done"

    def _solution(self, best: Node) -> str:
        return self.patch().decode(errors="replace") if self.request.problem.workspace else best.source

    @property
    def spend(self) -> Spend:
        """The account also knows of runs that cost money, and of attempts that the budget cut short."""
        spent = self.account.spent
        return self.search.spend.model_copy(update={"tokens": int(spent.tokens), "cost_usd": spent.usd})

    def patch(self) -> bytes:
        best, base = self.confirmation().best, self.pinned.base
        prefix = self.pinned.question.repository_prefix if self.request.problem.workspace else ""
        return patches.between(
            layers.lay(base.base, files={}), self.pinned.workspace(best.files if best else {}), prefix
        )

    def _discount_luck(self, best: Node) -> None:
        """Fresh runs of the same scorer say better than the search could what the best node scores."""
        fresh = [rows for rows in self.search.confirmations if rows[0]["hypothesis_id"] == best.id]
        with suppress(Unusable):
            if scores := [self.search.objective.score(best.id, rows) for rows in fresh]:
                best.val_score = mean(scores)
                best.uncertainty = (
                    math.sqrt(variance(scores) / len(scores)) if scores[1:] else self.search.state.noise
                )

    def store(self, result: ClimbResult) -> None:
        state, project, problem = self.search.state, self.request.project, self.request.problem
        if result.best_id:
            best = state.node(result.best_id)
            if not problem.holdout:
                self._discount_luck(best)
            self.writer.add_file(records.BEST_PATCH, self.patch(), durable=True)
            if file := best.files.get(SOLUTION) if problem.score else None:
                self.writer.add_file(SOLUTION, file.content)
        self.search.close()
        self.writer.add_verdicts([result], {})
        if self.request.learning:
            lessons.keep(project.memory, problem, state, result)
