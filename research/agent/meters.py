"""Who is told what a request costs: a model's meter, and the runs that are in progress."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

from research.agent.messages import Usage

TEMPLATE_TOKENS = 1_000
"""Room for what a server adds to a request: its chat template and its own instructions on tools."""


class Meter(Protocol):
    def request(
        self, model: str, *, input_tokens: int, output_tokens: int
    ) -> AbstractContextManager[Callable[[Usage], None]]:
        """Entered around each HTTP attempt, with upper bounds. Raise to forbid it.

        The function that it yields is called with the true usage, and is not called if that is unknown.
        """


@dataclass
class UsageTally:
    usage: Usage = field(default_factory=Usage)


_tallies: ContextVar[tuple[UsageTally, ...]] = ContextVar("tallies", default=())


@contextmanager
def tallied() -> Iterator[UsageTally]:
    """Sums all requests made inside, however deep."""
    tally = UsageTally()
    token = _tallies.set((*_tallies.get(), tally))
    try:
        yield tally
    finally:
        _tallies.reset(token)


def estimate(sent: int, received: int = 0) -> Usage:
    """From sizes in bytes."""
    return Usage(sent // 4 + 1, -(-received // 4), estimated=True)


def forbidden(error: BaseException) -> bool:
    """Whether a meter raised it. Such an error ends a run even from inside a tool."""
    return hasattr(error, "_from_meter")


@contextmanager
def metered(meter: Meter | None, model: str, sent: int, max_output: int, margin: int) -> Iterator[UsageTally]:
    """Around one attempt, which sets the tally's usage once it knows better than the estimate."""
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
            for tally in _tallies.get():
                tally.usage += spent.usage
            if settle is not None and not spent.usage.estimated:
                settle(spent.usage)
