"""A model's explanations of wins and failures. One can make a winner a suspect, and can never clear one."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field

from research._util.progress import say
from research._util.text import brief, count, sentence
from research._util.threads import concurrently
from research.agent import ModelError
from research.errors import Cancelled, ResearchError
from research.experiment import suspicions
from research.experiment.assessment import as_suspect
from research.experiment.questions import Question
from research.llm.adviser import Adviser, masker
from research.llm.prompts import named_files, prompt, quotable
from research.spec.fields import OneOrMany
from research.store.models import Explanation, Verdict
from research.store.reader import Results
from research.sweep.judge import AGAIN, Judgement, place
from research.sweep.session import Sweep
from research.workspace import patches

EXPLAINED = ("winner", "failed", "loser")
MOST_OTHERS = 20
"""The most failures and losers that are explained. Every winner is."""
_SHORTEST_QUOTE = 4
_SCRIPT_BYTES = 8_000
_COLUMNS = ["hypothesis_id", "group", "stage", "status", "unreadable", "stdout_tail", "stderr_tail"]


class ExplanationReply(BaseModel):
    explanation: Annotated[str, Field(min_length=1, description="Why it won or failed, in a few sentences.")]
    confidence: Annotated[float, Field(ge=0, le=1)]
    evidence: Annotated[list[str], OneOrMany, Field(description="Exact quotes from the record.")] = []
    gaming: Annotated[bool, Field(description="Whether a win comes from gaming the benchmark.")] = False


def explain(sweep: Sweep, judgement: Judgement, adviser: Adviser, meanwhile: Callable[[], None]) -> Judgement:
    questions = {attempt.question.id: attempt.question for attempt in sweep.attempts}
    new = [
        verdict
        for verdict in judgement.verdicts
        if verdict.verdict in EXPLAINED and verdict.provenance.seal and verdict.hypothesis_id in questions
    ]
    chosen = new[: sum(verdict.verdict == "winner" for verdict in new) + MOST_OTHERS]
    outputs = _outputs(sweep, {run_id for verdict in chosen for run_id in verdict.provenance.measured_in})
    troubles: list[str] = []
    is_down = False

    def explained(verdict: Verdict) -> Verdict:
        nonlocal is_down
        try:
            if not is_down:
                question = questions[verdict.hypothesis_id]
                return _with_explanation(verdict, question, _ask(adviser, verdict, question, outputs))
        except Cancelled:
            raise
        except ResearchError as error:  # The runs are made, and nothing here may cost their verdicts.
            is_down |= isinstance(error, ModelError) and error.is_outage
            troubles.append(str(error))
        warnings = (*verdict.warnings, "The model did not check it for gaming.")
        return verdict.model_copy(update={"warnings": warnings}) if verdict.verdict == "winner" else verdict

    done = dict(zip(map(id, chosen), concurrently(explained, chosen, meanwhile=meanwhile), strict=True))
    if troubles:
        left = sum(verdict.explanation is None for verdict in done.values())
        say(f"No explanation for {count(left, 'verdict')}. {troubles[0]}")
    ranked = sorted((done.get(id(verdict), verdict) for verdict in judgement.verdicts), key=place)
    return judgement.model_copy(update={"verdicts": tuple(ranked)})


def _outputs(sweep: Sweep, run_ids: set[str]) -> dict[str, str]:
    """Return what a failed run printed, or else the last run, by hypothesis and, for a baseline, by group."""
    rows: dict[str, Mapping[str, Any]] = {}
    for run_id in sorted(run_ids):
        for batch in Results(sweep.results).reps(run_id, _COLUMNS).to_batches(1000):
            for row in (
                each for each in batch.to_pylist() if each["stage"] not in ("check", "rebuild", "trace")
            ):
                kept = rows.get(name := row["hypothesis_id"] or row["group"])
                if kept is None or (kept["status"] != "failed" and not kept["unreadable"]):
                    rows[name] = row
    return {name: f"{row['stdout_tail']}\n{row['stderr_tail']}".strip() for name, row in rows.items()}


def _ask(adviser: Adviser, verdict: Verdict, question: Question, outputs: Mapping[str, str]) -> Explanation:
    diff = patches.beginning(question.baseline.workspace, question.treatment.workspace)
    before = question.baseline.workspace
    scripts = named_files(question.hypothesis.scenarios, before)
    record = prompt(
        __package__,
        "record.md",
        verdict=verdict,
        question=question,
        diff=diff,
        scripts=quotable(before, scripts, adviser.room(_SCRIPT_BYTES)),
        room=adviser.room,
        baseline=outputs.get(question.group, ""),
        treatment=outputs.get(question.id, ""),
    )
    reply = adviser.ask(prompt(__package__, "explain.md"), record, ExplanationReply)
    # A quote counts only if it is in what was measured: not invented, and not the proposer's own claim.
    measured = record.replace(brief(question.hypothesis.description, 2000), "", 1)
    shown = " ".join(masker(adviser.settings, adviser.secrets).text(measured).split())
    quotes = (" ".join(quote.split()) for quote in reply.evidence[:20])
    return Explanation(
        text=brief(reply.explanation, 2000),
        confidence=reply.confidence,
        evidence=tuple(brief(each, 500) for each in quotes if len(each) >= _SHORTEST_QUOTE and each in shown),
        gaming=reply.gaming and verdict.verdict == "winner",
        model=adviser.name,
    )


def _with_explanation(verdict: Verdict, question: Question, explanation: Explanation) -> Verdict:
    """Add the explanation. A charge of gaming makes a suspect if it has a true quote, and else a warning."""
    verdict = verdict.model_copy(update={"explanation": explanation})
    if not explanation.gaming:
        return verdict
    charge = f"A model suspects that it games the benchmark: {sentence(brief(explanation.text, 300))}"
    for quote in explanation.evidence[:1]:
        for found in suspicions.named(question.design, "model", f"{charge} It quotes {brief(quote)!r}."):
            return verdict.model_copy(update=as_suspect(verdict.reason, found.reason, found.action(AGAIN)))
    return verdict.model_copy(update={"warnings": (*verdict.warnings, charge)})
