"""The proposer that needs no model: monitors of five shapes, over the events that the system emits."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from research.infer.candidates import Candidate, Formula
from research.infer.language.declarations import COLLECTIONS, Program, Type
from research.prompting import prompt

MOST = 400
_KEYS = ("int", "string", "machine")
_MOST_VALUES = 4


@dataclass(frozen=True)
class Field:
    path: str
    """Such as `.trans.id`, or nothing for the whole payload."""
    type: Type

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def declared(self) -> str:
        return "machine" if self.type.kind == "machine" else self.type.text

    def matches(self, other: "Field") -> bool:
        """Machines are the same thing under any name."""
        is_alike = self.type.kind == other.type.kind and self.type.values == other.type.values
        return is_alike and (
            self.type.kind == "machine" or not (self.name and other.name) or self.name == other.name
        )


@dataclass(frozen=True)
class Event:
    """Or those of its occurrences in which a field has some value."""

    name: str
    payload: Type | None
    guard: tuple[str, str] | None = None

    @property
    def fields(self) -> list[Field]:
        return list(_fields("", self.payload)) if self.payload else []

    def of_kind(self, *kinds: str) -> list[Field]:
        return [field for field in self.fields if field.type.kind in kinds]

    def variants(self) -> list["Event"]:
        choices = [(f.path, f.type.values or ("true", "false")) for f in self.of_kind("enum", "bool")]
        guards = [(path, value) for path, values in choices[:2] for value in values[:_MOST_VALUES]]
        return [self, *(Event(self.name, self.payload, guard) for guard in guards)]

    def __str__(self) -> str:
        return (
            f"{self.name} with {self.guard[0][1:] or 'payload'} {self.guard[1]}" if self.guard else self.name
        )


def _fields(path: str, kind: Type) -> Iterator[Field]:
    if kind.kind != "tuple":
        yield Field(path, kind)
    for name, inner in kind.fields.items() if kind.kind == "tuple" and path.count(".") < 2 else ():
        yield from _fields(f"{path}.{name}", inner)


def _word(field: Field) -> str:
    return field.path[1:] or "payload"


def _candidate(shape: str, category: str, intent: str, formula: Formula, **parts: Any) -> Candidate:
    events = [part for part in parts.values() if isinstance(part, Event)]
    labels = [_word(part) if isinstance(part, Field) else str(part) for part in parts.values() if part]
    name = "_".join(re.findall(r"[A-Za-z0-9]+", " ".join([shape.title(), *labels]).replace(" with ", " ")))[
        :200
    ]
    guards = [
        f"{side}{e.guard[0]} == {e.guard[1]}" for side, e in parts.items() if isinstance(e, Event) and e.guard
    ]
    return Candidate(
        name=name,
        intent=intent,
        category=category,
        provenance="template",
        observes=tuple(dict.fromkeys(event.name for event in events)),
        spec_code=prompt(__package__, f"{shape}.p", name=name, intent=intent, **parts),
        formula=formula.model_copy(update={"guards": (*formula.guards, *guards)}),
    )


def _shared(a: Event, b: Event) -> list[tuple[Field, Field]]:
    return [(one, other) for one in a.of_kind(*_KEYS) for other in b.of_kind(*_KEYS) if one.matches(other)]


def _uniqueness(events: list[Event]) -> Iterator[Candidate]:
    for size in (1, 2):
        for a in events:
            for keys in itertools.combinations(a.of_kind(*_KEYS), size):
                intent = f"No two {a} have the same {' and '.join(map(_word, keys))}."
                formula = _formula(
                    [f"forall a, b: {a.name}"],
                    ["a is not b"],
                    [" || ".join(f"a{k.path} != b{k.path}" for k in keys)],
                )
                yield _candidate(
                    "unique",
                    "uniqueness",
                    intent,
                    formula,
                    a=a,
                    key=keys[0],
                    second=keys[1] if keys[1:] else None,
                )


def _precedence(events: list[Event]) -> Iterator[Candidate]:
    pairs = [(a, b) for x, y in itertools.permutations(events, 2) for a in x.variants() for b in y.variants()]
    for a, b in sorted(pairs, key=lambda pair: bool(pair[0].guard) + bool(pair[1].guard)):
        keyed: list[tuple[Field | None, Field | None]] = [*_shared(a, b)]
        for many in b.of_kind("set", "seq"):
            keyed += [
                (one, many) for one in a.of_kind(*_KEYS) if one.matches(Field("", many.type.fields["0"]))
            ]
        for one, other in keyed or ([] if a.guard or b.guard else [(None, None)]):
            same = (
                f" whose {_word(one)} is {'in ' * (other.type.kind in COLLECTIONS)}its {_word(other)}"
                if one and other
                else ""
            )
            relations = [
                "index(a) < index(b)",
                *([f"a{one.path} matches b{other.path}"] if one and other else []),
            ]
            formula = _formula([f"forall b: {b.name}", f"exists a: {a.name}"], [], relations, uses_index=True)
            yield _candidate(
                "precedes",
                "precedence",
                f"Every {b} comes after an {a}{same}.",
                formula,
                a=a,
                key=one,
                b=b,
                other=other,
            )


def _monotonicity(events: list[Event]) -> Iterator[Candidate]:
    for a in events:
        for value in a.of_kind("int", "float"):
            for key in (None, *(key for key in a.of_kind(*_KEYS) if key != value)):
                intent = (
                    f"The {_word(value)} of {a} never decreases{f' for one {_word(key)}' if key else ''}."
                )
                guards = ["index(a) < index(b)", *([f"a{key.path} == b{key.path}"] if key else [])]
                formula = _formula(
                    [f"forall a, b: {a.name}"], guards, [f"a{value.path} <= b{value.path}"], uses_index=True
                )
                yield _candidate("grows", "monotonicity", intent, formula, a=a, value=value, key=key)


def _agreement(events: list[Event]) -> Iterator[Candidate]:
    for a, b in sorted(
        itertools.combinations_with_replacement(events, 2), key=lambda pair: pair[0] != pair[1]
    ):
        values = [
            (v, w)
            for v in a.of_kind(*_KEYS, "enum", "bool")
            for w in b.fields
            if v.matches(w) and (a != b or v == w)
        ]
        who, all_of = (
            (f"All {a}" if a == b else f"{a} and {b}"),
            [f"forall a: {a.name}", f"forall b: {b.name}"],
        )
        for key, other in [(None, None), *(pair for pair in _shared(a, b) if a != b or pair[0] == pair[1])]:
            same, guards = (
                (f" with the same {_word(key)}", [f"a{key.path} == b{other.path}"])
                if key and other
                else ("", [])
            )
            for value, theirs in (
                pair for pair in values if pair[0] != key and pair[1] != other and (key or a == b)
            ):
                formula = _formula(all_of, guards, [f"a{value.path} == b{theirs.path}"])
                parts = {
                    "a": a,
                    "key": key,
                    "value": value,
                    "b": None if a == b else b,
                    "other": None if a == b else other,
                }
                yield _candidate(
                    "agree",
                    "agreement",
                    f"{who}{same} agree on {_word(value)}.",
                    formula,
                    **parts,
                    theirs=None if a == b else theirs,
                )
            if key and other and a != b:
                formula = _formula(all_of, [], [f"a{key.path} != b{other.path}"])
                yield _candidate(
                    "exclusive",
                    "agreement",
                    f"There is never both {a} and {b}{same}.",
                    formula,
                    a=a,
                    key=key,
                    b=b,
                    other=other,
                )


def _quorum(events: list[Event], program: Program) -> Iterator[Candidate]:
    settings = [
        e
        for e in events
        if program.emitted[e.name] == "announce" or re.search("(?i)init|config|setup", e.name)
    ]
    sizes = [(e, f) for e in settings for f in e.fields if f.type.kind in COLLECTIONS or _is_count(e, f)]
    for x, y in itertools.permutations([e for e in events if e not in [config for config, _ in sizes]], 2):
        for a, b, (key, other) in itertools.product(x.variants(), y.variants(), _shared(x, y)):
            voters = [f for f in a.of_kind("machine", "int") if f != key and key.type.kind != "machine"][:1]
            for voter, (config, size), share in itertools.product(voters, sizes, ("all", "most")):
                intent = f"Every {b} comes after {a} for its {_word(other)} from {share} of "
                intent += f"the {_word(size)} in {config}, by {_word(voter)}."
                sc = f"count(a{voter.path}) {'>=' if share == 'all' else '> 1/2 *'} {_word(size)}"
                relations = ["index(a) < index(b)", f"a{key.path} == b{other.path}"]
                formula = _formula(
                    [f"forall b: {b.name}", f"exists a: {a.name}"],
                    [],
                    relations,
                    uses_index=True,
                    sc=sc,
                    config_event=config.name,
                )
                yield _candidate(
                    "quorum",
                    "quorum",
                    intent,
                    formula,
                    share=share,
                    a=a,
                    key=key,
                    voter=voter,
                    b=b,
                    other=other,
                    config=config,
                    size=size,
                )


def _is_count(event: Event, field: Field) -> bool:
    return field.type.kind == "int" and (
        len(event.fields) == 1 or bool(re.match(r"(?i)n$|num|.*(count|size)", field.name))
    )


def _formula(quantifiers: list[str], guards: list[str], relations: list[str], **more: Any) -> Formula:
    return Formula(quantifiers=tuple(quantifiers), guards=tuple(guards), relations=tuple(relations), **more)


def propose(program: Program, most: int = MOST) -> tuple[list[Candidate], bool]:
    """The shapes take turns. Also says whether there would have been more."""
    events = [Event(name, program.payload(name)) for name in program.events[1:] if name in program.emitted][
        :100
    ]
    shapes = [
        _precedence(events),
        _uniqueness(events),
        _monotonicity(events),
        _agreement(events),
        _quorum(events, program),
    ]
    turns = (candidate for turn in itertools.zip_longest(*shapes) for candidate in turn if candidate)
    found = list(itertools.islice(turns, most + 1))
    return found[:most], len(found) > most
