"""A search with its real parts: opening or continuing it, its result, and storing its end."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from research._util.base_model import digest
from research._util.progress import say
from research._util.text import count
from research.budget.account import Account
from research.budget.ledger import Amount
from research.climb import lessons, parameters, record
from research.climb.authors import Author, choose_author
from research.climb.budget import Spend
from research.climb.confirmation import Confirmation
from research.climb.evaluator import Evaluator
from research.climb.inspector import Inspector
from research.climb.journal import Node, State
from research.climb.makers import Maker
from research.climb.objective import Objective
from research.climb.pace import Pace
from research.climb.pinned_problem import PinnedProblem
from research.climb.problem import SOLUTION
from research.climb.request import Request
from research.climb.result import ClimbResult
from research.climb.scorer import Scorer
from research.climb.search import Search
from research.climb.verdict import SEARCH_ACTIONS, conclude, fresh_score
from research.errors import OverBudget, UsageError
from research.experiment import drift
from research.experiment.assessment import Assessment
from research.experiment.reach import unread_doubt
from research.experiment.samples import Unusable
from research.stats.series import mean, variance
from research.store import manifests, records
from research.store.reader import Results
from research.store.records import Manifest
from research.store.writer import Writer
from research.workspace import layers, patches

_UNFINISHED = Assessment(
    verdict="insufficient-data", reason="The search is not finished.", action="Call finish()."
)


@dataclass
class SearchSession:
    request: Request
    pinned_problem: PinnedProblem
    search: Search
    account: Account
    writer: Writer

    def confirmation(self) -> Confirmation:
        baseline = self.request.problem.baseline
        stated = float(baseline) if isinstance(baseline, int | float) else None
        design = self.pinned_problem.for_confirmation.design
        repository = self.pinned_problem if self.request.problem.workspace else None
        return Confirmation(self.search, design, stated, self.request.project.options, repository)

    def refusal(self) -> OverBudget | None:
        """Return the refusal if the project's budget cut the search short. Its own limits end it as planned."""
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
        best = self.confirmation().best
        found, score = self._verdict() if is_over else (_UNFINISHED, None)
        if search.stalled:
            found = found.but(warnings=(*found.warnings, f"The search ended early. {search.stalled}"))
        if suspects := [node for node in search.state.nodes if node.status == "suspect"]:
            left_out = (
                f"It left out {count(len(suspects), 'suspect program')}. The first: {suspects[0].error}"
            )
            found = found.but(warnings=(*found.warnings, left_out))
        action = SEARCH_ACTIONS.get(found.verdict, "").format(
            id=problem.id, least=math.ceil(search.pace.fewest_to_confirm * 1.5)
        )
        return ClimbResult(
            hypothesis_id=problem.id,
            description=problem.description,
            state=self._ending() if is_over else "running",
            best_id=best.id if best else None,
            score=score,
            solution=self._solution(best) if best else None,
            spend=self.spend,
            provenance=manifests.provenance(
                run_id,
                search.state.seed,
                measured_in=(run_id,),
                attempt=search.pace.attempt,
                seal=digest(
                    [self.pinned_problem.seal, self.pinned_problem.workspace(best.files if best else {})]
                ),
                round_seeds=tuple(dict.fromkeys(rows[0]["seed"] for rows in search.confirmations)),
                **self.pinned_problem.for_search.origin,
            ),
            **found.verdict_fields(action),
        )

    def _verdict(self) -> tuple[Assessment, float | None]:
        """Return the verdict, and the best program's score on fresh runs."""
        found, conclusion = conclude(self.confirmation())
        if conclusion is None:
            return found, None
        unread = (
            self.pinned_problem.for_search.baseline.watched
            if self.search.evaluator.reaches_files is False
            else ()
        )
        if doubt := unread_doubt(
            unread, found.verdict, found, may_still_matter=bool(self.pinned_problem.design.setup)
        ):
            found = found.overruled(*doubt)
        if found.q_value is not None and (attempt := self.search.pace.attempt) > 1:
            note = f"This is attempt {attempt} at the problem, so the test was stricter."
            found = found.but(reason=f"{found.reason} {note}")
        return found, fresh_score(conclusion)

    def _ending(self) -> Literal["done", "stalled", "over-budget"]:
        return "over-budget" if self.refusal() else "stalled" if self.search.stalled else "done"

    def _solution(self, best: Node) -> str:
        return self._patch(best).decode(errors="replace") if self.request.problem.workspace else best.source

    @property
    def spend(self) -> Spend:
        """What the search has spent, including paid runs and attempts that the budget cut short."""
        spent = self.account.spent
        return self.search.spend.model_copy(update={"tokens": int(spent.tokens), "cost_usd": spent.usd})

    def _patch(self, best: Node) -> bytes:
        pinned = self.pinned_problem
        prefix = pinned.for_search.repository_prefix if pinned.problem.workspace else ""
        return patches.between(layers.lay(pinned.base.base, files={}), pinned.workspace(best.files), prefix)

    def _discount_luck(self, best: Node) -> None:
        """Replace the best node's estimate with the mean of its fresh runs, which selection has not biased."""
        fresh = [rows for rows in self.search.confirmations if rows[0]["hypothesis_id"] == best.id]
        with suppress(Unusable):
            if scores := [self.search.objective.score(best.id, rows) for rows in fresh]:
                best.val_score = mean(scores)
                noise = self.search.state.noise
                best.uncertainty = math.sqrt(variance(scores) / len(scores)) if len(scores) > 1 else noise

    def store(self, result: ClimbResult) -> None:
        state, project, problem = self.search.state, self.request.project, self.request.problem
        if result.best_id:
            best = state.node(result.best_id)
            if not self.pinned_problem.has_holdout:
                self._discount_luck(best)
            self.writer.add_file(records.BEST_PATCH, self._patch(best), durable=True)
            if file := best.files.get(SOLUTION) if problem.score else None:
                self.writer.add_file(SOLUTION, file.content)
        self.search.close()
        self.writer.add_verdicts([result], {})
        if self.request.learning:
            lessons.keep(project.memory, problem, state, result)


