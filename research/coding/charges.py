"""The charges for a coding agent's model. The agent's run in the sandbox is charged like any other."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from research.budget.account import Account, Hold
from research.budget.ledger import Amount
from research.budget.prices import TOKENS_PER_USD
from research.coding.agent import CodingAgent
from research.coding.transcript import Transcript
from research.errors import OverBudget, UsageError

_LEAST = Amount(usd=0.01, tokens=1)


@contextmanager
def charged(
    account: Account, agent: CodingAgent, *, most_usd: float
) -> Iterator[tuple[float, Callable[[Transcript], Amount]]]:
    """Yield the dollars to pass on as `max_usd`, and a function that books a transcript and returns its cost.

    What is not booked or not known stays at the reservation. Raises `OverBudget` if nothing is left.
    """
    if not 0 < most_usd < math.inf:
        raise UsageError(f"The most that {agent.name} may spend is {most_usd!r}. Give dollars above zero.")
    hold = _reserve(account, " ".join(filter(None, (agent.name, agent.model))), most_usd)
    booked: list[Amount] = []

    def settle(transcript: Transcript) -> Amount:
        if not booked:
            booked.append(account.settle(hold, *_cost(account, agent, transcript, hold.amount), timed=False))
        return booked[0]

    try:
        yield hold.amount.usd, settle
    finally:
        settle(Transcript())


def _reserve(account: Account, what: str, most_usd: float) -> Hold:
    """Reserve the whole amount, waiting for other threads to settle, or else what is left."""
    wanted = Amount(most_usd, math.ceil(most_usd * TOKENS_PER_USD))
    while True:
        try:
            return account.reserve(what, wanted)
        except OverBudget as error:
            left = account.left()
            if Amount(*map(min, _LEAST, wanted)).beyond(left):
                account.refusal = error
                raise
            usd = min(most_usd, left.usd)
            wanted = Amount(usd, min(math.ceil(usd * TOKENS_PER_USD), left.tokens))


def _cost(account: Account, agent: CodingAgent, seen: Transcript, reserved: Amount) -> tuple[Amount, float]:
    """Return what a transcript cost, and how many of those dollars are an estimate."""
    if seen.cost_usd is not None:
        usd, estimated = seen.cost_usd, 0.0
    elif seen.usage:
        parts = seen.usage_by_model or {seen.model or agent.model or agent.name: seen.usage}
        costs = [account.price(model, part) for model, part in parts.items() if part.total_tokens]
        usd, estimated = sum(cost.usd for cost in costs), sum(cost.usd for cost in costs if cost.is_guess)
    else:
        usd = estimated = reserved.usd
    amount = Amount(usd, seen.usage.total_tokens if seen.usage else reserved.tokens)
    return (amount.plus(reserved), estimated + reserved.usd) if seen.retried else (amount, estimated)
