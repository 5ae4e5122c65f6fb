"""`Climber`: the `climb` flow as an object, whole or step by step."""

import json
import weakref
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from research.climb import record
from research.climb.authors import Agent
from research.climb.budget import Budget, Spend
from research.climb.journal import BASELINE, Action, NewBest, Node, State
from research.climb.options import ClimbOptions
from research.climb.problem import Problem
from research.climb.request import Request
from research.climb.result import ClimbResult
from research.climb.session import SearchSession
from research.climb.strategy import Strategy
from research.climb.tables import CANDIDATES
from research.errors import Cancelled, OverBudget, UsageError
from research.flows.climb_flow import finish, open_search, step
from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.spec.project import Project


def _abandon(stack: ExitStack) -> None:
    with suppress(Cancelled), stack:
        raise Cancelled("The search was left open.")


class Climber(Strategy):
    """Searches for a better program. `selector_policy`, `operator_policy`, `operators` and `tuner` replace defaults."""

    _session: SearchSession | None = None
    _result: ClimbResult | None = None

    def search(self, problem: Problem | str, budget: Budget | str | None = None, **options: Any) -> Self:
        """Run a whole search: `start`, then `finish`."""
        return self.start(problem, budget, **options).finish()

    def start(
        self,
        problem: Problem | str,
        budget: Budget | str | None = None,
        *,
        agent: Agent = None,
        learning: bool | None = None,
        results_dir: Path | str | None = None,
        **options: Any,
    ) -> Self:
        """Open a search, or continue the same one if it was interrupted.

        `options` are `jobs`, `seed`, `fresh`, `sandbox`, `model`, `base_url`, `api_key_env` and `temperature`.
        """
        self.close()
        problem = problem if isinstance(problem, Problem) else Problem(problem)
        project = Project.locate(problem.workspace, results_dir, **options).without_sweep_options()
        budget = budget if isinstance(budget, Budget) else Budget(budget)
        learning = self.learning if learning is None else learning
        request = Request(project, problem, budget, agent, Strategy.like(self), learning)
        self._session, self._result = None, None
        with ExitStack() as stack:
            # Until `finish`, the search runs outside Prefect, whose server can take longer to start than a step.
            self._study = stack.enter_context(Study("climb", project, request.cap, watch=False))
            self._record = stack.enter_context(ExitStack())
            self._session = open_search(self._study, request, self._record)
            self._closer = weakref.finalize(self, _abandon, stack.pop_all())
        return self

    def propose(self) -> Action | None:
        """Return the action that `step` would take, without running anything."""
        return self._open.search.propose()

    def run(self, action: Action) -> Node:
        """Carry out any action, and return its node."""
        search = self._open.search
        if not isinstance(action, Action):
            raise UsageError(
                f"run takes an Action, not {action!r}. When propose() gives None, call finish()."
            )
        lacks_baseline = search.maker.baseline is not None and not search.state.nodes
        if not (lacks_baseline and action.operator == BASELINE):
            if lacks_baseline:  # All else is compared with it.
                self._step(None)
            search.strategy.target(action, search.state)
        if not search.has_room or (node := self._step(action)) is None:
            raise search.refusal or OverBudget("The search has used its part of the budget. Call finish().")
        return node

    def step(self) -> Node | None:
        """Take the next action and return its node, or `None` when it is time to finish."""
        return self._step(None)

    def _step(self, action: Action | None) -> Node | None:
        search = self._open.search
        try:
            return step(
                search, partial(self._study.dispatcher.run_one, as_task=False), action, as_tasks=False
            )
        except KeyboardInterrupt:  # A sandbox may be in the middle of a run.
            self.close()
            raise
        finally:
            search.flush()

    def finish(self) -> Self:
        """Use the rest of the budget, confirm the best, and store the result."""
        if self._result is not None:
            return self
        self._open.search.pace.pause()  # Starting Prefect's server can take longer than a short search.
        study, session, stack = self._study, self._open, self._record

        @flow("climb")
        def climb(_options: ClimbOptions) -> ClimbResult:
            with study.watch():
                return finish(study, session, stack)

        try:
            self._result = climb(session.request.problem.name)
        except OverBudget as error:
            self._result = error.results if isinstance(error.results, ClimbResult) else None
            raise
        finally:
            self.close()
        return self

    def close(self) -> None:
        """Leave an open search as it is. `start` continues it."""
        if self._session:
            self._closer()

    @property
    def _last(self) -> SearchSession:
        if self._session is None:
            raise UsageError("There is no search yet. Call search() or start().")
        return self._session

    @property
    def _open(self) -> SearchSession:
        if self._last.search.is_closed:
            raise UsageError("The search is closed. Call search() or start().")
        return self._last

    @property
    def state(self) -> State:
        return self._last.search.state

    @property
    def best(self) -> Node | None:
        return self._last.confirmation().best

    @property
    def history(self) -> list[NewBest]:
        return self.state.history

    @property
    def result(self) -> ClimbResult:
        return self._result or self._last.result(is_over=False)

    @property
    def solution(self) -> str | None:
        return self.result.solution

    @property
    def spend(self) -> Spend:
        return self._last.spend

    def to_frame(self) -> Any:
        """Return a pandas frame with a row for each candidate."""
        try:
            import pandas
        except ModuleNotFoundError:
            raise UsageError('to_frame needs the extra. In a clone, run: pip install ".[pandas]"') from None
        rows = [row | {"params": json.loads(row["params"])} for row in record.candidates(self.state.nodes)]
        return pandas.DataFrame(rows, columns=CANDIDATES.names)
