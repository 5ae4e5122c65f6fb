"""The order of what holds, and what to do about the rest."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, get_args

from pydantic import BaseModel, Field, ValidationError, model_validator

from research.agent.structured import candidates
from research.errors import MalformedInput, UsageError
from research.infer.exploring import is_violation
from research.infer.verdicts import Invariant, Name, Outcome, Rubric
from research.spec.problems import explain, parse_json, read_text
from research.text import some

_GROUNDS = 3


class Weights(NamedTuple):
    importance: float = 0.8
    """Of the geometric mean of generalization and criticality."""
    distinguishability: float = 0.2
    visibility: float = 0.0

    @classmethod
    def parse(cls, given: str | Sequence[float] | None) -> Self:
        try:
            values = [
                float(part) for part in (given.split(",") if isinstance(given, str) else given or cls())
            ]
        except ValueError:
            values = []
        if len(values) not in (2, 3) or not all(0 <= value < math.inf for value in values) or not sum(values):
            raise UsageError(
                "Weights are two or three numbers that are not negative, such as 0.8,0.2 or 0.6,0.2,0.2."
            )
        return cls(*values)

    def score(self, rubric: Rubric) -> float:
        parts = (
            math.sqrt(rubric.generalization * rubric.criticality),
            rubric.distinguishability,
            rubric.visibility,
        )
        return sum(weight * part for weight, part in zip(self, parts, strict=True))


class Scored(Rubric):
    name: str


class Scores(BaseModel):
    scores: Annotated[list[Scored], Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _bare_array(cls, data: Any) -> Any:
        return {"scores": data} if isinstance(data, list) else data

    @classmethod
    def read(cls, path: Path) -> Self:
        """As a model wrote it, with a fence or words around it."""
        try:
            return cls.model_validate(parse_json(max(candidates(read_text(path)), key=len), path))
        except ValidationError as error:
            raise MalformedInput(f"{path}: {explain(error)}") from None

    def by_name(self) -> dict[str, Rubric]:
        return {each.name: Rubric(**each.model_dump(exclude={"name"})) for each in self.scores}


def applied(invariants: Sequence[Invariant], rubrics: Mapping[str, Rubric]) -> list[Invariant]:
    """A score for what does not hold is ignored: no opinion can lift it."""
    if unknown := rubrics.keys() - {invariant.name for invariant in invariants}:
        raise MalformedInput(
            f"The scores name {some(sorted(unknown))}, which this run lacks. Use the prompt's names."
        )
    return [
        each.model_copy(update={"rubric": rubrics[each.name]})
        if each.holds and each.name in rubrics
        else each
        for each in invariants
    ]


def rank(invariants: Sequence[Invariant], weights: Weights) -> list[Invariant]:
    """By score, then by the mutants caught. The first member of a cluster with its verdict stands for the others."""
    order = get_args(Name)
    scored = [
        each.model_copy(update={"score": weights.score(each.rubric) if each.rubric else None})
        for each in invariants
    ]
    scored.sort(
        key=lambda e: (order.index(e.verdict), e.score is None, -(e.score or 0), -len(e.mutants_caught))
    )
    first: dict[tuple[int, str], Invariant] = {}
    ranked, places = [], 0
    for each in scored:
        if (leader := first.get((each.cluster, each.verdict))) is None:
            places += each.holds
            each = first[each.cluster, each.verdict] = each.model_copy(
                update={"rank": places if each.holds else None}
            )
        else:
            each = each.model_copy(update={"duplicate_of": leader.name})
        ranked.append(each)
    return ranked


def judged(invariant: Invariant, held_before: Collection[str]) -> Invariant:
    """By rule. The confidences order the rules by their strength, and are no measured rates."""
    if invariant.judged_by not in (None, "rule") or (found := _by_rule(invariant, held_before)) is None:
        return invariant
    grounds = (
        tuple((invariant.counterexample or "").split("\n")[-_GROUNDS:]) if invariant.counterexample else ()
    )
    fields = dict(
        zip(("classification", "confidence", "development_action", "explanation"), found, strict=True)
    )
    return invariant.model_copy(update=fields | {"cex_grounding": grounds, "judged_by": "rule"})


def _by_rule(
    invariant: Invariant, held_before: Collection[str]
) -> tuple[str | None, float | None, str, str | None] | None:
    if invariant.holds:
        return None, None, "add-to-tests", None
    if invariant.verdict == "VACUOUS":
        return None, None, "drop-vacuous", None
    if invariant.owner == "sut":
        return "bug", 0.95, "debug-bug", "The project fails like this without any candidate."
    if invariant.verdict != "FAILS":
        return None
    if not objects(invariant):
        return "monitor-bug", 0.9, "drop-spurious", "The monitor breaks before it can object to anything."
    if invariant.spec_code in held_before:
        return "bug", 0.9, "debug-bug", "It held on an earlier state of this project."
    if invariant.provenance != "template":
        return (
            "bug",
            0.5,
            "debug-bug",
            "Someone meant the system to have this property. Read the counterexample.",
        )
    if (invariant.failed_at or 0) > 100:
        return (
            "bug",
            0.3,
            "debug-bug",
            "It is only a template's guess, but one that nearly all schedules keep.",
        )
    return "spurious", 0.8, "drop-spurious", "It is a template's guess, and ordinary schedules break it."


def objects(outcome: Outcome) -> bool:
    return is_violation((outcome.counterexample or "").rpartition("\nThen: ")[2].removeprefix("Then: "))
