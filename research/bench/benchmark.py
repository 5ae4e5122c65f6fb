"""A frozen benchmark on its way to a run: what is left to do, whether it may be done, and its record."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from research._util.base_model import canonical, digest
from research._util.progress import say
from research._util.text import count, some
from research.bench import aliases, baselines, constraints, runner, stored
from research.bench.attempts import BenchStudy, TaskAttempt
from research.bench.pinned_spec import RESOLVED, PinnedSpec, spec_of
from research.bench.spec import Spec
from research.bench.tables import ATTEMPTS
from research.budget.account import Account
from research.budget.ledger import Amount
from research.errors import Drifted, OverBudget, ResearchError, UsageError
from research.execution.run import RunSpec, SandboxResult, Slot
from research.experiment import drift
from research.spec import differences, frozen_file, yamlfile
from research.spec.frozen_file import FrozenFile
from research.spec.project import Project
from research.stats.rounds import round_seed
from research.store import manifests
from research.store.reader import Results
from research.store.records import Manifest
from research.store.writer import Writer

DEFAULT = "bench.frozen.yaml"
Key = tuple[str, int]
"""A task's id, and an attempt's number."""


@dataclass
class Benchmark:
    path: Path
    frozen: FrozenFile
    spec: Spec
    project: Project
    earlier: Manifest | None
    """The run that this one continues."""
    repeat: int

    @classmethod
    def open(
        cls, frozen: Path | None, queue: Path | None = None, *, jobs: int | None = None, **options: Any
    ) -> Self:
        root = Project.locate(queue).root
        path = frozen or root / DEFAULT
        path = (path if path.exists() else root / path).resolve()
        file = FrozenFile.read(path)
        if file.flow != "bench":
            raise UsageError(
                f"{path} is a frozen queue. Pass it to `research run`, or to the sweep flow as `frozen`."
            )
        spec = spec_of(path, file)
        project = Project.locate(
            queue or path, jobs=jobs or spec.concurrency, **options
        ).without_sweep_options()
        same = [old for old in Results(project.results).manifests("bench") if old.seal == file.seal]
        earlier = same[0] if same and not project.options.fresh else None
        job = cls(
            path, file, spec, project, earlier, earlier.settings["repeat"] if earlier else len(same) + 1
        )
        if earlier and (cause := job._outdated(earlier)):
            if job.left():
                raise Drifted(
                    f"The run {earlier.run_id} cannot be continued, since {cause}. Undo that, or start "
                    "another run with --fresh."
                )
            say(f"The score of {earlier.run_id} is not kept, since {cause}.")
            job.earlier, job.repeat = None, len(same) + 1
        return job

    def _outdated(self, earlier: Manifest) -> str | None:
        """Why a run under the same seal does not stand for today's. A seal covers neither host nor network."""
        facts = stored.frozen(Results(self.project.results), earlier.run_id).get("provenance", {})
        if before := facts.get("host_software"):
            now = runner.host_software(self.project.root)
            if changed := some(difference.path for difference in differences.between(before, now)):
                return f"there was a change to {changed}"
        is_online = self.spec.network or self.spec.agent.model
        if is_online and not drift.is_recent(earlier.finished_at or earlier.started_at) and not self.left():
            return drift.EXPIRED
        return None

    def unfrozen_edits(self, *ignored: str) -> str | None:
        """A warning, if the spec beside the frozen file says something else by now."""
        source = self.path.with_name(self.path.name.removesuffix(frozen_file.SUFFIX) + ".yaml")
        if not source.is_file():
            return None
        try:
            specs = self.spec, yamlfile.read(source, Spec)
            old, new = (spec.model_dump(mode="json", exclude={"name", *ignored}) for spec in specs)
            edits = some(difference.path for difference in differences.between(old, new))
        except ResearchError:
            edits = "a way that cannot be read"
        if not edits:
            return None
        name = self.project.show(source)
        return (
            f"{name} differs from what was frozen, in {edits}. Only the frozen file counts. "
            f"To use the edits, run `research freeze {shlex.quote(name)}`."
        )

    def _rows(self) -> list[dict[str, Any]]:
        columns = ["task", "attempt", "status", "cost_usd", "tokens", "seconds"]
        results = Results(self.project.results)
        rows: list[dict[str, Any]] = (
            results.parts(self.earlier.run_id, "attempts", ATTEMPTS, columns).to_pylist()
            if self.earlier
            else []
        )
        return rows

    def left(self) -> list[Key]:
        """Every task's first attempt before any second, so that a part of a run is balanced."""
        done = {(row["task"], row["attempt"]) for row in self._rows() if row["status"] != "transport-error"}
        sealed = self.frozen.sealed
        planned = ((task, number) for number in range(1, sealed["attempts"] + 1) for task in sealed["tasks"])
        return [key for key in planned if key not in done]

    def cap(self) -> Amount:
        """The spec's budget is for the whole run, however often it is resumed."""
        own, rows, most = self.spec.budget, self._rows(), self.spec.agent.most_usd
        usd = sum(most if row["cost_usd"] is None else row["cost_usd"] for row in rows)
        spent = Amount(
            usd, sum(r["tokens"] or 0 for r in rows), len(rows), sum(r["seconds"] or 0 for r in rows)
        )
        left = Amount.at_most(own.usd, own.tokens, own.runs, own.time).plus(spent, -1)
        return Amount(*map(min, left, Amount.at_most(self.project.options.max_usd, None, None, None)))

    def require_budget(self, account: Account, *, partial: bool) -> None:
        n = min(len(self.left()), 1) if partial else len(self.left())
        try:
            account.check(count(n, "attempt"), Amount(usd=n * self.spec.agent.most_usd, runs=n))
        except OverBudget as error:
            fix = (
                ""
                if partial
                else " Nothing ran. Lower the agent's max_usd, or pass --partial to run what fits."
            )
            raise OverBudget(f"{error}{fix}") from None

    def baseline(self, rules: str | None, reference: str | None) -> BenchStudy | None:
        """Checks the constraints: those named, or else those that the baseline was promoted with."""
        root = self.project.root
        record, run = (
            baselines.verify(aliases.resolve("baseline", reference, root)) if reference else (None, None)
        )
        if chosen := constraints.read(rules, root) if rules else record and record.constraints:
            constraints.check(chosen, self.frozen.sealed, run.sealed if run else None).require()
        return run

    def pinned(self, account: Account | None, *, build: bool = True) -> PinnedSpec:
        """Raises `Drifted`. The endpoint is asked only if an attempt will use it."""
        asks = self.frozen.sealed.get("agent", {}).get(RESOLVED) and self.left()
        base = (self.path.parent / self.frozen.base).resolve()
        now = PinnedSpec.of(self.spec, base, self.project, account if asks else None, build=build)
        frozen_file.refuse_drift(
            self.path, now.changes(self.frozen, frozen_file.provenance(self.path, self.frozen.seal))
        )
        return now

    def manifest(self, pinned: PinnedSpec) -> tuple[Manifest, Callable[[Writer], None]]:
        """Return the manifest of a new study, and a function that stores what was frozen beside it."""
        facts = pinned.provenance()
        if not self.earlier and any(ready.runtime.backend == "bubblewrap" for ready in pinned.tasks):
            facts["host_software"] = runner.host_software(self.project.root)
        new = manifests.new_manifest(
            Results(self.project.results),
            "bench",
            seed=self.spec.seed,
            seal=self.frozen.seal,
            settings={
                "name": self.spec.name or "bench",
                "agent": self.spec.agent.kind,
                "model": pinned.resolved_model or self.spec.agent.model,
                "jobs": self.project.options.jobs,
                "repeat": self.repeat,
            },
            git_commit=facts["git_commit"],
        )

        def begin(writer: Writer) -> None:
            writer.add_file(
                stored.FROZEN, canonical(dict(self.frozen) | {"provenance": facts}).encode(), durable=True
            )

        return new, begin

    def recording(self, pinned: PinnedSpec, writer: Writer) -> "Recording":
        self.earlier = writer.manifest
        return Recording(pinned, writer, tries=len(self._rows()))


