"""The `[climb]` table of `research.toml`."""

from typing import Any

from pydantic import StrictBool, StrictStr

from research.spec.fields import Name, Seconds, Section
from research.spec.hypothesis import Count
from research.spec.settings import Dollars


class ClimbSettings(Section):
    problem: Name | None = None
    description: StrictStr = ""
    holdout: dict[str, Any] | None = None
    agent: Name | None = None
    climber: Name | None = None
    evaluations: Count | None = None
    max_time: Seconds | None = None
    max_usd: Dollars | None = None
    learning: StrictBool = False
