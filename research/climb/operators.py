"""Ways to make an attempt: what the agent is told, and what it starts from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from research.climb.journal import Action, Node, State
from research.climb.problem import Problem
from research.llm.prompts import prompt

CONTRACT = "{{contract}}"


@dataclass(frozen=True)
class Attempt:
    prompt: str
    """The agent's prompt. The problem and its rules replace `{{contract}}`, or else are appended."""
    copy_parent: bool = False
    """True if the agent's folder starts with the target's files."""


@dataclass(frozen=True)
class OperatorContext:
    problem: Problem
    state: State
    action: Action
    target: Node | None
    inspirations: Sequence[Node]


class Operator(ABC):
    name: str
    """The operator's name, which is by default the class's name in lower case."""
    kind = "improve"
    """The role in which `Greedy` uses the operator: `draft`, `debug`, `improve` or `combine`."""

    def __init_subclass__(cls) -> None:
        cls.name = cls.__dict__.get("name", cls.__name__.lower())

    @abstractmethod
    def prepare(self, ctx: OperatorContext) -> Attempt: ...


class _Shipped(Operator):
    """An operator whose prompt is a template of this package."""

    _template: str

    def prepare(self, ctx: OperatorContext) -> Attempt:
        text = prompt(__package__, self._template, contract=CONTRACT, **vars(ctx))
        return Attempt(text, ctx.target is not None)


class Draft(_Shipped):
    kind = "draft"
    _template = "draft.md"


class Debug(_Shipped):
    kind = "debug"
    _template = "debug.md"


class Improve(_Shipped):
    _template = "improve.md"


class Combine(_Shipped):
    kind = "combine"
    _template = "combine.md"
