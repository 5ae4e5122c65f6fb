"""Opening a search with its real parts, or continuing one."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import TypeAlias

from research._util.base_model import digest
from research._util.progress import say
from research._util.text import count
from research.budget.account import Account
from research.budget.ledger import Amount
from research.climb import agent_choice, lessons, parameters, record
from research.climb.evaluator import SandboxEvaluator
from research.climb.journal import State
from research.climb.makers import Makers
from research.climb.objective import Objective
from research.climb.pace import Pace
from research.climb.pinned_problem import PinnedProblem
from research.climb.scorer import Scorer
from research.climb.search import Search
from research.climb.session import Request, SearchSession
from research.errors import UsageError
from research.experiment import drift
from research.store import manifests, records
from research.store.reader import Results
from research.store.records import Manifest
from research.store.writer import Writer

Record: TypeAlias = Callable[[Manifest, Manifest | None], AbstractContextManager[Writer]]
"""Stores a new study, or continues the earlier one."""


@contextmanager
def opened(request: Request, account: Account, recording: Record) -> Iterator[SearchSession]:
    project, problem, budget, strategy = request.project, request.problem, request.budget, request.strategy
    results, options = Results(project.results), project.options
    with ExitStack() as stack:
        pinned = PinnedProblem(problem, project)
        author = agent_choice.author(request.agent, project, account, pinned)
        if author is None and not (pinned.start and parameters.declared(pinned.start)):
            raise UsageError(
                "There is no agent, and no baseline with a parameter to tune. Pass an agent, or set [model] in "
                "research.toml. See docs/guides/climb.md."
            )
        chosen = {"problem": problem.id, "agent": author.name if author else None, **strategy.describe()}
        new = manifests.new_manifest(
            results,
            "climb",
            seed=options.seed,
            seal=digest([pinned.seal, chosen, options.seed]),
            settings=chosen
            | budget.model_dump()
            | {"jobs": options.jobs, "higher_is_better": pinned.higher_is_better}
            | {"repository": bool(problem.workspace), "holdout": bool(problem.holdout)},
            git_commit=pinned.question.git_commit,
        )
        earlier = None if options.fresh else manifests.unfinished(results, new)
        if earlier and drift.uses_network(pinned.hypothesis) and not drift.is_recent(earlier.started_at):
            say(f"The search {earlier.run_id} is not continued, since {drift.EXPIRED}.")
            earlier = None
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
        writer = stack.enter_context(recording(new, earlier))
        final = problem.holdout if callable(problem.holdout) else problem.score
        bench = SandboxEvaluator(pinned, problem.score and scorers[problem.score], final and scorers[final])
        kinds = {
            name: kind for name, kind in strategy.kinds.items() if not (problem.workspace and kind == "draft")
        }
        known = lessons.recall(project.memory, problem) if request.learning else []
        scenarios = len(pinned.hypothesis.scenarios)
        state = State(pinned.higher_is_better, writer.manifest.seed, kinds if author else {})
        search = Search(
            series=writer.manifest.run_id,
            state=state,
            strategy=strategy,
            pace=Pace(
                budget,
                arms=1 if isinstance(problem.baseline, int | float) else 2,
                attempt=attempt,
                affordable=lambda: account.ledger.left().runs / scenarios,
            ),
            maker=Makers(pinned, strategy, author, pinned.contract(known)),
            bench=bench,
            objective=Objective(
                lambda rows: bench.layout(rows, final=False), has_holdout=bool(problem.holdout)
            ),
            recorder=record.Stored(writer, state.nodes),
        )
        stack.callback(search.close)
        if earlier:
            nodes, evaluations, standings = record.load(results, earlier.run_id)
            search.replay(nodes, evaluations, standings)
            run_usd = sum(
                row["cost_usd"] or 0 for rows in evaluations for row in rows if row["stage"] != "attempt"
            )
            account.spent = Amount(search.spend.cost_usd + run_usd, search.spend.tokens)
            say(f"Continuing the search {earlier.run_id} after {count(search.evaluations, 'evaluation')}.")
        yield SearchSession(request, pinned, search, account, writer)


def _was_confirmed(results: Results, manifest: records.Manifest) -> bool:
    return "confirm" in results.reps(manifest.run_id, ["stage"])["stage"].to_pylist()
