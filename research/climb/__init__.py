"""A search for better programs that noise cannot fool. See docs/reference/climb.md."""

from research.climb.budget import Budget, Spend
from research.climb.journal import Action, Node, State
from research.climb.operators import Attempt, Combine, Debug, Draft, Improve, Operator, OperatorContext
from research.climb.parameters import Parameter
from research.climb.policies import Best, Diverse, Greedy, OperatorPolicy, Selection, SelectorPolicy
from research.climb.problem import Problem
from research.climb.result import ClimbResult
from research.climb.tuners import TPE, RandomSearch, Trial, Tuner

__all__ = [
    "TPE",
    "Action",
    "Attempt",
    "Best",
    "Budget",
    "ClimbResult",
    "Combine",
    "Debug",
    "Diverse",
    "Draft",
    "Greedy",
    "Improve",
    "Node",
    "Operator",
    "OperatorContext",
    "OperatorPolicy",
    "Parameter",
    "Problem",
    "RandomSearch",
    "Selection",
    "SelectorPolicy",
    "Spend",
    "State",
    "Trial",
    "Tuner",
]
