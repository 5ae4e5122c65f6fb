"""One inference: its project and bound, what earlier ones found, and the stages between candidates and verdicts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

from research import __version__
from research.files import scratch
from research.frozen import digest
from research.infer import checkers, mutants, stored
from research.infer.calls import Caller, Probe, Send
from research.infer.candidates import Candidate, Entry
from research.infer.checking import Checking
from research.infer.exploring import Baseline, compile_all
from research.infer.items import Item, cluster
from research.infer.settings import Settings
from research.infer.sources import Sources
from research.infer.stored import SourceCount, Summary
from research.infer.verdicts import Invariant, Outcome
from research.progress import say
from research.sandbox import backends
from research.sandbox.contract import Runtime, RuntimeRequest
from research.spec.project import Project
from research.store import opening
from research.store.reader import Results
from research.store.records import Manifest
from research.workspace import git

_REMEMBERED = 30


@dataclass
class Inquiry:
    project: Project
    sources: Sources
    settings: Settings
    mounts: dict[str, Path]
    runtime: Runtime
    seal: str
    """Over all but the candidates."""
    send: Send = field(default=lambda specs: [None] * len(specs))
    made_mutants: tuple[str, ...] | None = None

    @classmethod
    def of(cls, project: Project, sources: Sources, settings: Settings) -> Self:
        mounts, version = checkers.named(settings.checker).install()
        with scratch() as nowhere:
            request = RuntimeRequest(
                image=settings.image, project=nowhere, workspace=nowhere, tree="", private=(sources.folder,)
            )
            runtime = backends.pin(project.options.sandbox, request)
        sealed = settings.model_dump(exclude={"proposers", "timeout", "image"})
        seal = digest([__version__, sources.tree, version if mounts else runtime.fingerprint, sealed])
        return cls(project, sources, settings, mounts, runtime, seal)

    def manifest(self, flow_run_id: str | None) -> Manifest:
        sources = self.sources
        own = {"project": sources.folder.name, "project_id": sources.identity, "tree": sources.tree}
        return opening.new_manifest(
            "infer",
            seed=self.settings.seed,
            seal=self.seal,
            settings=own
            | self.settings.model_dump(mode="json", exclude={"seed"})
            | {"sandbox": self.runtime.backend},
            git_commit=git.head(sources.folder),
            flow_run_id=flow_run_id,
        )

    @cached_property
    def _earlier(self) -> list[tuple[Manifest, list[Invariant], Summary]]:
        """Of this project, newest first."""
        results = Results(self.project.results)
        own = (
            m
            for m in results.manifests("infer")
            if m.verdict_counts and m.settings["project_id"] == self.sources.identity
        )
        return [(manifest, *stored.load(results, manifest.run_id)) for manifest in islice(own, _REMEMBERED)]

    def last_entries(self) -> list[Entry]:
        """The candidates of the last run, as they were checked."""
        return [
            Entry(
                name=each.name,
                source=each.source,
                candidate=Candidate(**each.model_dump(include=set(Candidate.model_fields))),
            )
            for _, invariants, _ in self._earlier[:1]
            for each in invariants
            if not each.malformed
        ]

    def held_before(self) -> set[str]:
        others = (
            invariants
            for manifest, invariants, _ in self._earlier
            if manifest.settings["tree"] != self.sources.tree
        )
        return {each.spec_code for invariants in others for each in invariants if each.holds}

    @cached_property
    def call(self) -> Caller:
        return Caller(
            self.send,
            self.series,
            self.settings.checker,
            self.runtime,
            self.mounts,
            self.settings.bound,
            self.sources.tree,
        )

    @property
    def series(self) -> str:
        """The same after a kill, so that the task cache still has the checker's answers."""
        return f"infer-{self.seal[:16]}"

    @cached_property
    def baseline(self) -> Baseline:
        found = Baseline.of(self.call, self.sources.program, self.settings.tests)
        for case, finding in found.findings.items():
            if finding.kind != "passed":
                say(f"The project alone, in {case.name}: {finding.why}")
        return found

    def _seal_of(self, item: Item) -> str:
        return digest([self.seal, item.code, item.canary])

    def gate(self, items: Sequence[Item]) -> None:
        """What was decided before keeps its outcome, and what is left is compiled."""
        same = (
            () if self.project.options.fresh else [run for run in self._earlier if run[0].seal == self.seal]
        )
        known = {
            e.seal: e
            for _, invariants, _ in reversed(same)
            for e in invariants
            if e.verdict not in _ASKED_AGAIN
        }
        for item in items:
            if item.outcome is None and (earlier := known.get(self._seal_of(item))):
                item.outcome = Outcome(**{name: getattr(earlier, name) for name in Outcome.model_fields})
        if not same or any(item.outcome is None for item in items):
            self.baseline  # noqa: B018  A project that does not compile is an error, and no candidate's fault.
        probes = {item.probe: item for item in items if item.outcome is None}
        for probe, error in compile_all(self.call, list(probes)).items():
            probes[probe].refuse(error)

    def check(self, items: Sequence[Item]) -> None:
        """Members of a cluster share a check only if their code is the same. A formula can be wrong."""
        first: dict[tuple[str, str | None], Item] = {}
        waiting = [
            (item, first.setdefault((item.key, item.canary), item)) for item in items if item.outcome is None
        ]
        monitors = {item.probe: (item.monitor, item.canary) for item in first.values() if item.monitor}
        outcomes = (
            Checking(self.call, self.baseline, self.project.options.jobs).outcomes(monitors)
            if monitors
            else {}
        )
        holding = [probe for probe, outcome in outcomes.items() if outcome.holds]
        caught = self._mutate(holding) if holding else {}
        for probe in holding:
            own = tuple(what for what, catchers in caught.items() if probe in catchers)
            outcomes[probe] = outcomes[probe].model_copy(
                update={"mutants_caught": own, "mutants": len(caught)}
            )
        for item, checked in waiting:
            item.outcome = outcomes[checked.probe]

    def _mutate(self, holding: Sequence[Probe]) -> dict[str, list[Probe]]:
        tried = mutants.make(self.sources, self.settings.seed)[: 2 * self.settings.mutants]
        found = (
            (m.what, mutants.catchers(self.call, self.sources, self.baseline, m, holding)) for m in tried
        )
        caught = dict(islice(((what, by) for what, by in found if by is not None), self.settings.mutants))
        self.made_mutants = tuple(caught)
        return caught

    def invariants(self, items: Sequence[Item]) -> list[Invariant]:
        cluster(items)
        return [self._invariant(item) for item in items]

    def _invariant(self, item: Item) -> Invariant:
        candidate, given = item.entry.candidate, {"intent", "category", "provenance", "observes"}
        own = candidate.model_dump(include=given) if candidate else {}
        own |= (
            {"formula": candidate.formula.model_dump(mode="json", exclude_defaults=True)} if candidate else {}
        )
        own |= {"observes": item.monitor.observes} if item.monitor else {}
        return Invariant(
            name=item.name,
            cluster=item.cluster,
            source=item.entry.source,
            spec_code=item.code,
            canary=item.canary,
            mended=tuple(item.mended),
            repairs=item.repairs,
            malformed=candidate is None,
            seal=self._seal_of(item),
            **dict(item.outcome or ()),
            **own,
        )

    def summary(self, items: Sequence[Item]) -> Summary:
        before = next(
            (summary for manifest, _, summary in self._earlier if manifest.seal == self.seal), Summary()
        )
        leaders = Counter({item.cluster: item.entry.source for item in reversed(items)}.values())
        holding = Counter(item.entry.source for item in items if item.outcome and item.outcome.holds)
        alone = vars(self).get("baseline")
        return Summary(
            sources={
                source: SourceCount(proposed=n, distinct=leaders[source], holding=holding[source])
                for source, n in Counter(item.entry.source for item in items).items()
            },
            baseline={case.name: f.why or None for case, f in alone.findings.items()}
            if alone
            else before.baseline,
            mutants=before.mutants if self.made_mutants is None else self.made_mutants,
            repairs_tried=sum(item.repairs > 0 for item in items),
            repaired=sum(item.repairs > 0 and item.monitor is not None for item in items),
        )


_ASKED_AGAIN = ("INCONCLUSIVE", "COMPILE-ERR")
