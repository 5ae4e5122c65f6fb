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


def _attempt(kind: str, ctx: OperatorContext) -> Attempt:
    return Attempt(prompt(__package__, f"{kind}.md", contract=CONTRACT, **vars(ctx)), ctx.target is not None)


class Draft(Operator):
    kind = "draft"

    def prepare(self, ctx: OperatorContext) -> Attempt:
        return _attempt("draft", ctx)


class Debug(Operator):
    kind = "debug"

    def prepare(self, ctx: OperatorContext) -> Attempt:
        return _attempt("debug", ctx)


class Improve(Operator):
    def prepare(self, ctx: OperatorContext) -> Attempt:
        return _attempt("improve", ctx)


class Combine(Operator):
    kind = "combine"

    def prepare(self, ctx: OperatorContext) -> Attempt:
        return _attempt("combine", ctx)
