"""The parts that a user chooses, and the next action that follows from them."""

import re
from collections.abc import Sequence
from typing import Any

from research.climb.journal import MEASURE, TUNE, Action, Node, State
from research.climb.operators import Combine, Debug, Draft, Improve, Operator
from research.climb.policies import Best, Greedy, OperatorPolicy, SelectorPolicy
from research.climb.tuners import TPE, RandomSearch, Tuner
from research.errors import UsageError

_TUNERS = {"random": RandomSearch, "optuna": TPE, "tpe": TPE}
_MOST_PROBES = 4
_CHANCY = re.compile(r"random|RESEARCH_SEED|perf_counter|monotonic|time\(|[Tt]hread|multiprocessing")


def _instance(given: Any, base: type, keyword: str) -> Any:
    part = given() if isinstance(given, type) and issubclass(given, base) else given
    if not isinstance(part, base):
        raise UsageError(f"{keyword} is {given!r}. Give a subclass of research.climb.{base.__name__}.")
    return part


class Strategy:
    def __init__(
        self,
        selector_policy: SelectorPolicy | None = None,
        operator_policy: OperatorPolicy | None = None,
        operators: Sequence[Operator] | None = None,
        tuner: Tuner | str | None = None,
        *,
        learning: bool = False,
    ) -> None:
        self.learning = learning
        self.selector: SelectorPolicy = _instance(selector_policy or Best, SelectorPolicy, "selector_policy")
        self.policy: OperatorPolicy = _instance(operator_policy or Greedy, OperatorPolicy, "operator_policy")
        named = _TUNERS.get(tuner.lower(), tuner) if isinstance(tuner, str) else tuner
        self.tuner: Tuner = _instance(named or RandomSearch, Tuner, "tuner")
        shipped: list[Operator] = [Draft(), Debug(), Improve(), Combine()]
        chosen: list[Operator] = [_instance(each, Operator, "An operator") for each in operators or shipped]
        if not any(operator.kind == "draft" for operator in chosen):
            chosen.append(shipped[0])
        self.kinds = {operator.name: operator.kind for operator in chosen}
        self._operators = {operator.name: operator for operator in (*shipped, *chosen)}

    @staticmethod
    def like(other: "Strategy") -> "Strategy":
        """Without what a subclass adds. A search that held its `Climber` would keep it from being collected."""
        plain = Strategy(other.selector, other.policy, None, other.tuner)
        plain.kinds, plain._operators = other.kinds, other._operators
        return plain

    def operator(self, name: str) -> Operator:
        if name not in self._operators:
            raise UsageError(
                f"There is no operator {name!r}. Pass it in operators=, or use {', '.join(self._operators)}."
            )
        return self._operators[name]

    def describe(self) -> dict[str, str]:
        parts = {"selector": self.selector, "policy": self.policy, "tuner": self.tuner}
        return {role: type(part).__name__ for role, part in parts.items()} | {
            "operators": ", ".join(self.kinds)
        }

    def next_action(self, state: State, *, may_repeat: bool) -> Action | None:
        """Whatever the policies want, a score that may be luck is measured again before anything rests on it."""
        if may_repeat and state.ranked and _is_doubtful(state, state.ranked[0]):
            return _measure(state, state.ranked[0])
        action = self.policy.propose(state, self.selector.schedule(state))
        if action is not None and not isinstance(action, Action):
            raise UsageError(
                f"{type(self.policy).__name__}.propose returned {action!r}. Return an Action or None."
            )
        target = state.node(action.target_id) if action and action.target_id else None
        if action and target and action.operator != MEASURE and may_repeat and _is_doubtful(state, target):
            return _measure(state, target)
        if action and action.operator == TUNE and not (target and target.space):
            raise UsageError("Only a node that declares parameters can be tuned. Check node.space first.")
        return action


def _measure(state: State, node: Node) -> Action | None:
    action = Action(MEASURE, node.id)
    return None if action in state.in_flight else action


def _is_doubtful(state: State, node: Node) -> bool:
    """While scores seem to repeat, only a few are checked: the first, and those with a new reason to vary."""
    if node.status != "ok" or len(node.scores) > 1:
        return False
    probed = [other for other in state.ranked if len(other.scores) > 1]
    if state.noise or not probed:
        return True
    if len(probed) >= _MOST_PROBES:
        return False
    known = {word for other in probed for word in _CHANCY.findall(other.source)}
    # A pass-or-fail score repeats by chance half of the time.
    is_coarse = len(state.ranked) > 4 * len(probed) and len({other.scores[0] for other in state.ranked}) <= 3
    return is_coarse or not known.issuperset(_CHANCY.findall(node.source))
