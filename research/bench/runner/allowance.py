"""Keeps one attempt's requests within what was reserved for it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from research.agent import Usage
from research.budget.prices import cost
from research.errors import OverBudget
from research.spec.settings import Price


class AttemptAllowance:
    """A `Meter` for one attempt. A request whose usage stays unknown counts as the most it could have taken."""

    def __init__(self, usd: float, tokens: int, prices: Mapping[str, Price]) -> None:
        self._most_usd, self._most_tokens, self._prices = usd, tokens, prices
        self.usd, self.tokens = 0.0, 0

    @contextmanager
    def request(
        self, model: str, *, input_tokens: int, output_tokens: int
    ) -> Iterator[Callable[[Usage], None]]:
        usages = [Usage(input_tokens, output_tokens)]
        usd, tokens = cost(model, usages[0], self._prices).usd, usages[0].total_tokens
        if self.usd + usd > self._most_usd or self.tokens + tokens > self._most_tokens:
            raise OverBudget(
                f"A request to {model} could take ${usd:.4f} and {tokens:,} tokens, and the attempt has "
                f"${self._most_usd - self.usd:.4f} and {self._most_tokens - self.tokens:,} left. Raise `agent.max_usd`."
            )
        try:
            yield usages.append
        finally:
            self.usd += cost(model, usages[-1], self._prices).usd
            self.tokens += usages[-1].total_tokens
