"""One inference: its project and bound, and the stages between candidates and verdicts."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from research import __version__
from research._util.base_model import digest
from research._util.files import scratch
from research._util.progress import say
from research._util.text import count, some
from research.infer import baseline, checkers, mutants
from research.infer import outcomes as outcomes_module
from research.infer.baseline import Baseline
from research.infer.calls import CheckerClient, Send
from research.infer.history import InferenceHistory
from research.infer.items import Item, cluster
from research.infer.options import InferenceSettings
from research.infer.sources import Sources
from research.infer.stored import InferenceSummary, ProposerCount
from research.infer.vacuity import Claim
from research.infer.verdicts import Invariant
from research.sandbox import backends
from research.sandbox.contract import RuntimeRequest
from research.spec.project import Project
from research.store import manifests
from research.store.reader import Results
from research.store.records import Manifest
from research.workspace import git


class Inference:
    def __init__(
        self,
        project: Project,
        sources: Sources,
        settings: InferenceSettings,
        history: InferenceHistory,
        send: Send,
    ) -> None:
        self.project, self.sources, self.settings, self.history = project, sources, settings, history
        checker = checkers.named(settings.checker)
        mounts, version = checker.install()
        with scratch() as nowhere:
            request = RuntimeRequest(
                image=settings.image, project=nowhere, workspace=nowhere, tree="", private=(sources.folder,)
            )
            self.runtime = backends.pin(project.options.sandbox, request)
        sealed = settings.model_dump(exclude={"proposers", "image"})
        self.seal = digest([__version__, sources.tree, version or self.runtime.fingerprint, sealed])
        """Over all but the candidates."""
        self.call = CheckerClient(
            send=send,
            series=f"infer-{digest([self.seal, self.runtime.fingerprint])[:16]}",
            checker=checker,
            runtime=self.runtime,
            mounts=mounts,
            bound=checkers.Bound(
                schedules=settings.schedules,
                max_steps=settings.max_steps,
                seed=settings.seed,
                seconds=settings.timeout,
            ),
            sources=sources,
            at_once=project.options.jobs,
        )
        self._facts = None if project.options.fresh else history.summary(self.seal)
        """Of the project and its mutants, once they are known."""

    def manifest(self) -> Manifest:
        sources = self.sources
        own = {"project": sources.folder.name, "project_id": sources.identity, "tree": sources.tree}
        return manifests.new_manifest(
            Results(self.project.results),
            "infer",
            seed=self.settings.seed,
            seal=self.seal,
            settings=own
            | self.settings.model_dump(mode="json", exclude={"seed"})
            | {"sandbox": self.runtime.backend},
            git_commit=git.head(sources.folder),
        )

    @cached_property
    def baseline(self) -> Baseline:
        found = baseline.of(self.call, self.settings.tests)
        if short := [case.name for case, finding in found.items() if finding.kind != "passed"]:
            why = next(finding.why for finding in found.values() if finding.kind != "passed")
            share = f"{len(short):,} of {count(len(found), 'test case')}"
            say(f"By itself, the project does not finish {share}: {some(short)}. The first: {why}")
        self._note(
            baseline={case.name: finding.why or None for case, finding in found.items()},
            own_bugs={case.name: finding.steps for case, finding in found.items() if finding.kind == "cut"},
        )
        return found

    def _note(self, **facts: object) -> None:
        self._facts = (self._facts or InferenceSummary()).model_copy(update=facts)

    def _seal_of(self, item: Item) -> str:
        return digest([self.seal, item.code, item.canary])

    def gate(self, items: Sequence[Item]) -> None:
        """What was decided before keeps its outcome, and what is left is compiled."""
        seals = {item: self._seal_of(item) for item in items if item.outcome is None}
        known = {} if self.project.options.fresh else self.history.outcomes(self.seal, set(seals.values()))
        for item, seal in seals.items():
            item.outcome = known.get(seal)
        probes = {item.probe: item for item in seals if item.outcome is None}
        if probes or self._facts is None:
            self.baseline  # noqa: B018  If the project does not compile, that must come first.
        for probe, error in self.call.compile(list(probes)).items():
            probes[probe].refuse(error)

    def check(self, items: Sequence[Item]) -> None:
        """Members of a cluster share a check only if their code is the same. A formula can be wrong."""
        twins: dict[tuple[str, str | None], list[Item]] = {}
        for item in items:
            if item.outcome is None:
                twins.setdefault((item.key, item.canary), []).append(item)
        groups = {group[0].probe: group for group in twins.values()}
        claims = {p: Claim(first.monitor, first.canary) for p, (first, *_) in groups.items() if first.monitor}
        outcomes = outcomes_module.outcomes(self.call, self.baseline, claims) if claims else {}
        if holding := [probe for probe, outcome in outcomes.items() if outcome.holds]:
            caught = mutants.catchers(self.call, self.baseline, holding, self.settings.mutants)
            self._note(mutants=tuple(caught))
            for probe in holding:
                own = tuple(what for what, catchers in caught.items() if probe in catchers)
                outcomes[probe] = outcomes[probe].model_copy(
                    update={"mutants_caught": own, "mutants": len(caught)}
                )
        for probe, group in groups.items():
            for item in group:
                item.outcome = outcomes[probe]

    def invariants(self, items: Sequence[Item]) -> list[Invariant]:
        cluster(items)
        return [self._invariant(item) for item in items]

    def _invariant(self, item: Item) -> Invariant:
        candidate, own = item.entry.candidate, dict(item.outcome or ())
        if candidate:
            own |= candidate.model_dump(include={"intent", "category", "provenance"})
            own["formula"] = candidate.formula.model_dump(mode="json", exclude_defaults=True)
            own["observes"] = item.monitor.observes if item.monitor else candidate.observes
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
            **own,
        )

    def summary(self, items: Sequence[Item]) -> InferenceSummary:
        leaders = Counter({item.cluster: item.entry.source for item in reversed(items)}.values())
        holding = Counter(item.entry.source for item in items if item.outcome and item.outcome.holds)
        counts = {
            source: ProposerCount(proposed=n, distinct=leaders[source], holding=holding[source])
            for source, n in Counter(item.entry.source for item in items).items()
        }
        return (self._facts or InferenceSummary()).model_copy(
            update={
                "sources": counts,
                "repairs_tried": sum(item.repairs > 0 for item in items),
                "repaired": sum(item.repairs > 0 and item.monitor is not None for item in items),
            }
        )
