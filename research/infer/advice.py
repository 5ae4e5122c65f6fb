"""A model's part: candidates through four lenses, repairs, the rubric, and a reading of failures."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, SkipValidation, model_validator

from research._util.progress import say
from research._util.text import brief
from research._util.threads import concurrently
from research.agent import ModelError
from research.agent.toolbox import file_tools
from research.errors import OverBudget
from research.infer import briefing, candidates, rank
from research.infer.candidates import CandidateEntry, CandidateInvariant, Source
from research.infer.items import Item
from research.infer.sources import Sources, tree_of
from research.infer.verdicts import Classification, Invariant, Rubric, Share
from research.llm.adviser import Adviser
from research.llm.prompts import prompt
from research.spec.fields import OneOrMany
from research.workspace import trees

EACH_LENS = 5
MOST_JUDGED = 20
_SCORED_TOGETHER = 25
_DOWN = ("unreachable", "timeout", "auth", "server", "rate-limited")
M = TypeVar("M", bound=BaseModel)


class Proposed(BaseModel):
    candidates: list[SkipValidation[CandidateInvariant]]

    @model_validator(mode="before")
    @classmethod
    def _bare_array(cls, data: Any) -> Any:
        return (
            {"candidates": data}
            if isinstance(data, list) and any(isinstance(d, dict) for d in data)
            else data
        )


class Repaired(BaseModel):
    spec_code: Annotated[Source, Field(alias="specCode")]


class FailureReply(BaseModel):
    classification: Classification
    confidence: Share
    cex_grounding: Annotated[list[str], OneOrMany] = []
    explanation: str = ""


@dataclass
class Advice:
    adviser: Adviser
    sources: Sources
    meanwhile: Callable[[], None]
    is_down: bool = False

    @cached_property
    def _briefing(self) -> str:
        return briefing.of(self.sources, self.adviser.room(briefing.ROOM))

    def _ask_each(
        self, texts: Sequence[str], output: type[M], what: str, *, with_tools: bool = False
    ) -> list[M | None]:
        """Trouble with the model is said once, and stops nothing else."""
        tools = file_tools(trees.folder(tree_of(self.sources.with_docs()))) if with_tools else ()
        troubles: list[str] = []

        def ask(text: str) -> M | None:
            try:
                return (
                    None
                    if self.is_down
                    else self.adviser.ask(prompt(__package__, "system.md"), text, output, tools)
                )
            except (ModelError, OverBudget) as error:
                self.is_down |= getattr(error, "kind", None) in _DOWN
                troubles.append(str(error))
                return None

        answers = concurrently(ask, texts, meanwhile=self.meanwhile)
        if troubles:
            say(f"{answers.count(None)} of {len(texts)} requests for {what} gave nothing. {troubles[0]}")
        return answers

    def propose(self) -> list[CandidateEntry]:
        lenses = tomllib.loads(files(__package__).joinpath("prompts/lenses.toml").read_text())
        texts = [
            prompt(__package__, "propose.md", briefing=self._briefing, lens=lens, n=EACH_LENS)
            for lens in lenses.values()
        ]
        entries = []
        for name, answer in zip(
            lenses, self._ask_each(texts, Proposed, "candidates", with_tools=True), strict=True
        ):
            given: list[Any] = answer.candidates[: 10 * EACH_LENS] if answer else []
            own = [
                {"category": name} | c | {"provenance": f"model:{name}"} if isinstance(c, dict) else c
                for c in given
            ]
            entries += candidates.entries(own, f"model:{name}")
        return entries

    def repair(self, items: Sequence[Item]) -> list[str | None]:
        texts = [
            prompt(
                __package__,
                "repair.md",
                briefing=self._briefing,
                intent=item.entry.candidate.intent if item.entry.candidate else "",
                code=item.code,
                detail=item.outcome.detail if item.outcome else "",
            )
            for item in items
        ]
        return [answer.spec_code if answer else None for answer in self._ask_each(texts, Repaired, "repairs")]

    def rubrics(self, invariants: Sequence[Invariant]) -> dict[str, Rubric]:
        batches = [
            invariants[start : start + _SCORED_TOGETHER]
            for start in range(0, len(invariants), _SCORED_TOGETHER)
        ]
        answers = self._ask_each(
            [briefing.rubric(self._briefing, batch) for batch in batches], rank.Scores, "scores"
        )
        return {
            each.name: found[each.name].model_copy(update={"reason": brief(found[each.name].reason, 1000)})
            for batch, answer in zip(batches, answers, strict=True)
            for found in [answer.by_name() if answer else {}]
            for each in batch
            if each.name in found
        }

    def judged(self, invariants: Sequence[Invariant]) -> list[Invariant]:
        """Only where the rules can but guess, the likeliest bugs first. It changes no verdict and no owner."""
        unsure = [
            each
            for each in invariants
            if each.verdict == "FAILS"
            and each.judged_by == "rule"
            and (each.confidence or 0) < 0.9
            and not each.duplicate_of
        ]
        chosen = sorted(unsure, key=lambda each: each.classification != "bug")[:MOST_JUDGED]
        texts = [prompt(__package__, "judge.md", briefing=self._briefing, invariant=each) for each in chosen]
        readings = {
            e.name: r
            for e, r in zip(chosen, self._ask_each(texts, FailureReply, "judgements"), strict=True)
            if r
        }
        return [
            self._with(each, readings[each.name]) if each.name in readings else each for each in invariants
        ]

    def _with(self, invariant: Invariant, reading: FailureReply) -> Invariant:
        shown = " ".join((invariant.counterexample or "").split())
        quotes = tuple(
            q for quote in reading.cex_grounding[:20] if len(q := brief(quote, 500)) > 3 and q in shown
        )
        if not quotes:  # An opinion that rests on nothing in the counterexample does not replace the rule's.
            return invariant
        return invariant.model_copy(
            update={
                "classification": reading.classification,
                "confidence": reading.confidence,
                "cex_grounding": quotes,
                "development_action": "debug-bug" if reading.classification == "bug" else "drop-spurious",
                "explanation": brief(reading.explanation, 2000),
                "judged_by": self.adviser.name,
            }
        )
