"""One inference: the checker's runs that it needs, and its record."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

from research._util.base_model import digest
from research._util.progress import say
from research._util.text import count, some
from research.infer import baseline, mutants, outcomes
from research.infer.admission import GatedMonitor, clusters
from research.infer.baseline import Baseline
from research.infer.candidates import CandidateEntry
from research.infer.client import CheckerClient, Send
from research.infer.inputs import InferenceInputs
from research.infer.names import UniqueNames
from research.infer.outcomes import CheckOutcomes, Explorations
from research.infer.probes import Probe
from research.infer.stored import InferenceSummary, ProposerCount
from research.infer.verdicts import Invariant
from research.store import manifests
from research.store.reader import Results
from research.store.records import Manifest
from research.workspace import git

Monitors: TypeAlias = dict[int, GatedMonitor]
"""The candidates' monitors, by the position of each among the entries."""


class Inference:
    def __init__(self, inputs: InferenceInputs, send: Send) -> None:
        self.inputs, self._client = inputs, CheckerClient(inputs, send)
        self.seal, self._is_fresh = self._client.seal, inputs.project.options.fresh
        self._facts = None if self._is_fresh else inputs.history.summary(self.seal)
        """The facts about the project and its mutants, once they are known."""

    def manifest(self) -> Manifest:
        sources, settings = self.inputs.sources, self.inputs.settings
        own = {"project": sources.folder.name, "project_id": sources.identity, "tree": sources.tree}
        own |= settings.model_dump(mode="json", exclude={"seed"})
        return manifests.new_manifest(
            Results(self.inputs.project.results),
            "infer",
            seed=settings.seed,
            seal=self.seal,
            settings=own | {"sandbox": self._client.runtime.backend},
            git_commit=git.head(sources.folder),
        )

    @cached_property
    def baseline(self) -> Baseline:
        found = baseline.of(self._client, self.inputs.settings.tests)
        if short := [case.name for case, result in found.items() if result.kind != "passed"]:
            why = next(result.why for result in found.values() if result.kind != "passed")
            share = f"{len(short):,} of {count(len(found), 'test case')}"
            say(f"By itself, the project does not finish {share}: {some(short)}. The first: {why}")
        self._note(
            baseline={case.name: result.why or None for case, result in found.items()},
            own_bugs={case.name: result.steps for case, result in found.items() if result.kind == "cut"},
        )
        return found

    def _note(self, **facts: object) -> None:
        self._facts = (self._facts or InferenceSummary()).model_copy(update=facts)

    def _seal_of(self, monitor: GatedMonitor) -> str:
        return digest([self.seal, monitor.code, monitor.canary])

    def compile(self, monitors: Monitors) -> Monitors:
        """Give each monitor the outcome that an earlier inference found, or else compile it."""
        seals = {number: self._seal_of(each) for number, each in monitors.items() if each.probe}
        known = {} if self._is_fresh else self.inputs.history.outcomes(self.seal, set(seals.values()))
        kept = {number: known[seal] for number, seal in seals.items() if seal in known}
        monitors = monitors | {n: monitors[n].model_copy(update={"outcome": kept[n]}) for n in kept}
        probes = {each.probe: number for number, each in monitors.items() if each.probe and not each.outcome}
        if probes or self._facts is None:
            self.baseline  # noqa: B018  If the project does not compile, that must come first.
        errors = self._client.compile(list(probes))
        return monitors | {probes[p]: monitors[probes[p]].refused(error) for p, error in errors.items()}

    def explore(self, monitors: Monitors) -> Explorations:
        """Run the monitors that have no outcome yet, and their canaries."""
        distinct = {probe: monitors[numbers[0]] for probe, numbers in _undecided(monitors).items()}
        return outcomes.explore(self._client, self.baseline if distinct else {}, distinct)

    def try_mutants(self, monitors: Monitors, decided: CheckOutcomes) -> Monitors:
        """Run the monitors that newly hold against mutants, and return all monitors with their outcomes."""
        groups, monitors = _undecided(monitors), dict(monitors)
        found = {probe: decided.by_prefix[probe.prefix] for probe in groups}
        if holding := [probe for probe, outcome in found.items() if outcome.holds]:
            caught = mutants.catchers(self._client, self.baseline, holding, self.inputs.settings.mutants)
            self._note(mutants=tuple(caught))
            for probe in holding:
                own = tuple(what for what, catchers in caught.items() if probe in catchers)
                found[probe] = found[probe].model_copy(update={"mutants_caught": own, "mutants": len(caught)})
        for probe, numbers in groups.items():
            monitors |= {n: monitors[n].model_copy(update={"outcome": found[probe]}) for n in numbers}
        return monitors

    def invariants(self, entries: Sequence[CandidateEntry], monitors: Monitors) -> list[Invariant]:
        names = UniqueNames()
        return [
            self._invariant(names.free(entry.name), entry, monitors[number], cluster)
            for number, (entry, cluster) in enumerate(zip(entries, clusters(entries, monitors), strict=True))
        ]

    def _invariant(self, name: str, entry: CandidateEntry, monitor: GatedMonitor, cluster: int) -> Invariant:
        own = dict(monitor.outcome or ()) | monitor.model_dump(include={"canary", "mended", "repairs"})
        if candidate := entry.candidate:
            own |= candidate.model_dump(include={"intent", "category", "provenance"})
            own["formula"] = candidate.formula.model_dump(mode="json", exclude_defaults=True)
            own["observes"] = monitor.observes if monitor.probe else candidate.observes
        return Invariant(
            name=name,
            cluster=cluster,
            source=entry.source,
            spec_code=monitor.code,
            malformed=candidate is None,
            seal=self._seal_of(monitor),
            **own,
        )

    def summary(self, invariants: Sequence[Invariant]) -> InferenceSummary:
        """Return the counts of the invariants, which must be in the order in which they were proposed."""
        leaders = Counter({each.cluster: each.source for each in reversed(invariants)}.values())
        holding = Counter(each.source for each in invariants if each.holds)
        counts = {
            source: ProposerCount(proposed=n, distinct=leaders[source], holding=holding[source])
            for source, n in Counter(each.source for each in invariants).items()
        }
        tried = [each for each in invariants if each.repairs]
        repaired = sum(each.verdict != "COMPILE-ERR" for each in tried)
        update = {"sources": counts, "repairs_tried": len(tried), "repaired": repaired}
        return (self._facts or InferenceSummary()).model_copy(update=update)


def _undecided(monitors: Mapping[int, GatedMonitor]) -> dict[Probe, list[int]]:
    """Group the monitors without an outcome. Only the same code shares a check, since a formula can be wrong."""
    groups: dict[tuple[str, str | None], tuple[Probe, list[int]]] = {}
    for number, each in monitors.items():
        if each.probe and not each.outcome:
            groups.setdefault((each.shape, each.canary), (each.probe, []))[1].append(number)
    return dict(groups.values())
