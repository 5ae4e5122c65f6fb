"""The ranking of the invariants that hold."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, get_args

from pydantic import BaseModel, Field, model_validator

from research._util.text import some
from research.agent.structured import candidates
from research.errors import MalformedInput, UsageError
from research.infer.verdicts import Invariant, Name, Rubric
from research.spec.problems import explaining, parse_json, read_text


class Weights(NamedTuple):
    importance: float = 0.8
    """The weight of the geometric mean of generalization and criticality."""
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
        importance = math.sqrt(rubric.generalization * rubric.criticality)
        parts = importance, rubric.distinguishability, rubric.visibility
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
        """Read scores as a model wrote them, perhaps with a fence or words around them."""
        with explaining(MalformedInput, f"{path}: "):
            return cls.model_validate(parse_json(max(candidates(read_text(path)), key=len), path))

    def by_name(self) -> dict[str, Rubric]:
        return {each.name: Rubric(**each.model_dump(exclude={"name"})) for each in self.scores}


def with_rubrics(invariants: Sequence[Invariant], rubrics: Mapping[str, Rubric]) -> list[Invariant]:
    """Give the invariants their rubrics. A score for one that does not hold is ignored."""
    if unknown := rubrics.keys() - {invariant.name for invariant in invariants}:
        raise MalformedInput(
            f"The scores name {some(sorted(unknown))}, which this inference lacks. Use the prompt's names."
        )
    return [
        each.model_copy(update={"rubric": rubrics[each.name]})
        if each.holds and each.name in rubrics
        else each
        for each in invariants
    ]


def ranked(invariants: Sequence[Invariant], weights: Weights) -> list[Invariant]:
    """Order by score, then by mutants caught. A cluster's first member with a verdict stands for the others."""
    order = get_args(Name)
    scored = [
        each.model_copy(update={"score": weights.score(each.rubric) if each.rubric else None})
        for each in invariants
    ]
    scored.sort(
        key=lambda e: (order.index(e.verdict), e.score is None, -(e.score or 0), -len(e.mutants_caught))
    )
    first: dict[tuple[int, str], Invariant] = {}
    found, places = [], itertools.count(1)
    for each in scored:
        if (leader := first.get((each.cluster, each.verdict))) is None:
            place = next(places) if each.holds else None
            each = first[each.cluster, each.verdict] = each.model_copy(update={"rank": place})
        else:
            each = each.model_copy(update={"duplicate_of": leader.name})
        found.append(each)
    return found
