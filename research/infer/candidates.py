"""A candidate invariant, from any proposer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    StrictBool,
    StrictStr,
    ValidationError,
    model_validator,
)

from research import limits
from research._util.base_model import Frozen, canonical
from research._util.text import brief
from research.errors import MalformedInput
from research.spec.fields import Name, OneOrMany, Section
from research.spec.problems import explain, parse_json, read_text

GATE_PREFIX = "static-gate: "


def _whole_characters(value: object) -> object:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


Source = Annotated[
    StrictStr, BeforeValidator(_whole_characters), Field(min_length=1, max_length=limits.MONITOR_CHARS)
]
Terms = Annotated[tuple[JsonValue, ...], OneOrMany]


class _Lenient(Section):
    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value not in (None, "")}


class Formula(_Lenient):
    quantifiers: Terms = ()
    guards: Terms = ()
    relations: Terms = ()
    sc: Annotated[JsonValue, Field(description="For a quorum, how many must exist.")] = None
    config_event: Annotated[
        StrictStr | None, Field(description="The event that says how many there are.")
    ] = None
    uses_index: Annotated[StrictBool, Field(description="Whether it speaks of the order of events.")] = False

    @property
    def key(self) -> str | None:
        """A key that is equal for the same property in any order and spacing, or `None` if it claims nothing."""
        if not self.relations and self.sc is None:
            return None
        terms = [sorted(map(_without_spaces, part)) for part in (self.guards, self.relations)]
        return _without_spaces([self.quantifiers, terms, self.sc, self.config_event, self.uses_index])


def _without_spaces(term: object) -> str:
    return "".join(canonical(term).split())


class CandidateInvariant(_Lenient):
    name: Name
    intent: Annotated[StrictStr, Field(max_length=4000, description="The property, in one sentence.")] = ""
    category: Name | None = None
    provenance: Name | None = None
    observes: Annotated[tuple[Annotated[Name, AfterValidator(str.strip)], ...], OneOrMany] = ()
    spec_code: Annotated[Source, Field(description="One P spec monitor.")]
    canary: Annotated[
        Source | None, Field(description="A variant that must fail if the property is exercised.")
    ] = None
    formula: Formula = Formula()


class CandidateEntry(Frozen):
    """A candidate, or what is wrong with it."""

    name: str
    source: str
    candidate: CandidateInvariant | None = None
    problem: str | None = None


def entries(elements: Sequence[Any], source: str) -> list[CandidateEntry]:
    found = []
    for position, element in enumerate(elements, 1):
        name = element.get("name") if isinstance(element, dict) else None
        label = brief(name, 100) if isinstance(name, str) and name.strip() else f"entry-{position}"
        try:
            candidate, problem = CandidateInvariant.model_validate(element), None
        except ValidationError as error:
            candidate, problem = None, f"{GATE_PREFIX}{source}, entry {position}: {explain(error)}."
        found.append(CandidateEntry(name=label, source=source, candidate=candidate, problem=problem))
    return found


def read(path: Path) -> list[CandidateEntry]:
    data = parse_json(read_text(path), path)
    if not isinstance(data, list | dict):
        raise MalformedInput(f"{path} must hold an array of candidates, in [ and ].")
    if len(data) > limits.MONITORS:
        raise MalformedInput(f"{path} has over {limits.MONITORS:,} candidates. Split it.")
    return entries(data if isinstance(data, list) else [data], path.name)
