"""The parts that a user chooses, and the next action that follows from them."""

from collections.abc import Iterable, Sequence
from typing import Any

from research._util.text import brief
from research.climb.journal import MEASURE, TUNE, Action, Node, State
from research.climb.operators import Combine, Debug, Draft, Improve, Operator
from research.climb.policies import Best, Greedy, OperatorPolicy, SelectorPolicy
from research.climb.repeats import is_doubtful
from research.climb.tuners import TPE, RandomSearch, Tuner
from research.errors import UsageError

_TUNERS = {"random": RandomSearch, "optuna": TPE, "tpe": TPE}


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
        listed = operators if isinstance(operators, Iterable) else [operators] if operators else []
        chosen: list[Operator] = [_instance(each, Operator, "An operator") for each in listed] or [*shipped]
        if not any(operator.kind == "draft" for operator in chosen):
            chosen.append(shipped[0])
        self.kinds = {operator.name: operator.kind for operator in chosen}
        self._operators = {operator.name: operator for operator in (*shipped, *chosen)}

    @staticmethod
    def like(other: "Strategy") -> "Strategy":
        """Return a plain copy. A search that held its `Climber` would keep it from being garbage collected."""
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
        names = {role: type(part).__name__ for role, part in parts.items()}
        return names | {"operators": ", ".join(self.kinds)}

    def next_action(self, state: State, *, may_repeat: bool) -> Action | None:
        """Return the policies' next action, unless it rests on a score that must be measured again first."""
        if may_repeat and state.ranked and is_doubtful(state, state.ranked[0]):
            return _measure(state, state.ranked[0])
        action = self.policy.propose(state, self.selector.schedule(state))
        if action is None:
            return None
        if not isinstance(action, Action):
            raise UsageError(
                f"{type(self.policy).__name__}.propose returned {brief(repr(action))}. Return an Action or None."
            )
        target = self.target(action, state)
        if target and action.operator != MEASURE and may_repeat and is_doubtful(state, target):
            return _measure(state, target)
        return action

    def target(self, action: Action, state: State) -> Node | None:
        """Return the action's target, or raise `UsageError` if the action cannot be carried out."""
        target = state.node(action.target_id) if action.target_id else None
        sources = filter(None, (target, *map(state.node, action.inspiration_ids)))
        if barred := next((node for node in sources if node.is_barred), None):
            raise UsageError(
                f"{barred.id} is {barred.status}, so nothing may build on it. Check node.is_barred first."
            )
        if action.operator == MEASURE:
            if not (target and target.status in ("ok", "pending")):
                raise UsageError("Only a node that works can be measured again. Take one from state.ranked.")
        elif action.operator == TUNE:
            if not (target and target.space):
                raise UsageError("Only a node that declares parameters can be tuned. Check node.space first.")
        elif isinstance(self.operator(action.operator), Debug | Improve | Combine) and not target:
            raise UsageError(f"The operator {action.operator} needs a node. Give the Action a target_id.")
        return target


def _measure(state: State, node: Node) -> Action | None:
    action = Action(MEASURE, node.id)
    return None if action in state.in_flight else action
