"""Functions that a model can call."""

import copy
import functools
import inspect
import json
import re
import typing
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Generic, ParamSpec, TypeVar, overload

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_jsonable_python

from research._util.text import brief
from research.agent import checks
from research.agent.errors import ToolError
from research.agent.meters import Tallies
from research.agent.structured import problems, schema_of
from research.errors import UsageError

P = ParamSpec("P")
R = TypeVar("R")
TIMEOUT_SECONDS = 60.0
RESULT_CHARS = 100_000


class Tool(Generic[P, R]):
    """A function, with the schema that a model is shown. It can still be called as the function."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        timeout: float | None = TIMEOUT_SECONDS,
        confirm: bool = False,
        max_result_chars: int = RESULT_CHARS,
    ) -> None:
        if not callable(function):
            raise UsageError(f"A tool needs a function, not {brief(repr(function))}. A name goes in name=.")
        inner: Any = function.func if isinstance(function, functools.partial) else function
        functools.update_wrapper(self, inner, updated=())
        self.function = function
        self.name: str = name or getattr(inner, "__name__", type(inner).__name__)
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise UsageError(
                f"A tool cannot be named {self.name!r}. Give a name= of up to 64 of A-Z a-z 0-9 _ -."
            )
        if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
            raise UsageError(f"The tool {self.name} yields. Return its whole result instead.")
        if timeout is not None:
            checks.seconds(timeout)
        checks.at_least_one(max_result_chars=max_result_chars)
        self.timeout, self.confirm, self.max_result_chars = timeout, confirm, max_result_chars
        doc = docstring_parser.parse(inspect.getdoc(inner) or "")
        self.description = (doc.description or "").strip() if description is None else description
        parameters = inspect.signature(function).parameters.values()
        self._tallied = [each.name for each in parameters if each.annotation is Tallies]
        # What a partial has fixed, such as a folder, is not the model's to choose.
        fixed = {"self", *self._tallied, *getattr(function, "keywords", ())}
        self._parameters = [each for each in parameters if each.name not in fixed]
        try:
            self._arguments = self._model(inner if inspect.isroutine(inner) else inner.__call__)
            self.parameters = schema_of(self._arguments)
        except (PydanticUserError, NameError) as error:
            cause = brief(str(error).partition(". ")[0])
            fix = "Use JSON's types or Pydantic models, defined at the top of the module."
            raise UsageError(
                f"The type hints of the tool {self.name} give no schema: {cause}. {fix}"
            ) from None
        for each in doc.params:
            if each.description and each.arg_name in self.parameters["properties"]:
                self.parameters["properties"][each.arg_name].setdefault("description", each.description)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """Bind the tool of a method to its instance, as the method would be."""
        if instance is None or "self" not in inspect.signature(self.function).parameters:
            return self
        bound: Tool[..., R] = copy.copy(self)
        bound.function = functools.partial(bound.function, instance)
        return bound

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    @property
    def schema(self) -> dict[str, Any]:
        """The tool's schema, in OpenAI's form."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    def bind(self, arguments: dict[str, Any], tallies: Tallies = frozenset()) -> Callable[[], R]:
        """Validate the arguments and return the call. A parameter annotated `Tallies` gets `tallies`."""
        try:
            valid = self._arguments.model_validate_json(json.dumps(arguments, default=to_jsonable_python))
        except ValidationError as error:
            raise ToolError(f"The arguments for {self.name} are invalid: {problems(error)}.") from None
        except Exception as error:  # A validator may trip over a value that its author did not foresee.
            raise ToolError(f"The arguments for {self.name} are invalid: {brief(repr(error))}.") from error
        args = []
        kwargs: dict[str, Any] = dict.fromkeys(self._tallied, tallies)
        for parameter, value in zip(self._parameters, vars(valid).values(), strict=True):
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(value)
            else:
                kwargs[parameter.name] = value
        return functools.partial(self.function, *args, **kwargs)

    def _model(self, annotated: Callable[..., Any]) -> type[BaseModel]:
        # Only the parameters' hints are resolved: the return type may be imported for type checkers alone.
        written = {
            each.name: each.annotation for each in self._parameters if each.annotation is not each.empty
        }
        scope = getattr(inspect.unwrap(annotated), "__globals__", {})
        hints = typing.get_type_hints(SimpleNamespace(__annotations__=written), scope, include_extras=True)
        fields: dict[str, Any] = {}
        for number, each in enumerate(self._parameters):
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                raise UsageError(f"The tool {self.name} takes {each}. Give each parameter a name.")
            # By alias, since Pydantic keeps names such as `schema` and `_id` for itself.
            hint: Any = typing.Annotated[hints.get(each.name, Any), Field(alias=each.name)]
            fields[f"argument_{number}"] = (hint, ... if each.default is each.empty else each.default)
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = TIMEOUT_SECONDS,
    confirm: bool = False,
    max_result_chars: int = RESULT_CHARS,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **settings: Any) -> Any:
    """Make a tool of a sync or async function. Its type hints and docstring become the schema."""
    return functools.partial(Tool, **settings) if function is None else Tool(function, **settings)
