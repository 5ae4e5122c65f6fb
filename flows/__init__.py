"""The Prefect flows. Each is also a plain Python function that returns typed results."""

from importlib import import_module
from typing import TYPE_CHECKING

import research.tasks  # noqa: F401  It must be the first to import Prefect.

if TYPE_CHECKING:
    from research.flows.benching import bench
    from research.flows.climbing import climb
    from research.flows.comparing import compare
    from research.flows.inferring import infer
    from research.flows.planning import plan
    from research.flows.proposing import propose
    from research.flows.sweeping import screen, sweep, validate

__all__ = ["bench", "climb", "compare", "infer", "plan", "propose", "screen", "sweep", "validate"]

_HOMES = {
    "bench": "benching",
    "climb": "climbing",
    "compare": "comparing",
    "infer": "inferring",
    "plan": "planning",
    "propose": "proposing",
}


def __getattr__(name: str) -> object:
    """A process that runs one flow does not pay for loading the others."""
    if name not in __all__:
        raise AttributeError(f"module 'research.flows' has no attribute {name!r}")
    return getattr(import_module(f"research.flows.{_HOMES.get(name, 'sweeping')}"), name)
