"""A verdict, a reason and a next action for every entry, by rule."""

import math
from collections.abc import Sequence
from typing import Self, get_args

from research._util.base_model import Frozen
from research.experiment.assessment import Assessment
from research.experiment.questions import Question, Stopped
from research.store.manifests import provenance
from research.store.models import Verdict
from research.store.records import Standing
from research.sweep.attempts import QuestionAttempt
from research.sweep.evidence import StoredRound, gather, reach_of
from research.sweep.findings import Aggregate, Aggregates
from research.sweep.review import Review
from research.sweep.session import Sweep
from research.verdicts import VERDICTS, VerdictName

AGAIN = "run this again, which measures nothing anew"
_ORDER = get_args(VerdictName)


class Judgement(Frozen):
    verdicts: tuple[Verdict, ...]
    standings: dict[str, Standing]
    """The standing of each attempt, by seal."""
    promising: frozenset[str]
    unchanged: frozenset[str] = frozenset()
    """The ids of the entries that were rejected because their arms are the same."""

    def decided_in(self, sweep: Sweep) -> Self:
        """Return these verdicts as this sweep's, with the kept and the stopped ones, best first.

        They may come from the task cache, where a killed sweep left them. Winners are ordered by the gain that their
        interval guarantees.
        """
        measured = [
            verdict.model_copy(
                update={"provenance": verdict.provenance.model_copy(update={"run_id": sweep.run_id})}
            )
            for verdict in self.verdicts
        ]
        stopped = (_unmeasured(sweep, entry) for entry in sorted(sweep.stopped, key=lambda e: e.position))
        verdicts = tuple(sorted([*sweep.kept, *measured, *stopped], key=place))
        unchanged = frozenset(entry.id for entry in sweep.stopped if entry.is_no_change)
        return self.model_copy(update={"verdicts": verdicts, "unchanged": unchanged})


def place(verdict: Verdict) -> tuple[int, float, str]:
    """Return the key that ranks a verdict."""
    gain = verdict.guaranteed_gain if verdict.verdict in ("winner", "suspect") else None
    name = "" if verdict.provenance.seal is None else verdict.hypothesis_id
    return _ORDER.index(verdict.verdict), math.inf if gain is None else -gain, name


def judge(sweep: Sweep, findings: Aggregates) -> Judgement:
    if not sweep.attempts:
        return Judgement(verdicts=(), standings={}, promising=frozenset())
    record = gather(sweep)
    verdicts, standings, promising = [], {}, set()
    for attempt in sweep.attempts:
        question = attempt.question
        finding = _with_reach(sweep, question, findings.by_id[question.id], record.rounds[question.id])
        reviewed = _reviewed(sweep, finding.assessment, Review(sweep, attempt, record))
        finding = finding.model_copy(update={"assessment": reviewed})
        verdicts.append(_measured(sweep, attempt, finding))
        standings[question.seal] = _standing(sweep, verdicts[-1].verdict, finding)
        if finding.promising:
            promising.add(question.id)
    return Judgement(verdicts=tuple(verdicts), standings=standings, promising=frozenset(promising))


def _with_reach(
    sweep: Sweep, question: Question, finding: Aggregate, rounds: Sequence[StoredRound]
) -> Aggregate:
    """Overrule the finding, or add a warning, if the runs did not read the changed files."""
    if finding.has_fault:
        return finding
    reach = reach_of(question, rounds)
    found, strict = finding.assessment, sweep.flow == "compare" and not sweep.options.allow_unread
    if doubt := reach.doubt(finding.outcome, found, strict=strict):
        return finding.model_copy(update={"assessment": found.overruled(*doubt), "promising": False})
    return finding.model_copy(update={"assessment": found.but(warnings=found.warnings + reach.warnings())})


def _reviewed(sweep: Sweep, found: Assessment, review: Review) -> Assessment:
    """Take a win away if the change may do other work. Any other comparison only tells of a changed output."""
    if found.verdict == "winner":
        if suspicion := review.suspicion():
            return found.suspected(suspicion.reason, suspicion.action(AGAIN))
        return found.unreviewed() if review.findings.missing else found
    if sweep.flow == "compare" and not found.is_overruled and (difference := review.findings.difference):
        return found.but(warnings=(*found.warnings, difference.text))
    return found


def _standing(sweep: Sweep, verdict: VerdictName, finding: Aggregate) -> Standing:
    if verdict == "baseline-broken":
        return "spent" if finding.stages_run else "void"
    if verdict in ("insufficient-data", "transport-error") or sweep.flow == "screen":
        if not finding.measured_in:
            return "void"
        return "open" if "confirm" in finding.stages_run else "screened"
    return "settled"


def _action(sweep: Sweep, finding: Aggregate) -> str:
    found = finding.assessment
    if found.verdict == "insufficient-data":
        if sweep.flow == "screen" and finding.promising:
            return "Confirm it with `research validate`."
        if found.estimate == "confirmation" and found.n_reps >= sweep.settings(any_screened=True).last_round:
            return "Make a new attempt with a higher --max-reps or --reps, or with less noise: see `research plan`."
    return VERDICTS[found.verdict].action


def _measured(sweep: Sweep, attempt: QuestionAttempt, finding: Aggregate) -> Verdict:
    question, found = attempt.question, finding.assessment
    if attempt.number > 1 and found.n_runs and not found.is_overruled:
        found = found.but(
            reason=f"{found.reason} This is attempt {attempt.number}, so the test was stricter."
        )
    found = found.but(warnings=question.warnings + found.warnings)
    return Verdict(
        hypothesis_id=question.id,
        description=question.hypothesis.description,
        **found.verdict_fields(_action(sweep, finding).format(id=question.id)),
        provenance=provenance(
            sweep.run_id,
            sweep.seed,
            measured_in=finding.measured_in,
            attempt=attempt.number,
            seal=question.seal,
            round_seeds=finding.seeds,
            **question.origin,
        ),
    )


def _unmeasured(sweep: Sweep, entry: Stopped) -> Verdict:
    return Verdict(
        hypothesis_id=entry.id,
        verdict=entry.verdict,
        reason=entry.reason,
        action=VERDICTS[entry.verdict].action.format(twin=entry.duplicate_of),
        duplicate_of=entry.duplicate_of,
        description=entry.description,
        provenance=provenance(sweep.run_id, sweep.seed),
    )
