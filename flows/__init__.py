"""The Prefect flows. Each is also a plain Python function that returns typed results."""

import research.tasks  # noqa: F401  It must be the first to import Prefect.
from research.flows.comparing import compare
from research.flows.planning import plan
from research.flows.proposing import propose
from research.flows.sweeping import screen, sweep, validate

__all__ = ["compare", "plan", "propose", "screen", "sweep", "validate"]
