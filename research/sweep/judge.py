"""A verdict, a reason and a next action for every entry, by rule."""

import math
from typing import Self, get_args

from research._util.base_model import Frozen
from research.experiment import reach
from research.experiment.questions import Stopped
from research.store.manifests import provenance
from research.store.models import Verdict, VerdictName
from research.store.records import Standing
from research.sweep.attempts import QuestionAttempt
from research.sweep.findings import Aggregate, Aggregates
from research.sweep.session import Sweep

_ORDER = get_args(VerdictName)
_ACTIONS: dict[VerdictName, str] = {
    "winner": "Review the change and apply it: `research export {id}`.",
    "loser": "Drop it.",
    "neutral": "Drop it, or set `minEffect` if a smaller gain would matter.",
    "screened-out": "Drop it, or set `minEffect` if a smaller gain would matter.",
    "insufficient-data": "Sweep again to continue, with more runs or time if they were capped.",
    "failed": "Fix the treatment, then sweep again.",
    "baseline-broken": "Fix the baseline or its scenario, then sweep again.",
    "transport-error": "Run `research doctor`, then sweep again.",
    "duplicate": "Remove it from the queue, and see the verdict for {twin}.",
    "rejected": "Fix the change, or remove it from the queue.",
    "malformed": "Fix the entry in the queue.",
}


class Judgement(Frozen):
    verdicts: tuple[Verdict, ...]
    standings: dict[str, Standing]
    """By seal, for the attempts."""
    promising: frozenset[str]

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
        stopped = (
            _unmeasured(sweep, entry) for entry in sorted(sweep.stopped, key=lambda entry: entry.position)
        )
        return self.model_copy(
            update={"verdicts": tuple(sorted([*sweep.kept, *measured, *stopped], key=_place))}
        )


def _place(verdict: Verdict) -> tuple[int, float, str]:
    gain = verdict.guaranteed_gain if verdict.verdict == "winner" else None
    name = "" if verdict.provenance.seal is None else verdict.hypothesis_id
    return _ORDER.index(verdict.verdict), math.inf if gain is None else -gain, name


def judge(sweep: Sweep, findings: Aggregates) -> Judgement:
    reaches = reach.of_each(sweep)
    attempts = [
        (attempt, _as_reached(sweep, findings.by_id[attempt.question.id], reaches[attempt.question.id]))
        for attempt in sweep.attempts
    ]
    verdicts, standings = [], {}
    for attempt, finding in attempts:
        verdicts.append(_measured(sweep, attempt, finding))
        standings[attempt.question.seal] = _standing(sweep, verdicts[-1].verdict, finding)
    promising = frozenset(
        attempt.question.id for attempt, finding in attempts if finding.promising and not finding.fault
    )
    return Judgement(verdicts=tuple(verdicts), standings=standings, promising=promising)


def _as_reached(sweep: Sweep, finding: Aggregate, reached: reach.Reach) -> Aggregate:
    strict = sweep.flow == "compare" and not sweep.options.allow_unread
    if finding.fault:
        return finding
    if doubt := reached.doubt(finding.outcome, finding.overall, strict=strict):
        return finding.model_copy(update={"doubt": doubt, "promising": False})
    return finding.model_copy(update={"warnings": (*finding.warnings, *reached.warnings())})


def _standing(sweep: Sweep, verdict: VerdictName, finding: Aggregate) -> Standing:
    if verdict == "baseline-broken":
        return "spent" if finding.stages_run else "void"
    if verdict in ("insufficient-data", "transport-error") or sweep.flow == "screen":
        if not finding.measured_in:
            return "void"
        return "open" if "confirm" in finding.stages_run else "screened"
    return "settled"


def _measured(sweep: Sweep, attempt: QuestionAttempt, finding: Aggregate) -> Verdict:
    question = attempt.question
    verdict: VerdictName = finding.outcome
    reason, action = finding.reason, None
    last_round = sweep.settings(any_screened=True).last_round
    if finding.fault:
        verdict, reason = finding.fault
    elif doubt := finding.doubt:
        verdict, reason, action = doubt.verdict, doubt.reason, doubt.action
    elif verdict == "insufficient-data" and sweep.flow == "screen" and finding.promising:
        action = "Confirm it with `research validate`."
    elif (
        verdict == "insufficient-data" and finding.stage == "confirm" and finding.overall.n_reps >= last_round
    ):
        action = (
            "Make a new attempt with a higher --max-reps or --reps, or with less noise: see `research plan`."
        )
    trusted = not finding.fault and not finding.doubt
    if attempt.number > 1 and trusted and finding.n_runs:
        reason += f" This is attempt {attempt.number}, so the test was stricter."
    return Verdict(
        hypothesis_id=question.id,
        verdict=verdict,
        reason=reason,
        action=action or _ACTIONS[verdict].format(id=question.id),
        warnings=(*question.warnings, *finding.warnings),
        **dict(finding.overall),
        q_value=finding.q_value if trusted else None,
        estimate=None
        if finding.stage is None
        else "screening"
        if finding.stage == "screen"
        else "confirmation",
        gain=finding.gain if trusted else None,
        guaranteed_gain=finding.guaranteed_gain if trusted else None,
        n_runs=finding.n_runs,
        n_errors=finding.n_errors,
        description=question.hypothesis.description,
        metrics=finding.metrics,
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
        action=_ACTIONS[entry.verdict].format(twin=entry.duplicate_of),
        duplicate_of=entry.duplicate_of,
        description=entry.description,
        provenance=provenance(sweep.run_id, sweep.seed),
    )
