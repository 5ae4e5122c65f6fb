"""What every metric reader returns."""

from pydantic import Field

from research._util.base_model import Frozen


class Readings(Frozen):
    """The numbers in a run's output."""

    metrics: dict[str, float] = Field(default_factory=dict)
    cases: dict[str, dict[str, float]] = Field(default_factory=dict)
    """By metric, then case."""
    benchmarks: dict[str, dict[str, float]] = Field(default_factory=dict)
    """By benchmark, then metric."""
    unreadable: dict[str, str] = Field(default_factory=dict)
    """Why a wanted metric has no value."""
    integers: dict[str, str] = Field(default_factory=dict)
    """The digits of each whole number that is too large for a float to hold exactly."""
