"""A climb's steps, through Prefect's tasks or straight through their functions."""

import threading
import time
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from research.flows.runtime.dispatcher import KEPT, is_paid_for
from research.tasks import climb as tasks
from research.tasks.sandbox import FailedInTransport, sandbox_rep

from research._util.progress import say
from research._util.text import some
from research.budget.account import Account
from research.budget.ledger import Amount
from research.budget.runs import RunMeter
from research.climb.journal import MEASURE, Action, Node
from research.climb.search import Search
from research.errors import OverBudget, TransportError
from research.execution.run import RunSpec, SandboxResult
from research.sandbox import backends

P = ParamSpec("P")
R = TypeVar("R")


class Stepper:
    def __init__(self, search: Search, account: Account | None, *, as_tasks: bool) -> None:
        self._search, self._account, self._as_tasks = search, account, as_tasks
        self._local = threading.local()

    def _call(self, task: Task[P, R]) -> Callable[P, R]:
        chosen: Any = task if self._as_tasks else task.fn
        return chosen  # type: ignore[no-any-return]

    def step(self, action: Action | None = None) -> Node | None:
        """Carry out this action, or else the next. There is no node once the search is out of budget or ideas."""
        search = self._search
        if (action := search.claim(action)) is None:
            return None
        try:
            if action.operator == MEASURE:
                node = search.state.node(action.target_id or "")
            else:
                node, rows = self._call(tasks.propose)(search, action, self.send)
                self._call(tasks.static_gate)(search, node, rows)
            if node.status in ("pending", "ok"):
                slot, began = search.slot(), time.monotonic()
                results = search.run(node, slot, self.send)
                self._call(tasks.aggregate)(search, node, slot, results, began)
        except OverBudget as error:
            search.refusal = error
            return None
        finally:
            search.release(action)
        return node

    def send(self, spec: RunSpec) -> SandboxResult:
        assert self._account
        meter: RunMeter = vars(self._local).setdefault("meter", None) or RunMeter(self._account)
        self._local.meter = meter
        if (hold := meter.reserve([spec])) is None:
            raise meter.refusal or OverBudget("The budget allows no further run.")
        unpaid = None
        try:
            given = self._call(sandbox_rep)([spec])
            results = unpaid = given.items
            if is_paid_for(given):
                unpaid = ()
                self._account.count(Amount(usd=results[0].cost_usd or 0))
        except FailedInTransport as error:
            results = unpaid = error.results.items
            try:
                backends.require_working(spec.runtime.backend)
            except TransportError as cause:
                raise TransportError(f"{cause} {KEPT}") from None
        finally:
            meter.settle(hold, [spec], unpaid)
        if results[0].refused:
            say(f"Refused {some(results[0].refused)} to {spec.name}: `network` does not list it.")
        return results[0]
