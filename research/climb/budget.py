"""What one search may spend, and what it has spent."""

from typing import Annotated, Any

from pydantic import Field

from research import limits
from research._util.base_model import Frozen
from research.errors import UsageError
from research.spec.fields import Seconds, Section
from research.spec.hypothesis import Count
from research.spec.problems import explaining
from research.spec.settings import Dollars, Whole

EVALUATIONS = 50
"""The evaluations of a search whose budget names neither evaluations nor a time."""


class Budget(Section):
    """The limits of a search, which ends at the first. Repeats and the final confirmation are within it."""

    wall_clock: Seconds | None = None
    evaluations: Annotated[Count, Field(le=limits.EVALUATIONS)] | None = None
    tokens: Whole | None = None
    cost_usd: Dollars | None = None

    def __init__(self, wall_clock: float | str | None = None, **others: Any) -> None:
        with explaining(UsageError, "Budget: ", "."):
            super().__init__(**others | ({} if wall_clock is None else {"wall_clock": wall_clock}))

    @property
    def most_evaluations(self) -> int:
        return self.evaluations or (limits.EVALUATIONS if self.wall_clock else EVALUATIONS)


class Spend(Frozen):
    evaluations: int = 0
    tokens: int = 0
    cost_usd: float = 0
    seconds: float = 0