@dataclass
class Recording:
    pinned: PinnedSpec
    writer: Writer
    tries: int
    """Stored so far. It keeps a resumed attempt from finding its transport error in the task cache."""

    def specs(self, keys: Sequence[Key]) -> list[RunSpec]:
        tasks, specs = {ready.task.id: ready for ready in self.pinned.tasks}, []
        for task, number in keys:
            seed = round_seed(self.pinned.spec.seed, number)
            slot = Slot(series=self.writer.manifest.run_id, round=number, position=0, seed=seed)
            spec = runner.run_spec(tasks[task], self.pinned.player, number, slot)
            specs.append(spec.model_copy(update={"subject": digest([task, self.tries])}))
        return specs

    def add(self, key: Key, spec: RunSpec, result: SandboxResult) -> TaskAttempt:
        attempt, run_id = runner.read(result, *key), self.writer.manifest.run_id
        wanted = self.pinned.resolved_model if self.pinned.spec.agent.kind == "runtime" else None
        drift = (
            wanted
            and attempt.model not in (None, wanted)
            and f"The model was {wanted}, and is now {attempt.model}."
        )
        if drift:
            attempt = attempt.model_copy(update={"status": "transport-error", "error": drift})
        self.writer.append("attempts", ATTEMPTS, [stored.row(attempt, run_id)])
        self.writer.add_reps(
            [result.row(spec, run_id, hypothesis_id=key[0], stage="attempt", metrics=attempt.rewards)]
        )
        if drift:
            raise Drifted(f"{drift} The attempts before that are kept.")
        return attempt
