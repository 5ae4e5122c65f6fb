"""The accounting of requests, in a model's meter and in the totals of the runs that caused them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

from research.agent.messages import Usage

TEMPLATE_TOKENS = 1_000
"""Room for what a server adds to a request: its chat template and its own instructions on tools."""


class Meter(Protocol):
    def request(
        self, model: str, *, input_tokens: int, output_tokens: int
    ) -> AbstractContextManager[Callable[[Usage], None]]:
        """Return a context to enter around each HTTP attempt, given upper bounds. Raise to forbid the attempt.

        The function that it yields is called with the true usage, and is not called if that is unknown.
        """


@dataclass(eq=False)
class UsageTally:
    usage: Usage = field(default_factory=Usage)


Tallies: TypeAlias = frozenset[UsageTally]
"""The totals that a request is added to: that of its agent, and those of the agents that called it."""


def estimate(sent: int, received: int = 0) -> Usage:
    """Estimate the usage from the sizes of a request and its reply, in bytes."""
    return Usage(sent // 4 + 1, -(-received // 4), estimated=True)


def forbidden(error: BaseException) -> bool:
    """True if a meter raised the error. Such an error ends a run even from inside a tool."""
    return hasattr(error, "_from_meter")


@contextmanager
def metered(
    meter: Meter | None, tallies: Tallies, model: str, sent: int, max_output: int, margin: int
) -> Iterator[UsageTally]:
    """Meter one HTTP attempt. The caller replaces the yielded estimate once the true usage is known."""
    spent = UsageTally(estimate(sent))
    with ExitStack() as stack:
        settle = None
        if meter is not None:
            try:  # No tokenizer makes more than one token of a byte.
                settle = stack.enter_context(
                    meter.request(model, input_tokens=sent + margin, output_tokens=max_output)
                )
            except Exception as error:
                vars(error)["_from_meter"] = True
                raise
        try:
            yield spent
        finally:
            for tally in tallies:
                tally.usage += spent.usage
            if settle is not None and not spent.usage.estimated:
                settle(spent.usage)
