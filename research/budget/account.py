"""One study's dealings with the ledger."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from research._util.progress import say
from research.budget import prices
from research.budget.ledger import Amount, Ledger
from research.errors import Cancelled, OverBudget, ResearchError
from research.spec.project import Project

if TYPE_CHECKING:
    from research.agent import Usage

T = TypeVar("T")


@dataclass(frozen=True)
class Hold:
    number: int
    amount: Amount
    since: float = field(default_factory=time.monotonic)
    thread: int = field(default_factory=threading.get_ident)


class Account:
    """A study's spending and its cap. An account is also a model's meter, and any thread may use it."""

    def __init__(self, project: Project, flow: str, cap: Amount | None = None) -> None:
        """`cap` limits this study alone. By default it is the project's `max_usd` option."""
        self.ledger = Ledger(project.ledger, project.budget)
        self.run_usd = project.budget.run_usd
        self.spent = Amount()
        self.refusal: OverBudget | None = None
        """Why something was left undone."""
        self.flow, self.root = flow, project.root
        self._prices, self._timeout = project.prices, project.model.timeout
        self._cap = cap or Amount.at_most(project.options.max_usd, None, None, None)
        self._open: set[Hold] = set()
        self._guessed: set[str] = set()
        self._settled = threading.Condition()
        self._is_closed = False

    def _own_left(self) -> Amount:
        left = self._cap.plus(self.spent, -1)
        for hold in self._open:
            left = left.plus(hold.amount, -1)
        return left

    def left(self) -> Amount:
        with self._settled:
            return Amount(*map(min, self._own_left(), self.ledger.left()))

    def check(self, what: str, amount: Amount) -> None:
        """Raise `OverBudget` if that does not fit, and reserve nothing."""
        with self._settled:
            self._check_own(what, amount)
        if name := amount.beyond(left := self.ledger.left()):
            raise self.ledger.refusal(name, what, amount, left)

    def _check_own(self, what: str, amount: Amount) -> None:
        if name := amount.beyond(left := self._own_left()):
            raise OverBudget(
                f"The cap of {self._cap.show(name)} for this {self.flow} has {left.show(name)} left, and {what} "
                f"may take {amount.show(name)}."
            )

    def reserve(self, what: str, amount: Amount, in_ledger: Amount | None = None) -> Hold:
        """Reserve an amount. Reservations are upper bounds, so this waits for other threads' before it gives up."""
        with self._settled:
            while not self._is_closed:
                try:
                    self._check_own(what, amount)
                    hold = Hold(self.ledger.reserve(self.flow, what, in_ledger or amount), amount)
                except OverBudget:
                    threads = {other.thread for other in self._open}
                    if not threads or threading.get_ident() in threads:
                        raise
                    self._settled.wait()
                else:
                    self._open.add(hold)
                    return hold
        raise Cancelled(f"The {self.flow} is over.")

    def settle(self, hold: Hold, amount: Amount, estimated_usd: float = 0, *, timed: bool = True) -> Amount:
        """Replace a reservation by what was spent. If `timed`, its time is how long it was held."""
        amount = amount._replace(seconds=time.monotonic() - hold.since if timed else 0)
        with self._settled:
            if hold not in self._open:
                return amount  # `close` has settled it.
            self._open.remove(hold)
            self.spent = self.spent.plus(amount)
            self._settled.notify_all()
            self.ledger.settle(hold.number, amount, estimated_usd)
        return amount

    def count(self, amount: Amount) -> None:
        """Count against this study's cap what the ledger already holds from the flow run that it continues."""
        with self._settled:
            self.spent = self.spent.plus(amount)

    def price(self, model: str, usage: "Usage") -> prices.Cost:
        cost = prices.cost(model, usage, self._prices)
        if cost.is_guess and cost.usd and model not in self._guessed:
            self._guessed.add(model)
            say(
                f"No price is known for {model}, so it counts as ${prices.GUESS.input:g} and "
                f"${prices.GUESS.output:g} for a million tokens in and out. Set it in [prices] of research.toml."
            )
        return cost

    @contextmanager
    def request(
        self, model: str, *, input_tokens: int, output_tokens: int
    ) -> Iterator[Callable[["Usage"], None]]:
        from research.agent import Usage

        # Writing to the prompt cache is the dearest use of an input token.
        most = Usage(input_tokens=input_tokens, output_tokens=output_tokens, cache_write_tokens=input_tokens)
        estimate = Amount(self.price(model, most).usd, input_tokens + output_tokens, seconds=1)
        try:
            hold = self.reserve(model, estimate, in_ledger=estimate._replace(seconds=self._timeout))
        except OverBudget as error:
            self.refusal = error
            if self.ledger.left().seconds < self._timeout:
                error.args = (f"{error} A request reserves all of `timeout` in [model].",)
            raise
        reported: list[Usage] = []
        try:
            yield reported.append
        finally:
            if reported:
                cost = self.price(model, reported[-1])
                self.settle(
                    hold, Amount(cost.usd, reported[-1].total_tokens), cost.usd if cost.is_guess else 0
                )
            else:
                self.settle(hold, estimate, estimate.usd)

    def conclude(self, results: T) -> T:
        """Return the results, unless the budget left work undone. The error then carries them."""
        if self.spent.usd or self.spent.tokens:
            say(f"Spent {self.spent.show('usd')} and {self.spent.show('tokens')}.")
        if self.refusal:
            raise OverBudget(str(self.refusal), results)
        return results

    def close(self) -> None:
        """End all spending, also by threads that outlive the flow. What was interrupted counts as its estimate."""
        with self._settled:
            self._is_closed = True
            with suppress(ResearchError):  # It then stays reserved, and hides no error that ended the flow.
                for hold in list(self._open):
                    self.settle(hold, hold.amount, hold.amount.usd)
            self._settled.notify_all()
        self.ledger.close()
