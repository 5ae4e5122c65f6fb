"""A calculator whose every step is cheap, since it runs on the host."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field
from simpleeval import InvalidExpression, SimpleEval

from research._util.text import brief
from research.agent.errors import ToolError
from research.agent.tools import tool

_BITS = 10_000
_COUNTED = 10_000


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > _BITS:
        raise OverflowError
    return base**exponent


def _counting(function: Callable[..., int]) -> Callable[..., int]:
    def bounded(*numbers: int) -> int:
        if numbers and numbers[-1] > _COUNTED:
            raise OverflowError
        if len(numbers) == 2 and numbers[1] * int(numbers[0]).bit_length() > 16 * _BITS:
            raise OverflowError
        return function(*numbers)

    return bounded


def _round(number: float, digits: int | None = None) -> float:
    return round(number, None if digits is None else max(digits, -_BITS))


_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FROM_MATH = (
    *("sqrt", "cbrt", "exp", "log", "log2", "log10", "floor", "ceil", "gcd", "hypot", "erf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "degrees", "radians"),
)
_FUNCTIONS = {
    **{name: getattr(math, name) for name in _FROM_MATH},
    **{name: _counting(getattr(math, name)) for name in ("factorial", "comb", "perm")},
    "ln": math.log,
    "pow": _power,
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
}
_CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau}
_SYNTAX = (ast.Constant, ast.Name, ast.UnaryOp, ast.BinOp, ast.Call)


def _checked(evaluate: Callable[[ast.AST], object]) -> Callable[[ast.AST], float]:
    def step(node: ast.AST) -> float:
        value = evaluate(node)
        if not isinstance(value, int | float):
            raise ValueError(f"{ast.unparse(node)} is not a real number")
        if value.bit_length() > _BITS if isinstance(value, int) else not math.isfinite(value):
            raise OverflowError
        return value

    return step


@tool
def calculator(expression: Annotated[str, Field(max_length=2000)]) -> str:
    """Work out an arithmetic expression, with + - * / // % **, pi, e and functions such as sqrt, log and sin.

    Args:
        expression: Such as 2 * sqrt(3) + log(8, 2). Angles are in radians, and log alone is natural.
    """
    evaluator = SimpleEval(_OPERATORS, _FUNCTIONS, _CONSTANTS)
    evaluator.nodes = {kind: _checked(evaluator.nodes[kind]) for kind in _SYNTAX}
    # Python's own ^ would bind more loosely than +.
    source = " ".join(expression.replace("^", "**").split())
    try:
        value = evaluator.eval(source, ast.parse(source, mode="eval").body)
    except OverflowError:
        raise ToolError(
            "A number is too large: whole ones end near 10**3000, and others near 1e308."
        ) from None
    except (RecursionError, MemoryError):
        raise ToolError("The expression is nested too deeply. Work it out in parts.") from None
    except (ArithmeticError, ValueError, TypeError) as error:
        raise ToolError(f"Cannot work that out: {brief(str(error))}.") from None
    except (SyntaxError, InvalidExpression):
        raise ToolError(
            f"{brief(expression)!r} is not arithmetic. Use numbers without separators, + - * / // % **, and "
            f"{', '.join([*_CONSTANTS, *_FUNCTIONS])}."
        ) from None
    return str(value) if isinstance(value, int) else f"{value:.15g}"
