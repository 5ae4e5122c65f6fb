"""The requests to a model: for candidates, repairs, scores and judgements of failures."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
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
from research.infer import candidates, prompt_context, rank
from research.infer.admission import GatedMonitor
from research.infer.candidates import CandidateEntry, CandidateInvariant, Source
from research.infer.sources import Sources, tree_of
from research.infer.verdicts import Classification, Invariant, Rubric, Share
from research.llm.adviser import Adviser
from research.llm.prompts import prompt
from research.spec.fields import OneOrMany
from research.workspace import trees

EACH_LENS = 5
MOST_JUDGED = 20
_SCORED_TOGETHER = 25
M = TypeVar("M", bound=BaseModel)


class Proposed(BaseModel):
    candidates: list[SkipValidation[CandidateInvariant]]

    @model_validator(mode="before")
    @classmethod
    def _bare_array(cls, data: Any) -> Any:
        is_bare = isinstance(data, list) and any(isinstance(each, dict) for each in data)
        return {"candidates": data} if is_bare else data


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
    def _context(self) -> str:
        return prompt_context.describe(self.sources, self.adviser.room(prompt_context.ROOM))

    def _ask_each(
        self, texts: Sequence[str], output: type[M], what: str, *, with_tools: bool = False
    ) -> list[M | None]:
        """Return the model's answer to each text. Trouble with the model is reported once, and stops nothing else."""
        tools = file_tools(trees.folder(tree_of(self.sources.with_docs()))) if with_tools else ()
        troubles: list[str] = []

        def ask(text: str) -> M | None:
            if self.is_down:
                return None
            try:
                return self.adviser.ask(prompt(__package__, "system.md"), text, output, tools)
            except (ModelError, OverBudget) as error:
                self.is_down |= isinstance(error, ModelError) and error.is_outage
                troubles.append(str(error))
                return None

        answers = concurrently(ask, texts, meanwhile=self.meanwhile)
        if troubles:
            say(f"{answers.count(None)} of {len(texts)} requests for {what} gave nothing. {troubles[0]}")
        return answers

    def propose(self) -> list[CandidateEntry]:
        lenses = tomllib.loads(files(__package__).joinpath("prompts/lenses.toml").read_text())
        texts = [
            prompt(__package__, "propose.md", context=self._context, lens=lens, n=EACH_LENS)
            for lens in lenses.values()
        ]
        entries, answers = [], self._ask_each(texts, Proposed, "candidates", with_tools=True)
        for name, answer in zip(lenses, answers, strict=True):
            given: list[Any] = answer.candidates[: 10 * EACH_LENS] if answer else []
            origin = {"provenance": f"model:{name}"}
            own = [{"category": name} | each | origin if isinstance(each, dict) else each for each in given]
            entries += candidates.entries(own, f"model:{name}")
        return entries

    def repair(
        self, entries: Sequence[CandidateEntry], broken: Mapping[int, GatedMonitor]
    ) -> dict[int, CandidateEntry]:
        """Return the entries for which the model wrote new code. That code may observe other events."""
        asked = {number: candidate for number in broken if (candidate := entries[number].candidate)}
        texts = [
            prompt(
                __package__, "repair.md", context=self._context, intent=each.intent, monitor=broken[number]
            )
            for number, each in asked.items()
        ]
        repaired = {}
        for number, answer in zip(asked, self._ask_each(texts, Repaired, "repairs"), strict=True):
            if answer:
                candidate = asked[number].model_copy(update={"spec_code": answer.spec_code, "observes": ()})
                repaired[number] = entries[number].model_copy(update={"candidate": candidate})
        return repaired

    def rubrics(self, invariants: Sequence[Invariant]) -> dict[str, Rubric]:
        size, found = _SCORED_TOGETHER, {}
        groups = [invariants[start : start + size] for start in range(0, len(invariants), size)]
        texts = [prompt_context.rubric_prompt(self._context, group) for group in groups]
        for group, answer in zip(groups, self._ask_each(texts, rank.Scores, "scores"), strict=True):
            scores = answer.by_name() if answer else {}
            for name in scores.keys() & {each.name for each in group}:
                found[name] = scores[name].model_copy(update={"reason": brief(scores[name].reason, 1000)})
        return found

    def judged(self, invariants: Sequence[Invariant]) -> list[Invariant]:
        """Have the model judge the failures that the rules can only guess at. No verdict or owner changes."""
        failures = [each for each in invariants if each.verdict == "FAILS" and not each.duplicate_of]
        unsure = [each for each in failures if each.judged_by == "rule" and (each.confidence or 0) < 0.9]
        chosen = sorted(unsure, key=lambda each: each.classification != "bug")[:MOST_JUDGED]
        texts = [prompt(__package__, "judge.md", context=self._context, invariant=each) for each in chosen]
        replies = zip(chosen, self._ask_each(texts, FailureReply, "judgements"), strict=True)
        judged = {each.name: self._with_reply(each, reply) for each, reply in replies if reply}
        return [judged.get(each.name, each) for each in invariants]

    def _with_reply(self, invariant: Invariant, reply: FailureReply) -> Invariant:
        shown = " ".join((invariant.counterexample or "").split())
        quotes = tuple(
            q for quote in reply.cex_grounding[:20] if len(q := brief(quote, 500)) > 3 and q in shown
        )
        if not quotes:  # An opinion that rests on nothing in the counterexample does not replace the rule's.
            return invariant
        return invariant.model_copy(
            update={
                "classification": reply.classification,
                "confidence": reply.confidence,
                "cex_grounding": quotes,
                "development_action": "debug-bug" if reply.classification == "bug" else "drop-spurious",
                "explanation": brief(reply.explanation, 2000),
                "judged_by": self.adviser.name,
            }
        )
