"""JSON out of a model's text, and schemas for it to follow."""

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
_FENCE = re.compile(r"```[A-Za-z]*\s*$")


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    """Without the titles, which repeat the names and cost tokens."""
    schema = model.model_json_schema(schema_generator=_Untitled)
    schema.pop("title", None)
    return schema


def problems(error: ValidationError, limit: int = 10) -> str:
    found = error.errors(include_url=False, include_input=False)
    lines = [
        ": ".join(filter(None, [".".join(map(str, each["loc"])), each["msg"]])) for each in found[:limit]
    ]
    more = f"; and {len(found) - limit} more" if len(found) > limit else ""
    return "; ".join(brief(line, 400) for line in lines) + more


def candidates(text: str) -> list[str]:
    """What may be the JSON that was meant: the fenced values if there are any, or else all."""
    thoughts, closed, rest = text.partition("</think>")
    if thoughts.lstrip().startswith("<think>"):
        text = rest if closed else ""
    spans = list(_outermost(text))
    fenced = [(start, end) for start, end in spans if _FENCE.search(text[max(0, start - 40) : start])]
    return [text[start:end] for start, end in fenced or spans] or [
        text.strip().strip("`").removeprefix("json")
    ]


def _outermost(text: str) -> Iterator[tuple[int, int]]:
    """Never a value inside another one, which could pass for the whole when the whole is broken."""
    end = 0
    while opener := _OPENER.search(text, end):
        depth, end = 0, len(text)
        for token in _TOKEN.finditer(text, opener.start()):
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
            if depth == 0:
                end = token.end()
                break
        yield opener.start(), end


def parse(text: str, output: type[Parsed]) -> Parsed:
    """Raises ValueError, with words for the model, unless the text holds exactly one answer."""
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
