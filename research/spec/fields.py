"""Field types that read values the way people type them."""

import json
import math
import re
import shlex
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PlainSerializer,
    StrictStr,
    WithJsonSchema,
    alias_generators,
    model_validator,
)

from research._util.allowlist import Pattern
from research._util.base_model import Frozen
from research.errors import UsageError
from research.limits import ID_LENGTH, NAME_CHARS, NETWORK_HOSTS

ID_PATTERN = r"[a-z0-9]+(-[a-z0-9]+)*"
# Each key of each entry goes through these, and they are made of regular expressions.
to_camel = lru_cache(1024)(alias_generators.to_camel)
to_snake = lru_cache(1024)(alias_generators.to_snake)
_SWITCH_WORDS = ("true", "false", "yes", "no", "on", "off", "all", "none")


class Section(Frozen):
    """A part of a user's file. Keys are camelCase or snake_case, and an unknown one is an error."""

    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, extra="forbid", allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields and not (
                    to_snake(key) in cls.model_fields and key == to_camel(to_snake(key))
                ):
                    known = {to_camel(name).lower(): to_camel(name) for name in cls.model_fields}
                    near = get_close_matches(key.lower(), known, n=1, cutoff=0.6)
                    hint = f"did you mean {known[near[0]]!r}?" if near else f"use {', '.join(known.values())}"
                    raise ValueError(f"unknown key {key[:60]!r}; {hint}")
        return data


def is_id(text: str) -> bool:
    return len(text) <= ID_LENGTH and re.fullmatch(ID_PATTERN, text) is not None


def slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))


def _id(text: str) -> str:
    if not is_id(text):
        example = slug(text[:ID_LENGTH]) or "wal-journal"
        raise ValueError(f"must be kebab-case and at most {ID_LENGTH} characters, such as {example!r}")
    return text


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("cannot hold a NUL character")
    return text


def _number_as_text(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f'must be text; write "{json.dumps(value)}" in quotes')
    return str(value) if isinstance(value, int | float) else value


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("is no variable name; use letters, digits and underscores")
    if name == "RESEARCH_SEED":
        raise ValueError("is set by the harness; pass --seed to choose the seeds")
    return name


def words(line: str) -> list[str]:
    """Return the argument vector that does what a shell would do with this line."""
    return ["sh", "-c", line] if re.search(r"[|&;<>$*`\n]|^\w+=", line) else shlex.split(line)


def _vector(value: object) -> object:
    if isinstance(value, str):
        raise ValueError(f"must be an array of arguments, not one string; write {json.dumps(words(value))}")
    return value


def folded(value: object) -> object:
    return slug(value) if isinstance(value, str) else value


def _amount(value: object) -> float | str:
    """Parse an amount. A number stays a number, and a percentage becomes text in one spelling."""
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError('must be a number or a percentage, not below zero, such as 0.5 or "2%"')
    return f"{number:g}%" if text.endswith("%") else number


def seconds(value: object) -> float:
    """Parse a duration such as `90`, `"90s"`, `"20m"` or `"1h30m"`."""
    text = f"{value:.6f}" if isinstance(value, float) else str(value).strip().lower()
    part = r"(\d+(?:\.\d+)?) *(h|min|m|s|$) *"
    units = {"h": 3600, "min": 60, "m": 60, "s": 1, "": 1}
    total = sum(float(number) * units[unit] for number, unit in re.findall(part, text[:40]))
    if len(text) > 40 or not re.fullmatch(f"(?:{part})+", text) or not 0 < total < 10**9:
        raise ValueError('must be a time above zero, such as 90 (seconds), "20m" or "1h30m"')
    return total


def _size(value: object) -> object:
    if isinstance(value, int | float) and value < 2**20:
        raise ValueError(f'needs a unit, such as "{value}MB" or "{value}GB"')
    return value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


def is_loopback(pattern: Pattern) -> bool:
    """True if the pattern, inside a sandbox, would lead to the sandbox itself."""
    return not pattern.below and bool(re.fullmatch(r"localhost|127[.0-9]+|::1|0\.0\.0\.0", pattern.host))


def _host(text: str) -> str:
    typed = text.strip()
    if typed.lower() in _SWITCH_WORDS or typed == "*":
        raise ValueError(f"{typed!r} is no host; write true or false without quotes, or a list of hosts")
    # The URL itself is not quoted, since it can hold a password.
    if url := re.match(r"[\w+.-]+://(?:[^/?#]*@)?([^/?#]+)", typed):
        raise ValueError(f"takes hosts, not URLs; write {json.dumps(_host(url[1]))}")
    if len(several := typed.replace(",", " ").split()) > 1:
        raise ValueError(f"takes one host in each string; write {json.dumps(several[:5])[:300]}")
    try:
        pattern = Pattern.parse(typed)
    except UsageError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    if is_loopback(pattern) and not pattern.port:
        raise ValueError(
            f'{typed!r} would open every service of this machine; add a port, as in "{pattern}:8000"'
        )
    return str(pattern)


def _network(value: object) -> bool | tuple[str, ...]:
    """Parse a network setting. A list of hosts gets one spelling and one order, since it is sealed."""
    if isinstance(value, bool):
        return value
    hosts = [value] if isinstance(value, str) else value
    if not isinstance(hosts, list | tuple) or not all(isinstance(host, str) for host in hosts):
        raise ValueError('must be true, false or a list of hosts, such as ["example.org", "*.example.org"]')
    if len(hosts) > NETWORK_HOSTS:
        raise ValueError(f"has over {NETWORK_HOSTS} hosts; cover several with one *.example.org")
    return tuple(sorted(set(map(_host, hosts)))) or False


def _schema(*types: str) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types)})


OneOrMany = BeforeValidator(_listed)
Id = Annotated[StrictStr, AfterValidator(_id), Field(json_schema_extra={"pattern": f"^{ID_PATTERN}$"})]
Name = Annotated[StrictStr, Field(min_length=1, max_length=NAME_CHARS), AfterValidator(_no_nul)]
Word = Annotated[
    StrictStr, BeforeValidator(_number_as_text), AfterValidator(_no_nul), _schema("string", "number")
]
Variable = Annotated[StrictStr, AfterValidator(_variable)]
Command = Annotated[tuple[Word, ...], Field(min_length=1), BeforeValidator(_vector)]
Direction = Annotated[Literal["higher-is-better", "lower-is-better"], BeforeValidator(folded)]
Amount = Annotated[float | str, BeforeValidator(_amount)]
Network = Annotated[
    bool | tuple[str, ...],
    BeforeValidator(_network),
    WithJsonSchema(
        {"type": ["boolean", "string", "array"], "items": {"type": "string"}, "maxItems": NETWORK_HOSTS}
    ),
]
"""Network access: all, none, or these hosts. A list is truthy too, so test for all with `is True`."""
Seconds = Annotated[float, BeforeValidator(seconds), _schema("string", "number")]
Size = Annotated[
    ByteSize,
    Field(gt=0, lt=2**62),
    BeforeValidator(_size),
    PlainSerializer(lambda size: f"{size:d}B"),
    _schema("string", "integer"),
]
