"""From a confirmation to the fields of a verdict."""

from typing import Any

from research import stats
from research.climb.confirmation import Confirmation
from research.climb.evaluator import Rows
from research.climb.journal import BASELINE
from research.climb.objective import combined
from research.climb.search import Search
from research.experiment import doubts
from research.experiment.questions import Question
from research.experiment.samples import Unusable
from research.sweep import findings
from research.sweep.attempts import QuestionAttempt
from research.sweep.evidence import Evidence, Transport

Fields = dict[str, Any]
_UNBOUNDED = dict.fromkeys(("ci_lower", "ci_upper", "ratio_lower", "ratio_upper"))
_OWN_NUMBERS = ("score", "n_runs", "n_reps", "mean_treatment", "mean_baseline", "estimate")


def conclude(confirmation: Confirmation, question: Question | None = None) -> Fields:
    """With the `question`, a sweep's doubts apply too."""
    search, best, start = confirmation.search, confirmation.best, confirmation.start
    nodes = search.state.nodes
    if search.maker.baseline is not None and nodes and nodes[0].status not in ("ok", "pending"):
        name = "transport-error" if nodes[0].status == "transport-error" else "baseline-broken"
        return {"verdict": name, "reason": f"The baseline does not work. {nodes[0].error}"}
    if best is None:
        return _without_a_program(search)
    candidate, fault = confirmation.evidence()
    if fault:
        return _fault(*fault) | {"n_runs": len(search.confirmations), "n_errors": 1}
    conclusion = stats.conclude([candidate], confirmation.settings(), seed=search.state.seed)["best"]
    found: Fields = findings.numbers(conclusion) | {
        "n_runs": len(search.confirmations),
        "score": _score(conclusion),
    }
    if start is best:
        found = {name: found[name] for name in _OWN_NUMBERS}
        return found | {"verdict": "neutral", "reason": f"Nothing beat the starting point, {best.id}."}
    if start is None:
        against = f"the stated baseline of {confirmation.stated:g}"
    else:
        against = "the baseline" if start.operator == BASELINE else f"the first working draft, {start.id}"
    verdict, reason = conclusion.outcome, conclusion.reason
    if not candidate.observations:
        reason = "the budget left no room to confirm it."
    elif confirmation.may_be_a_streak(candidate):
        verdict, reason = (
            "insufficient-data",
            "scores vary so much that its fresh runs may be a lucky streak.",
        )
        found |= _UNBOUNDED | dict.fromkeys(("q_value", "guaranteed_gain"))
        found["metrics"] = tuple(effect.model_copy(update=_UNBOUNDED) for effect in found["metrics"])
    found |= {"verdict": verdict, "reason": f"{best.id} against {against}: {reason}"}
    return found | (_doubts(search, question, candidate, conclusion) if question else {})


def _score(conclusion: stats.Conclusion) -> float | None:
    """On the search's scale."""
    deciding = [effect for effect in conclusion.effects if effect.measure.primary]
    if not deciding:
        return None
    return combined([(e.measure, e.mean_treatment or 0, e.mean_baseline or 0) for e in deciding])


def _without_a_program(search: Search) -> Fields:
    last = next((node for node in reversed(search.state.nodes) if node.error), None)
    if last is None:
        return {"verdict": "insufficient-data", "reason": "The search ended before any program was scored."}
    verdict = "transport-error" if last.status == "transport-error" else "failed"
    return {"verdict": verdict, "reason": f"No program worked. The last, {last.id}: {last.error}"}


def _fault(arm: str, problem: Unusable) -> Fields:
    if problem.in_transport:
        return {"verdict": "transport-error", "reason": f"The sandbox failed twice. {problem}"}
    if arm == "baseline":
        return {"verdict": "baseline-broken", "reason": f"In the confirmation, the starting point {problem}"}
    return {"verdict": "failed", "reason": f"In the confirmation, the best program {problem}"}


def _tries(evaluations: list[Rows], arm: str) -> tuple[int, int]:
    retried = [bool(row["retried"]) for rows in evaluations for row in rows if row["arm"] == arm]
    return sum(retried), len(retried) + sum(retried)


def _doubts(
    search: Search, question: Question, candidate: stats.Candidate, conclusion: stats.Conclusion
) -> Fields:
    ours, theirs = (_tries(search.confirmations, arm) for arm in ("treatment", "baseline"))
    # A stated baseline is like one that never needed a retry.
    transport = Transport(*ours, *(theirs if theirs[1] else (0, len(candidate.observations))))
    attempt = QuestionAttempt(question=question, number=search.pace.attempt, origin=search.series)
    evidence = Evidence(attempt, candidate, None, transport, len(search.confirmations), 0, (), ())
    found: Fields = {"warnings": tuple(doubts.warnings(evidence, conclusion))}
    if doubt := doubts.strongest(evidence, conclusion):
        found |= dict(doubt) | dict.fromkeys(("q_value", "gain", "guaranteed_gain"))
    return found