@contextmanager
def opened(
    request: Request,
    account: Account,
    recording: Callable[[Manifest, Manifest | None], AbstractContextManager[Writer]],
) -> Iterator[SearchSession]:
    """Open a search, or continue the same one. `recording` takes the new manifest and the earlier one."""
    project, problem, strategy = request.project, request.problem, request.strategy
    results, pinned = Results(project.results), PinnedProblem(problem, project)
    author = choose_author(request.agent, project, account, pinned)
    if author is None and not (pinned.start and parameters.declared(pinned.start)):
        raise UsageError(
            "There is no agent, and no baseline with a parameter to tune. Pass an agent, or set [model] in "
            "research.toml. See docs/guides/climb.md."
        )
    new, earlier = _manifests(request, pinned, author, results)
    attempt = _attempt(results, problem.id, (earlier or new).run_id)
    with ExitStack() as stack:
        evaluator = _evaluator(pinned, stack)
        writer = stack.enter_context(recording(new, earlier))
        kinds = {name: k for name, k in strategy.kinds.items() if not (problem.workspace and k == "draft")}
        known = lessons.recall(project.memory, problem) if request.learning else []
        state = State(pinned.higher_is_better, writer.manifest.seed, kinds if author else {})
        search = Search(
            series=writer.manifest.run_id,
            state=state,
            strategy=strategy,
            pace=Pace(
                request.budget,
                arms=1 if isinstance(problem.baseline, int | float) else 2,
                attempt=attempt,
                affordable=lambda: account.ledger.left().runs / len(pinned.design.scenarios),
            ),
            maker=Maker(pinned, strategy, author, pinned.contract(known)),
            evaluator=evaluator,
            inspector=Inspector(evaluator, writer.manifest.run_id),
            objective=Objective(pinned.design, has_holdout=pinned.has_holdout),
            recorder=record.Recorder(writer, state.nodes),
        )
        stack.callback(search.close)
        if earlier:
            _resume(search, account, results)
        yield SearchSession(request, pinned, search, account, writer)


def _manifests(
    request: Request, pinned: PinnedProblem, author: Author | None, results: Results
) -> tuple[Manifest, Manifest | None]:
    """Return the manifest of a new search, and that of an unfinished one to continue."""
    problem, options = request.problem, request.project.options
    chosen = {"problem": problem.id, "agent": author.name if author else None, **request.strategy.describe()}
    new = manifests.new_manifest(
        results,
        "climb",
        seed=options.seed,
        seal=digest([pinned.seal, chosen, options.seed]),
        settings=chosen
        | request.budget.model_dump()
        | {"jobs": options.jobs, "higher_is_better": pinned.higher_is_better}
        | {"repository": bool(problem.workspace), "holdout": pinned.has_holdout},
        git_commit=pinned.for_search.git_commit,
    )
    earlier = None if options.fresh else manifests.unfinished(results, new)
    if earlier and drift.uses_network(pinned.design) and not drift.is_recent(earlier.started_at):
        say(f"The search {earlier.run_id} is not continued, since {drift.EXPIRED}.")
        return new, None
    return new, earlier


def _attempt(results: Results, problem_id: str, run_id: str) -> int:
    """Return this attempt's number. Each other search of the problem counts if it began a confirmation."""
    tried = {old.run_id for old in results.manifests("climb") if old.settings.get("problem") == problem_id}
    return 1 + sum("confirm" in results.reps(old, ["stage"])["stage"].to_pylist() for old in tried - {run_id})


def _evaluator(pinned: PinnedProblem, stack: ExitStack) -> Evaluator:
    """Start the scorers' processes, which end when `stack` closes."""
    problem = pinned.problem
    final = problem.holdout if callable(problem.holdout) else problem.score
    functions = filter(None, {problem.score, final})
    scorers = {f: stack.enter_context(closing(Scorer(f, problem.score_time_limit_s))) for f in functions}
    for scorer in scorers.values():
        scorer.start()
    return Evaluator(pinned, problem.score and scorers[problem.score], final and scorers[final])


def _resume(search: Search, account: Account, results: Results) -> None:
    nodes, evaluations, standings = record.load(results, search.series)
    search.replay(nodes, evaluations, standings)
    run_usd = sum(row["cost_usd"] or 0 for rows in evaluations for row in rows if row["stage"] != "attempt")
    account.spent = Amount(search.spend.cost_usd + run_usd, search.spend.tokens)
    say(f"Continuing the search {search.series} after {count(search.evaluations, 'evaluation')}.")
