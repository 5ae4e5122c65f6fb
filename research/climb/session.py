"""Opening a search with its real parts, or continuing one, and storing its end."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from research import caches
from research.budget.account import Account
from research.budget.ledger import Amount
from research.climb import choosing, lessons, parameters, record
from research.climb.budget import Budget
from research.climb.confirming import Confirmation
from research.climb.journal import Node, State
from research.climb.making import Makers
from research.climb.pacing import Pace
from research.climb.problem import SOLUTION, Problem
from research.climb.result import ClimbResult
from research.climb.scoring import Scorer
from research.climb.search import Search
from research.climb.strategy import Strategy
from research.climb.terrain import Terrain
from research.climb.workshop import Workshop
from research.climb.yardstick import Yardstick
from research.errors import OverBudget, UsageError
from research.frozen import digest
from research.progress import say
from research.runs import pool
from research.sandbox import backends
from research.spec.project import Project
from research.stats.series import mean, variance
from research.store import opening, records
from research.store.reader import Results
from research.store.writer import Writer
from research.sweep.samples import Unusable
from research.text import count
from research.workspace import layers, patches

_ACTIONS = {
    "winner": "Review it: `research export {id}`.",
    "insufficient-data": "Search again with a larger budget. A verdict takes {least} evaluations or more.",
    "baseline-broken": "Fix the baseline, then search again.",
    "transport-error": "Run `research doctor`, then search again.",
}


@dataclass(frozen=True)
class Request:
    project: Project
    problem: Problem
    budget: Budget
    agent: choosing.Agent
    strategy: Strategy
    learning: bool


@dataclass
class Session:
    request: Request
    terrain: Terrain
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
        search, problem, question = self.search, self.request.problem, self.terrain.question
        confirmation = self.confirmation()
        best = confirmation.best
        found: dict[str, Any] = {"verdict": "insufficient-data", "reason": "The search is still open."}
        found = confirmation.conclude() if is_over else found
        if found.get("n_reps") and search.pace.attempt > 1:
            found["reason"] += (
                f" This is attempt {search.pace.attempt} at the problem, so the test was stricter."
            )
        action = _ACTIONS.get(
            found["verdict"], "Keep the starting point, or search again with another agent or budget."
        )
        return ClimbResult(
            hypothesis_id=problem.id,
            description=problem.description,
            action=action.format(id=problem.id, least=search.pace.least * 3 // 2 + 1),
            warnings=(f"The search ended early. {search.stalled}",) if search.stalled else (),
            state="running"
            if not is_over
            else "over-budget"
            if self.refusal()
            else "stalled"
            if search.stalled
            else "done",
            best_id=best.id if best else None,
            score=found.get("mean_treatment"),
            solution=None
            if best is None
            else self.patch().decode(errors="replace")
            if problem.workspace
            else best.source,
            spend=search.spend,
            provenance=opening.provenance(
                self.writer.manifest.run_id,
                search.state.seed,
                measured_in=(self.writer.manifest.run_id,),
                attempt=search.pace.attempt,
                seal=digest([self.terrain.seal, self.terrain.workspace(best.files if best else {})]),
                round_seeds=tuple(dict.fromkeys(rows[0]["seed"] for rows in search.confirmations)),
                **question.origin,
            ),
            **found,
        )

    def patch(self) -> bytes:
        best, base = self.confirmation().best, self.terrain.base
        prefix = self.terrain.question.repository_prefix if self.request.problem.workspace else ""
        return patches.between(
            layers.lay(base.base, files={}), self.terrain.workspace(best.files if best else {}), prefix
        )

    def _discount_luck(self, best: Node) -> None:
        """Fresh runs of the same scorer say better than the search could what the best node scores."""
        fresh = [rows for rows in self.search.confirmations if rows[0]["hypothesis_id"] == best.id]
        with suppress(Unusable):
            if scores := [self.search.yardstick.score(best.id, rows) for rows in fresh]:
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
        self.writer.add_table("candidates", records.CANDIDATES, record.candidates(state.nodes))
        self.writer.add_verdicts([result], {})
        if self.request.learning:
            lessons.keep(project.memory, problem, state, result)
        caches.finish(self.search.series)


@contextmanager
def opened(request: Request, flow_run_id: str | None) -> Iterator[Session]:
    project, problem, budget, strategy = request.project, request.problem, request.budget, request.strategy
    results, options = Results(project.results), project.options
    with ExitStack() as stack:
        stack.enter_context(caches.in_use())
        terrain = Terrain(problem, project)
        cap = Amount.at_most(
            options.max_usd if budget.cost_usd is None else budget.cost_usd, budget.tokens, None, None
        )
        account = stack.enter_context(closing(Account(project, "climb", cap)))
        author = choosing.author(request.agent, project, account, terrain)
        if author is None and not (terrain.start and parameters.declared(terrain.start)):
            raise UsageError(
                "There is no agent, and no baseline with a parameter to tune. Pass an agent, or set [model] in "
                "research.toml. See docs/climb.md."
            )
        chosen = {"problem": problem.id, "agent": author.name if author else None, **strategy.describe()}
        new = opening.new_manifest(
            "climb",
            seed=options.seed,
            seal=digest([terrain.seal, chosen, options.seed]),
            settings=chosen
            | budget.model_dump()
            | {"jobs": options.jobs, "higher_is_better": terrain.higher_is_better},
            git_commit=terrain.question.git_commit,
            flow_run_id=flow_run_id,
        )
        earlier = None if options.fresh else opening.unfinished(results, new)
        tried = [old for old in results.manifests("climb") if old.settings.get("problem") == problem.id]
        attempt = 1 + sum(
            old.run_id != (earlier or new).run_id and _was_confirmed(results, old) for old in tried
        )
        scorers = {
            function: stack.enter_context(closing(Scorer(function, problem.score_time_limit_s)))
            for function in {problem.score, problem.holdout if callable(problem.holdout) else None}
            if function
        }
        for scorer in scorers.values():
            scorer.start()
        writer = stack.enter_context(opening.recording(results, new, earlier))
        final = problem.holdout if callable(problem.holdout) else problem.score
        bench = Workshop(terrain, problem.score and scorers[problem.score], final and scorers[final])
        kinds = {
            name: kind for name, kind in strategy.kinds.items() if not (problem.workspace and kind == "draft")
        }
        known = lessons.recall(project.memory, problem) if request.learning else []
        scenarios = len(terrain.hypothesis.scenarios)
        search = Search(
            series=writer.manifest.run_id,
            state=State(terrain.higher_is_better, writer.manifest.seed, kinds if author else {}),
            strategy=strategy,
            pace=Pace(
                budget,
                arms=1 if isinstance(problem.baseline, int | float) else 2,
                attempt=attempt,
                affordable=lambda: account.ledger.left().runs / scenarios,
            ),
            maker=Makers(terrain, strategy, author, terrain.contract(known)),
            bench=bench,
            yardstick=Yardstick(
                lambda rows: bench.layout(rows, final=False), has_holdout=bool(problem.holdout)
            ),
            recorder=record.Stored(writer),
        )
        stack.callback(search.close)
        if earlier:
            search.replay(*record.load(results, earlier.run_id))
            account.spent = Amount(search.spend.cost_usd, search.spend.tokens)
            say(f"Continuing the search {earlier.run_id} after {count(search.evaluations, 'evaluation')}.")
        backends.backend(terrain.question.runtime.backend).tidy()
        pool.start(search.series, options.jobs)
        stack.callback(pool.stop, search.series)
        yield Session(request, terrain, search, account, writer)


def _was_confirmed(results: Results, manifest: records.Manifest) -> bool:
    return "confirm" in results.reps(manifest.run_id, ["stage"])["stage"].to_pylist()
