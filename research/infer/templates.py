"""The proposer that needs no model: monitors of five shapes, over the events that the system emits."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from research._util.base_model import Frozen
from research.infer.candidates import CandidateInvariant, Formula
from research.infer.events import EventType, Field
from research.infer.language.declarations import COLLECTIONS, PProgram
from research.llm.prompts import prompt

MOST = 400
_MOST_EVENTS = 100
_KEYS = ("int", "string", "machine")
_EARLIER = "index(a) < index(b)"
_CATEGORIES = {
    "unique": "uniqueness",
    "precedes": "precedence",
    "grows": "monotonicity",
    "agree": "agreement",
    "exclusive": "agreement",
    "quorum": "quorum",
}


class TemplateCandidates(Frozen):
    items: list[CandidateInvariant]
    is_cut: bool
    """True if the templates would have given more."""


def propose(program: PProgram) -> TemplateCandidates:
    """Return the first `MOST` candidates, for which the shapes take turns."""
    emitted = [name for name in program.events[1:] if name in program.emitted]
    events = [EventType(name, program.payload(name)) for name in emitted[:_MOST_EVENTS]]
    shapes = [shape(events) for shape in (_precedence, _uniqueness, _monotonicity, _agreement)]
    turns = itertools.chain.from_iterable(itertools.zip_longest(*shapes, _quorum(events, program)))
    found = list(itertools.islice(filter(None, turns), MOST + 1))
    return TemplateCandidates(items=found[:MOST], is_cut=len(found) > MOST or len(emitted) > _MOST_EVENTS)


def _candidate(
    template: str, intent: str, formula: Formula, **parts: EventType | Field | str | None
) -> CandidateInvariant:
    """Make one candidate. The `parts` fill the template, and name the candidate."""
    events = {side: part for side, part in parts.items() if isinstance(part, EventType)}
    words = " ".join([template.title(), *(str(part) for part in parts.values() if part)])
    name = "_".join(re.findall(r"[A-Za-z0-9]+", words))[:200]
    guards = [f"{side}{event.guard[0]} == {event.guard[1]}" for side, event in events.items() if event.guard]
    return CandidateInvariant(
        name=name,
        intent=intent,
        category=_CATEGORIES[template],
        provenance="template",
        observes=tuple(dict.fromkeys(event.name for event in events.values())),
        spec_code=prompt(__package__, f"{template}.p", name=name, intent=intent, **parts),
        formula=formula.model_copy(update={"guards": (*formula.guards, *guards)}),
    )


def _formula(quantifiers: list[str], guards: list[str], relations: list[str], **more: Any) -> Formula:
    uses_index = _EARLIER in (*guards, *relations)
    terms = {"quantifiers": quantifiers, "guards": guards, "relations": relations}
    return Formula.model_validate(terms | more | {"uses_index": uses_index})


def _shared(a: EventType, b: EventType) -> list[tuple[Field, Field]]:
    return [(one, other) for one in a.of_kind(*_KEYS) for other in b.of_kind(*_KEYS) if one.matches(other)]


def _uniqueness(events: list[EventType]) -> Iterator[CandidateInvariant]:
    for size, a in itertools.product((1, 2), events):
        for keys in itertools.combinations(a.of_kind(*_KEYS), size):
            intent = f"No two {a} have the same {' and '.join(map(str, keys))}."
            differ = " || ".join(f"a{key.path} != b{key.path}" for key in keys)
            formula = _formula([f"forall a, b: {a.name}"], ["a is not b"], [differ])
            yield _candidate(
                "unique", intent, formula, a=a, key=keys[0], second=keys[1] if size > 1 else None
            )


def _precedence(events: list[EventType]) -> Iterator[CandidateInvariant]:
    pairs = [(a, b) for x, y in itertools.permutations(events, 2) for a in x.variants() for b in y.variants()]
    for a, b in sorted(pairs, key=lambda pair: bool(pair[0].guard) + bool(pair[1].guard)):
        quantifiers, links = [f"forall b: {b.name}", f"exists a: {a.name}"], _shared(a, b)
        for many in b.of_kind("set", "seq"):
            element = Field("", many.type.fields["0"])
            links += [(one, many) for one in a.of_kind(*_KEYS) if one.matches(element)]
        for key, other in links:
            relation = "is in" if other.type.kind in COLLECTIONS else "is"
            is_same = relation == "is" and key.path == other.path
            link = f"with the same {key}" if is_same else f"whose {key} {relation} its {other}"
            intent = f"Every {b} comes after an {a} {link}."
            formula = _formula(quantifiers, [], [_EARLIER, f"a{key.path} matches b{other.path}"])
            yield _candidate("precedes", intent, formula, a=a, key=key, b=b, other=other)
        if not (links or a.guard or b.guard):
            intent, formula = f"Every {b} comes after an {a}.", _formula(quantifiers, [], [_EARLIER])
            yield _candidate("precedes", intent, formula, a=a, key=None, b=b, other=None)


def _monotonicity(events: list[EventType]) -> Iterator[CandidateInvariant]:
    for a in events:
        for value in a.of_kind("int", "float"):
            for key in (None, *(key for key in a.of_kind(*_KEYS) if key != value)):
                intent = f"The {value} of {a} never decreases{f' for one {key}' if key else ''}."
                guards = [_EARLIER, *([f"a{key.path} == b{key.path}"] if key else [])]
                formula = _formula([f"forall a, b: {a.name}"], guards, [f"a{value.path} <= b{value.path}"])
                yield _candidate("grows", intent, formula, a=a, value=value, key=key)


def _agreement(events: list[EventType]) -> Iterator[CandidateInvariant]:
    for a in events:
        yield from _agreement_within(a)
    for a, b in itertools.combinations(events, 2):
        yield from _agreement_between(a, b)


def _agreement_within(a: EventType) -> Iterator[CandidateInvariant]:
    for key, value in itertools.product((None, *a.of_kind(*_KEYS)), a.of_kind(*_KEYS, "enum", "bool")):
        if key != value:
            intent = f"All {a}{f' with the same {key}' if key else ''} agree on {value}."
            guards = [f"a{key.path} == b{key.path}"] if key else []
            formula = _formula([f"forall a, b: {a.name}"], guards, [f"a{value.path} == b{value.path}"])
            yield _candidate("agree", intent, formula, a=a, key=key, value=value, b=None)


def _agreement_between(a: EventType, b: EventType) -> Iterator[CandidateInvariant]:
    both = [f"forall a: {a.name}", f"forall b: {b.name}"]
    values = [(v, w) for v in a.of_kind(*_KEYS, "enum", "bool") for w in b.fields if v.matches(w)]
    for key, other in _shared(a, b):
        for value, theirs in (pair for pair in values if pair[0] != key and pair[1] != other):
            intent = f"{a} and {b} with the same {key} agree on {value}."
            formula = _formula(both, [f"a{key.path} == b{other.path}"], [f"a{value.path} == b{theirs.path}"])
            yield _candidate(
                "agree", intent, formula, a=a, key=key, value=value, b=b, other=other, theirs=theirs
            )
        intent = f"No {key} of an {a} is also the {other} of an {b}."
        formula = _formula(both, [], [f"a{key.path} != b{other.path}"])
        yield _candidate("exclusive", intent, formula, a=a, key=key, b=b, other=other)


def _sizes(events: list[EventType], program: PProgram) -> Iterator[tuple[EventType, Field]]:
    """Yield the fields that may say how many voters there are."""
    for event in events:
        if program.emitted[event.name] == "announce" or re.search("(?i)init|config|setup", event.name):
            for field in event.fields:
                is_count = len(event.fields) == 1 or re.match(r"(?i)n$|num|.*(count|size)", field.name)
                if field.type.kind in COLLECTIONS or (field.type.kind == "int" and is_count):
                    yield event, field


def _quorum(events: list[EventType], program: PProgram) -> Iterator[CandidateInvariant]:
    sizes = list(_sizes(events, program))
    configs = {config.name for config, _ in sizes}
    for x, y in itertools.permutations([event for event in events if event.name not in configs], 2):
        for a, b, (key, other) in itertools.product(x.variants(), y.variants(), _shared(x, y)):
            voters = [f for f in a.of_kind("machine", "int") if f != key and key.type.kind != "machine"][:1]
            for voter, (config, size), share in itertools.product(voters, sizes, ("all", "most")):
                who = f"{share} of the {size} in {config}"
                intent = f"Every {b} comes after an {a} for its {other} from {who}, counted by {voter}."
                formula = _formula(
                    [f"forall b: {b.name}", f"exists a: {a.name}"],
                    [],
                    [_EARLIER, f"a{key.path} == b{other.path}"],
                    sc=f"count(a{voter.path}) {'>=' if share == 'all' else '> 1/2 *'} {size}",
                    config_event=config.name,
                )
                votes: dict[str, Any] = {"share": share, "a": a, "key": key, "voter": voter}
                yield _candidate(
                    "quorum", intent, formula, **votes, b=b, other=other, config=config, size=size
                )
