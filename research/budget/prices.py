"""What tokens cost: by the user's config, else by the genai-prices package, else by a high guess."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from research.spec.settings import Price

if TYPE_CHECKING:
    from research.agent import Usage

GUESS = Price(input=15, output=75)
TOKENS_PER_USD = 1_000_000
"""The tokens assumed for a dollar. It is high, since most of an agent's tokens are cheap cache reads."""


class Cost(NamedTuple):
    usd: float
    is_guess: bool = False


def cost(model: str, usage: "Usage", configured: Mapping[str, Price]) -> Cost:
    if usage.cost_usd is not None:
        return Cost(usage.cost_usd)
    price = next((price for name, price in configured.items() if name.lower() == model.lower()), None)
    if price is None and (listed := _listed(model, usage)) is not None:
        return Cost(listed)
    chosen = price or GUESS
    usd = (usage.input_tokens * chosen.input + usage.output_tokens * chosen.output) / 1e6
    return Cost(usd, is_guess=price is None)


def _listed(model: str, usage: "Usage") -> float | None:
    import genai_prices  # Slow to import. It uses the prices that it ships with, and fetches none.

    cached = min(usage.cached_input_tokens, usage.input_tokens)
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached),
    )
    # Routers put the maker before the name.
    for name, provider in ((model.rpartition("/")[2], None), (model, "openrouter")):
        with suppress(LookupError):
            # A model that is listed without a price is of unknown cost, not free.
            if total := genai_prices.calc_price(tokens, name, provider_id=provider).total_price:
                return float(total)
    return None
