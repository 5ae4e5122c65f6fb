"""Charging sandbox runs. What one will cost is only known from those before it."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from research._util.base_model import digest
from research.budget.account import Account, Hold
from research.budget.ledger import Amount
from research.errors import OverBudget
from research.execution.run import RunSpec, SandboxResult

_FIRST_SECONDS = 0.01


@dataclass
class _Scenario:
    key: str
    dearest: Amount | None
    runs: int = 0
    in_flight: int = 0


class RunMeter:
    """Reserves and charges one thread's runs. A run reserves the most that any run of its command has taken.

    A flow's first run replaces what earlier flows saw, since the command may have become cheaper. So each arm is
    remembered too: a cheap baseline that runs first says nothing about a dear treatment.
    """

    def __init__(self, account: Account) -> None:
        self._account = account
        self._scenarios: dict[tuple[object, ...], _Scenario] = {}
        self._total = Amount()
        self._is_limited = min(account.left()) < math.inf
        self.refusal: OverBudget | None = None
        """Why the last reservation failed, if it did."""

    def _known(self, *name: object) -> _Scenario:
        if name not in self._scenarios:
            key = digest([os.fsdecode(self._account.root), name])  # Projects can share a ledger.
            self._scenarios[name] = _Scenario(key, self._account.ledger.dearest(key))
        return self._scenarios[name]

    def _scenario(self, spec: RunSpec) -> _Scenario:
        return self._known(spec.scenario.command)

    def _arm(self, spec: RunSpec) -> _Scenario:
        return self._known(spec.scenario.command, spec.workspace.layer, *sorted(spec.env.items()))

    def _estimate(self, spec: RunSpec) -> Amount:
        seen = self._scenario(spec).dearest
        declared = Amount(spec.most_usd or self._account.run_usd or 0, spec.most_tokens, 1, _FIRST_SECONDS)
        return Amount(*map(max, declared, seen or declared, self._arm(spec).dearest or declared))

    def reserve(self, specs: Sequence[RunSpec]) -> Hold | None:
        """Reserve for as many of the first specs as fit. `hold.amount.runs` says how many.

        Without a hold, wait for the runs in flight and ask again. If there are none, see `refusal`.
        """
        scenario = self._scenario(specs[0])
        self.refusal = None
        if self._is_limited:
            left = self._account.left()
            is_unknown = scenario.dearest is None and not specs[0].most_usd
            if is_unknown and scenario.in_flight and min(left.usd, left.seconds) < math.inf:
                return None
            if any(self._scenario(spec).dearest is None or self._estimate(spec).usd for spec in specs):
                specs = specs[:1]
        total = Amount()
        for spec in specs:
            total = total.plus(self._estimate(spec))
        try:
            hold = self._account.reserve(f"a run of {specs[0].scenario.id}", total)
        except OverBudget as error:
            self.refusal = error
            return self.reserve(specs[:1]) if specs[1:] else None
        scenario.in_flight += 1
        return hold

    def reserve_nothing(self, spec: RunSpec) -> Hold:
        """Return an empty hold for runs that are paid for already. Even a spent budget allows it."""
        hold = self._account.reserve(f"a run of {spec.scenario.id}", Amount())
        self.refusal = None
        self._scenario(spec).in_flight += 1
        return hold

    def settle(self, hold: Hold, specs: Sequence[RunSpec], results: Sequence[SandboxResult] | None) -> None:
        """Charge the runs. `results` is `None` if nobody knows what became of the runs."""
        self._scenario(specs[0]).in_flight -= 1
        if results is None:
            self._account.settle(hold, hold.amount, hold.amount.usd)
            return
        reported = estimated = tokens = 0.0
        for spec, result in zip(specs, results, strict=False):
            reported += result.cost_usd or 0
            estimated += self._estimate(spec).usd * ((result.cost_usd is None) + result.retried)
            tokens += (result.tokens or 0) + spec.most_tokens * ((result.tokens is None) + result.retried)
        amount = self._account.settle(hold, Amount(reported + estimated, tokens, len(results)), estimated)
        self._total = self._total.plus(amount)
        for spec, result in zip(specs, results, strict=False):
            self._learn(self._scenario(spec), result)
            self._learn(self._arm(spec), result)

    def _learn(self, scenario: _Scenario, result: SandboxResult) -> None:
        if result.status != "ok" and result.cost_usd is None:
            return  # It may have ended before it reported.
        before = scenario.dearest if scenario.runs and scenario.dearest else Amount()
        scenario.runs += 1
        scenario.dearest = Amount(*map(max, before, Amount(result.cost_usd or 0, 0, 1, result.elapsed_s)))
        if scenario.dearest != before:
            self._account.ledger.note_dearest(scenario.key, scenario.dearest)

    @property
    def _typical(self) -> Amount:
        return Amount().plus(self._total, 1 / self._total.runs) if self._total.runs else Amount(runs=1)

    def affordable(self) -> int | None:
        """Return about how many more runs fit, or `None` if there is no limit."""
        if not self._is_limited:
            return None
        pairs = zip(self._account.left(), self._typical, strict=True)
        most = min(left / each + 1e-9 for left, each in pairs if each)
        return None if most == math.inf else max(0, int(most))

    def shortfall(self, runs: int) -> OverBudget | None:
        """Return why this many more runs do not fit, if they do not."""
        try:
            self._account.check("going on", Amount().plus(self._typical, runs))
        except OverBudget as error:
            return error
        return None
