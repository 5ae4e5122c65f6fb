"""Run proposed changes in a sandbox and learn which really help."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from research.climb import Budget, ClimbResult, Problem
    from research.errors import OverBudget, ResearchError
    from research.flows.climber import Climber
    from research.freezer import freeze
    from research.spec.hypothesis import Hypothesis
    from research.stats import bootstrap_mean_diff_ci, cohens_d
    from research.store.models import (
        Comparison,
        MetricEffect,
        Plan,
        Proposals,
        Provenance,
        Screening,
        Verdict,
    )
    from research.store.reader import Results

__all__ = [
    "Budget",
    "ClimbResult",
    "Climber",
    "Comparison",
    "Hypothesis",
    "MetricEffect",
    "OverBudget",
    "Plan",
    "Problem",
    "Proposals",
    "Provenance",
    "ResearchError",
    "Results",
    "Screening",
    "Verdict",
    "bootstrap_mean_diff_ci",
    "cohens_d",
    "freeze",
]
__version__ = "0.1.0"

_HOMES = {
    **dict.fromkeys(("Budget", "ClimbResult", "Problem"), "climb"),
    "Climber": "flows.climber",
    "Hypothesis": "spec.hypothesis",
    "OverBudget": "errors",
    "ResearchError": "errors",
    "Results": "store.reader",
    "bootstrap_mean_diff_ci": "stats",
    "cohens_d": "stats",
    "freeze": "freezer",
}


def __getattr__(name: str) -> object:
    if name in ("agent", "audit", "climb", "deployments", "flows", "stats"):
        return import_module(f"research.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'research' has no attribute {name!r}")
    return getattr(import_module(f"research.{_HOMES.get(name, 'store.models')}"), name)
