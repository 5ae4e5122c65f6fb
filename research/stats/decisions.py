"""Each confirmed candidate's decision, after all that can take a win away."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from research.stats import luck
from research.stats.confirm import Decision, Finding, Reading
from research.stats.model import Candidate, Settings
from research.stats.screen import ScreeningState
from research.stats.stalls import stalls


def final(
    judged: Sequence[tuple[Candidate, Decision]], screened: Mapping[str, ScreeningState], settings: Settings
) -> dict[str, Decision]:
    """Return the decisions by id. The interval of a win that is taken away is widened to include zero."""
    lucky = set(luck.by_input(judged, screened, settings.alpha))

    def finding(candidate: Candidate, decision: Decision) -> Finding:
        if candidate.id in lucky:
            return "input-luck"
        if candidate.rounds("watch") and stalls(candidate).undo_the_gain:
            return "stalls"
        return luck.by_layout(candidate, decision, settings)

    decisions = {}
    for candidate, decision in judged:
        if decision.finding == "better" and (found := finding(candidate, decision)) != "better":
            unproven = Reading(decision.overall.contrast, decision.overall.estimate.including_zero())
            decision = replace(decision, finding=found, overall=unproven)
        decisions[candidate.id] = decision
    return decisions
