"""This module checks many monitors for little more than the price of one. It runs in the executor.

The compiler lets no monitor choose, send or create, so under one seed the system takes the same schedules whichever are
wired in. They share one exploration, and whichever stops it is taken out. Only a pass, or the system's own failure, is
ever believed of a group: any other finding is that of the monitor alone.
"""

import re

from research.infer.findings import ExplorationResult, errors_in
from research.infer.probes import Case, Group, Probe, split
from research.infer.session import CheckerSession, CheckerStopped

SCREEN_SCHEDULES = 8
_EARLY_FAILURES = 3
"""After this many early failures, a few schedules of each monitor alone cost less than a restart for each."""


def compile_errors(session: CheckerSession, probes: Group) -> dict[Probe, str]:
    errors: dict[Probe, str] = {}
    pending = [probes]
    while pending:
        group = pending.pop()
        try:
            output = session.compile(group)[1]
        except CheckerStopped as stop:
            output = str(stop)
        if output is None:
            continue
        blocks = re.split(r"\n(?=\[(?:Parser )?Error)", output)
        own = {probe: [b for b in blocks if f"[{probe.file}" in b[:200]] for probe in group}
        blamed = {probe: found for probe, found in own.items() if found}
        if not blamed and len(group) == 1:
            blamed = {group[0]: blocks}
        errors |= {probe: errors_in("\n".join(found)) for probe, found in blamed.items()}
        pending += split([probe for probe in group if probe not in blamed], 1 if blamed else 2)
    return errors


def without_monitors(session: CheckerSession, case: Case, *, steps: bool) -> ExplorationResult:
    (found,) = session.check(case, [[]], session.bound.schedules, steps=steps)
    return found.model_copy(update={"kind": "cut"}) if found.kind == "failed" else found


class Exploration:
    """The exploration of one test case, as far as the system gets by itself."""

    def __init__(
        self, session: CheckerSession, case: Case, system: ExplorationResult, *, steps: bool
    ) -> None:
        self._session, self._case, self._system, self._steps = session, case, system, steps
        self._depth = max(1, system.schedules)

    def findings(self, probes: Group, *, most_fail: bool) -> dict[Probe, ExplorationResult]:
        """Return what each monitor would show if it were checked alone."""
        if self._system.kind == "crashed":
            return dict.fromkeys(probes, self._system)
        found = self._screen(probes) if most_fail and len(probes) > 1 else {}
        suspects: list[Probe] = []
        pending, early = split([probe for probe in probes if probe not in found], 1), 0
        while pending:
            group = pending.pop()
            if len(group) == 1:
                suspects += group
                continue
            (finding,) = self._session.check(self._case, [group], self._depth, steps=False)
            if self._is_quiet(finding):
                found |= dict.fromkeys(group, self._system)
            elif culprit := next((probe for probe in group if finding.names(probe)), None):
                suspects.append(culprit)
                rest = [probe for probe in group if probe != culprit]
                early += finding.schedules <= SCREEN_SCHEDULES
                if early == _EARLY_FAILURES and finding.schedules <= SCREEN_SCHEDULES:
                    found |= self._screen(rest)
                pending += split([probe for probe in rest if probe not in found], 1)
            else:
                pending += split(group, 2)
        alone = self._each_alone(suspects, self._depth)
        return found | {probe: self._system if self._is_quiet(f) else f for probe, f in alone.items()}

    def _is_quiet(self, finding: ExplorationResult) -> bool:
        """True if the exploration went just as it does without monitors."""
        both_ran_out = finding.is_timeout and self._system.is_timeout
        return finding.kind == "passed" or both_ran_out or finding.repeats(self._system)

    def _screen(self, probes: Group) -> dict[Probe, ExplorationResult]:
        found = self._each_alone(probes, min(self._depth, SCREEN_SCHEDULES))
        return {probe: finding for probe, finding in found.items() if not self._is_quiet(finding)}

    def _each_alone(self, probes: Group, schedules: int) -> dict[Probe, ExplorationResult]:
        """Check each monitor alone, in one call of the checker unless one of them makes it crash."""
        if not probes:
            return {}
        answers = self._session.check(self._case, [[p] for p in probes], schedules, steps=self._steps)
        found = dict(zip(probes, answers, strict=True))
        lost = [probe for probe, finding in found.items() if finding.kind == "crashed"]
        for half in split(lost, 2) if len(probes) > 1 else ():
            found |= self._each_alone(half, schedules)
        return found
