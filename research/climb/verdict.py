"""The verdict on a search's best program, from its confirmation."""

from research import stats
from research.climb.confirmation import Confirmation
from research.climb.journal import BASELINE
from research.climb.objective import combined
from research.climb.search import Search
from research.experiment.assessment import Assessment, assess
from research.verdicts import VerdictName

_KEEP = "Keep the starting point, or search again with another agent or budget."
SEARCH_ACTIONS: dict[VerdictName, str] = {
    "winner": "Review it: `research export {id}`.",
    "loser": _KEEP,
    "neutral": _KEEP,
    "insufficient-data": "Search again with a larger budget. A verdict takes {least} evaluations or more.",
    "failed": "See the failures in the report, and fix their cause or choose another agent.",
    "incorrect": "See the failures in the report, and fix their cause or choose another agent.",
    "baseline-broken": "Fix the baseline, then search again.",
    "transport-error": "Run `research doctor`, then search again.",
}
_UNBOUNDED = dict.fromkeys(("ci_lower", "ci_upper", "ratio_lower", "ratio_upper"))
_OWN_NUMBERS = {"n_runs", "n_reps", "mean_treatment", "mean_baseline", "estimate"}


def conclude(confirmation: Confirmation) -> tuple[Assessment, stats.Conclusion | None]:
    """Return the verdict, and the statistics of the fresh runs unless there is no working program to compare."""
    search, best, start = confirmation.search, confirmation.best, confirmation.start
    nodes, n_runs = search.state.nodes, len(search.confirmations)
    if search.maker.baseline is not None and nodes and nodes[0].status not in ("ok", "pending"):
        name: VerdictName = "transport-error" if nodes[0].status == "transport-error" else "baseline-broken"
        return Assessment(verdict=name, reason=f"The baseline does not work. {nodes[0].error}"), None
    if best is None:
        return _without_a_program(search), None
    evidence = confirmation.evidence()
    if fault := evidence.fault:
        return Assessment(verdict=fault[0], reason=fault[1], n_runs=n_runs, n_errors=1), None
    conclusion = stats.conclude([evidence.candidate], confirmation.settings(), seed=search.state.seed)["best"]
    found = assess(evidence, conclusion).but(n_runs=n_runs)
    if start is best:
        reason = f"Nothing beat the starting point, {best.id}."
        return Assessment(
            verdict="neutral", reason=reason, **found.model_dump(include=_OWN_NUMBERS)
        ), conclusion
    verdict, reason = conclusion.outcome, conclusion.reason
    if not evidence.candidate.observations:
        reason = "the budget left no room to confirm it."
    elif confirmation.may_be_a_streak(evidence.candidate):
        verdict, reason = (
            "insufficient-data",
            "scores vary so much that its fresh runs may be a lucky streak.",
        )
        metrics = tuple(effect.model_copy(update=_UNBOUNDED) for effect in found.metrics)
        found = found.but(**_UNBOUNDED, q_value=None, guaranteed_gain=None, metrics=metrics)
    if not found.is_overruled:
        found = found.but(
            verdict=verdict, reason=f"{best.id} against {_starting_point(confirmation)}: {reason}"
        )
    if found.verdict == "winner":
        suspicion, missing, _ = confirmation.review()
        if suspicion:
            action = f"`research export --force` gives it. {suspicion.action('search again')}"
            return found.suspected(suspicion.reason, action), conclusion
        found = found.unreviewed() if missing else found
    return found, conclusion


def fresh_score(conclusion: stats.Conclusion) -> float | None:
    """Return the best program's mean over the fresh runs, on the search's scale."""
    deciding = [
        (e.measure, e.mean_treatment or 0, e.mean_baseline or 0)
        for e in conclusion.effects
        if e.measure.primary
    ]
    return combined(deciding) if deciding else None


def _starting_point(confirmation: Confirmation) -> str:
    if (start := confirmation.start) is None:
        return f"the stated baseline of {confirmation.stated:g}"
    return "the baseline" if start.operator == BASELINE else f"the first working draft, {start.id}"


def _without_a_program(search: Search) -> Assessment:
    last = next((node for node in reversed(search.state.nodes) if node.error), None)
    if last is None:
        return Assessment(
            verdict="insufficient-data", reason="The search ended before any program was scored."
        )
    verdict: VerdictName = last.status if last.status in ("transport-error", "incorrect") else "failed"
    return Assessment(verdict=verdict, reason=f"No program worked. The last, {last.id}: {last.error}")
