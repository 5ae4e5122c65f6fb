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
    """`{{contract}}` stands for the problem and its rules. They are appended if it is missing."""
    copy_parent: bool = False
    """The agent's folder starts with the target's files."""


@dataclass(frozen=True)
class Context:
    problem: Problem
    state: State
    action: Action
    target: Node | None
    inspirations: Sequence[Node]


class Operator(ABC):
    name: str
    """By default, the class's name in lower case."""
    kind = "improve"
    """When `Greedy` uses it: `draft`, `debug`, `improve` or `combine`."""

    def __init_subclass__(cls) -> None:
        cls.name = cls.__dict__.get("name", cls.__name__.lower())

    @abstractmethod
    def prepare(self, ctx: Context) -> Attempt: ...


def _attempt(kind: str, ctx: Context) -> Attempt:
    return Attempt(prompt(__package__, f"{kind}.md", contract=CONTRACT, **vars(ctx)), ctx.target is not None)


class Draft(Operator):
    kind = "draft"

    def prepare(self, ctx: Context) -> Attempt:
        return _attempt("draft", ctx)


class Debug(Operator):
    kind = "debug"

    def prepare(self, ctx: Context) -> Attempt:
        return _attempt("debug", ctx)


class Improve(Operator):
    def prepare(self, ctx: Context) -> Attempt:
        return _attempt("improve", ctx)


class Combine(Operator):
    kind = "combine"

    def prepare(self, ctx: Context) -> Attempt:
        return _attempt("combine", ctx)
