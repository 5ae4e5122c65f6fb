"""Tools for units and for the time."""

import math
import threading
import zoneinfo
from datetime import datetime
from decimal import Decimal
from difflib import get_close_matches
from functools import cache
from tokenize import TokenError
from typing import Annotated, Any

from pydantic import Field, FiniteFloat

from research._util.text import brief
from research.agent.errors import ToolError
from research.agent.tools import tool

Unit = Annotated[str, Field(min_length=1, max_length=100)]
_HIGHEST_POWER = 20
_converting = threading.Lock()  # Pint's registry changes as it is used.


@cache
def _registry() -> Any:
    import pint  # It takes half a second.

    return pint.UnitRegistry()


def _unit(text: str) -> Any:
    from pint import PintError
    from pint.util import ParserHelper

    try:
        # Pint evaluates what it parses. In decimals, a tower of powers overflows at once.
        trial: Any = ParserHelper.from_string(text.replace("%", "percent"), Decimal)
        if all(abs(power) <= _HIGHEST_POWER for power in trial.values()):
            return _registry().parse_units(text)
    except (PintError, ArithmeticError, AssertionError, AttributeError, TokenError, TypeError, ValueError):
        pass
    raise ToolError(f"{brief(text)!r} is not a known unit. Write units like km/h, degC, MiB or kg*m/s**2.")


@tool
def convert_units(value: FiniteFloat, from_unit: Unit, to_unit: Unit) -> str:
    """Convert a quantity to another unit.

    Args:
        value: The number to convert.
        from_unit: Such as km/h, degC, degF, MiB or kg*m/s**2. Letter case matters.
        to_unit: A unit of the same kind.
    """
    with _converting:
        source, target = _unit(from_unit), _unit(to_unit)
        try:
            result = float(_registry().convert(value, source, target))
        except TypeError as error:  # The base of Pint's errors about dimensions and offsets.
            raise ToolError(brief(str(error), 400)) from None
        except (OverflowError, ValueError):
            result = math.inf
    if not math.isfinite(result):
        raise ToolError(f"{value:g} {source} has no finite value in {target}.")
    # The full names show a model that wrote `mb` for megabytes that it got millibarns.
    return f"{value:.15g} {source} = {result:.12g} {target}"


@cache
def _zones() -> dict[str, str]:
    names = sorted(zoneinfo.available_timezones())
    cities = [name.rpartition("/")[2] for name in names]
    # Etc/GMT+2 is two hours behind, so it must not answer to GMT+2.
    short = {c: n for c, n in zip(cities, names, strict=True) if cities.count(c) == 1 and "GMT" not in c}
    return {key.lower(): name for key, name in (short | {name: name for name in names}).items()}


@tool
def current_time(timezone: Unit = "UTC") -> str:
    """Give the date, the time and the day of the week.

    Args:
        timezone: An IANA name such as Europe/Paris.
    """
    key = timezone.strip().lower().replace(" ", "_")
    if key not in _zones():
        near = [_zones()[close] for close in get_close_matches(key, _zones(), n=1, cutoff=0.8)]
        example = near[0] if near and key[-1].isalpha() else "Europe/Paris"
        raise ToolError(f"There is no time zone {brief(timezone)!r}. Give an IANA name, such as {example}.")
    now = datetime.now(zoneinfo.ZoneInfo(_zones()[key]))
    return f"{now.isoformat(timespec='seconds')} ({now:%A}, {_zones()[key]})"
