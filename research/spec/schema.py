"""The queue's JSON Schema, for editors. Pydantic describes the long forms; the short ones are added here."""

import json
from typing import Any

from pydantic.alias_generators import to_snake

from research.spec.hypothesis import Hypothesis

_TEXT = {"type": "string"}
_WORDS = {"type": "array", "items": {"type": ["string", "number"]}}
_SHORT_FORMS: dict[str, list[dict[str, Any]]] = {
    "Metric": [_TEXT],
    "MetricsFrom": [_TEXT],
    "Setup": [_WORDS, {"type": "array", "items": _WORDS}],
    "Dimension": [_WORDS, {"$ref": "#/$defs/Range"}],
}
_ONE_OR_MANY = ("scenarios", "metrics", "tags", "protected", "mutable", "secrets", "regex")


def queue_schema() -> dict[str, Any]:
    entry = Hypothesis.model_json_schema()
    kinds = entry.pop("$defs") | {"Hypothesis": entry}
    entry["required"] = ["id", "description", "treatment"]  # The rest can be inherited.
    entry["properties"]["$schema"] = _TEXT
    entry["properties"]["data"] = {"anyOf": [entry["properties"]["data"], _WORDS, _TEXT]}
    kinds["Setup"]["properties"]["command"] = _WORDS
    del kinds["Setup"]["required"], kinds["MetricsFrom"]["required"]
    for name, kind in kinds.items():
        properties = kind["properties"]
        for key, value in list(properties.items()):
            if key in _ONE_OR_MANY:
                value = properties[key] = {"anyOf": [value, value.get("items", _TEXT)]}
            properties[to_snake(key)] = value
        if name in _SHORT_FORMS:
            kinds[name] = {"anyOf": [kind, *_SHORT_FORMS[name]]}
    one = {"$ref": "#/$defs/Hypothesis"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A queue of hypotheses",
        "anyOf": [{"type": "array", "items": one}, one],
        "$defs": kinds,
    }


if __name__ == "__main__":
    print(json.dumps(queue_schema(), indent=1))
