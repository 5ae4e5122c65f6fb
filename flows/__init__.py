"""The Prefect flows. Each is also a plain Python function that returns typed results."""

from typing import TYPE_CHECKING

import research.tasks  # noqa: F401  It must be the first to import Prefect.
from research import registry

if TYPE_CHECKING:
    from research.flows.bench_flow import bench
    from research.flows.climb_flow import climb
    from research.flows.compare_flow import compare
    from research.flows.infer_flow import infer
    from research.flows.plan_flow import plan
    from research.flows.propose_flow import propose
    from research.flows.sweep_flow import screen, sweep, validate

__all__ = ["bench", "climb", "compare", "infer", "plan", "propose", "screen", "sweep", "validate"]


def __getattr__(name: str) -> object:
    """Load a flow when it is first used, so that a process does not pay for the others."""
    if name not in registry.FLOWS:
        raise AttributeError(f"module 'research.flows' has no attribute {name!r}")
    return registry.FLOWS[name].load("function")
