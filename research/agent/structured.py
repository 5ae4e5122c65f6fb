"""Structured output: the schema that a model is shown, and the parser of its answer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from research._util.text import brief

Parsed = TypeVar("Parsed", bound=BaseModel)

_OPENER = re.compile(r"""\{\s*(?:["'}]|//|\w+\s*:)|\[\s*[\[\]{"0-9-]""")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.DOTALL)
_DEPTH_CHANGE = {"{": 1, "[": 1, "}": -1, "]": -1}
_FENCE = re.compile(r"```[A-Za-z]*\s*$")


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    """Return the model's JSON schema without titles, which repeat the names and cost tokens."""
    schema = model.model_json_schema(schema_generator=_Untitled)
    schema.pop("title", None)
    return schema


def problems(error: ValidationError, limit: int = 10) -> str:
    found = error.errors(include_url=False, include_input=False)
    lines = [": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"]])) for e in found[:limit]]
    more = f"; and {len(found) - limit} more" if len(found) > limit else ""
    return "; ".join(brief(line, 400) for line in lines) + more


def candidates(text: str) -> list[str]:
    """Return the parts of a reply that may be its JSON: the fenced values if there are any, or else all."""
    thoughts, closed, rest = text.partition("</think>")
    if thoughts.lstrip().startswith("<think>"):
        text = rest if closed else ""
    spans = list(_outermost(text))
    fenced = [(start, end) for start, end in spans if _FENCE.search(text[max(0, start - 40) : start])]
    values = [text[start:end] for start, end in fenced or spans]
    return values or [text.strip().strip("`").removeprefix("json")]


def _outermost(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of the outermost JSON values. An inner one could pass for a broken whole."""
    end = 0
    while opener := _OPENER.search(text, end):
        depth, end = 0, len(text)
        for token in _TOKEN.finditer(text, opener.start()):
            depth += _DEPTH_CHANGE.get(token[0], 0)
            if depth == 0:
                end = token.end()
                break
        yield opener.start(), end


def parse(text: str, output: type[Parsed]) -> Parsed:
    """Return the one answer in the text. Otherwise raise ValueError with a message for the model."""
    with suppress(ValidationError):
        return output.model_validate_json(text)
    found = candidates(text)
    # An aside such as {} is no answer, though it fits any schema whose fields all have defaults.
    names = [field.alias or name for name, field in output.model_fields.items()]
    *earlier, last = [each for each in found if any(f'"{name}"' in each for name in names)] or found
    try:
        answer = output.model_validate_json(last)
    except ValidationError as error:
        raise ValueError(problems(error)) from None
    for other in set(earlier):
        try:
            differs = output.model_validate_json(other) != answer
        except ValidationError:
            continue  # A sketch of the form, or the schema itself.
        if differs:
            raise ValueError("it holds several different answers")
    return answer
