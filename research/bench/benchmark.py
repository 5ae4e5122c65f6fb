"""Opens a frozen benchmark, finds what is left to do and whether it is allowed, and stores the attempts."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from research._util.base_model import canonical, digest
from research._util.progress import say
from research._util.text import count, some
from research.bench import runner, stored
from research.bench.attempts import BenchStudy
from research.bench.baselines import constraints, promotion
from research.bench.inputs.pinned_spec import RESOLVED, PinnedSpec
from research.bench.spec import Spec
from research.bench.tables import ATTEMPTS
from research.budget.account import Account
from research.budget.ledger import Amount
from research.errors import Drifted, MalformedInput, OverBudget, ResearchError, UsageError
from research.execution.run import RunSpec, SandboxResult, Slot
from research.experiment import drift
from research.spec import differences, frozen_file, yamlfile
from research.spec.frozen_file import FrozenFile
from research.spec.problems import explaining
from research.spec.project import Project
from research.stats.rounds import round_seed
from research.store import manifests
from research.store.reader import Results
from research.store.records import Manifest
from research.store.writer import Writer

DEFAULT = "bench.frozen.yaml"
_BATCH_SIZE = 2000
"""Run specs hold their prompts, so only this many are made at once."""
Key = tuple[str, int]
"""An attempt's key is its task's id and its number."""


@dataclass
class Benchmark:
    path: Path
    frozen: FrozenFile
    spec: Spec
    project: Project
    earlier: Manifest | None
    """The study that this one continues."""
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
        with explaining(MalformedInput, f"{path}, spec: "):
            spec = Spec.model_validate(file.spec)
        project = Project.locate(
            queue or path, jobs=jobs or spec.concurrency, **options
        ).without_sweep_options()
        same = [old for old in Results(project.results).manifests("bench") if old.seal == file.seal]
        earlier = same[0] if same and not project.options.fresh else None
        repeat = earlier.settings["repeat"] if earlier else len(same) + 1
        benchmark = cls(path, file, spec, project, earlier, repeat)
        if earlier and (cause := benchmark._outdated(earlier)):
            if benchmark.left():
                raise Drifted(
                    f"The benchmark {earlier.run_id} cannot be continued, since {cause}. Undo that, or start "
                    "another with --fresh."
                )
            say(f"The score of {earlier.run_id} is not kept, since {cause}.")
            benchmark.earlier, benchmark.repeat = None, len(same) + 1
        return benchmark

    @property
    def results(self) -> Results:
        return Results(self.project.results)

    def _outdated(self, earlier: Manifest) -> str | None:
        """Return why an earlier study of this seal is out of date. A seal covers neither host nor network."""
        facts = stored.frozen(self.results, earlier.run_id).get("provenance", {})
        if before := facts.get("host_software"):
            now = runner.host_software(self.project.root)
            if changed := some(difference.path for difference in differences.between(before, now)):
                return f"there was a change to {changed}"
        is_online = self.spec.network or self.spec.agent.model
        if is_online and not drift.is_recent(earlier.finished_at or earlier.started_at) and not self.left():
            return drift.EXPIRED
        return None

    def unfrozen_edits(self, *ignored: str) -> str | None:
        """Return a warning if the spec beside the frozen file has been edited since."""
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

    def check_edits(self, *, is_named: bool) -> None:
        """Warn of unfrozen edits, or refuse them unless the user named the frozen file."""
        if warning := self.unfrozen_edits():
            # Users may edit concurrency and budget in the frozen file itself.
            if not is_named and self.unfrozen_edits("concurrency", "budget"):
                path = self.project.show(self.path)
                raise Drifted(f"{warning} To run it as it was, name it: `research run {path}`.")
            say(warning)

    def _rows(self) -> list[dict[str, Any]]:
        if not self.earlier:
            return []
        columns = ["task", "attempt", "status", "cost_usd", "tokens", "seconds"]
        return list(self.results.parts(self.earlier.run_id, "attempts", ATTEMPTS, columns).to_pylist())

    def left(self) -> list[Key]:
        """Return the unanswered attempts. All first attempts precede any second, so a partial study is balanced."""
        done = {(row["task"], row["attempt"]) for row in self._rows() if row["status"] != "transport-error"}
        sealed = self.frozen.sealed
        planned = ((task, number) for number in range(1, sealed["attempts"] + 1) for task in sealed["tasks"])
        return [key for key in planned if key not in done]

    def cap(self) -> Amount:
        """Return what is left of the spec's budget, which covers the whole study however often it is resumed."""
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
            fix = "Nothing ran. Lower the agent's max_usd, or pass --partial to run what fits."
            raise OverBudget(str(error) if partial else f"{error} {fix}") from None

    def baseline(self, rules: str | None, reference: str | None) -> BenchStudy | None:
        """Return the baseline's study, if one is named, after checking the constraints."""
        chosen, study = promotion.choose(self.project.root, rules, reference)
        if chosen:
            constraints.check(chosen, self.frozen.sealed, study.sealed if study else None).require()
        return study

    def pinned(self, account: Account | None, *, build: bool = True) -> PinnedSpec:
        """Pin the spec again, and raise `Drifted` if it differs. The endpoint is asked only if attempts are left."""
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
        if not self.earlier and any(each.runtime.backend == "bubblewrap" for each in pinned.tasks):
            facts["host_software"] = runner.host_software(self.project.root)
        new = manifests.new_manifest(
            self.results,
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
        content = canonical(dict(self.frozen) | {"provenance": facts}).encode()
        return new, lambda writer: writer.add_file(stored.FROZEN, content, durable=True)

    def recorder(self, pinned: PinnedSpec, writer: Writer) -> "AttemptRecorder":
        self.earlier = writer.manifest
        return AttemptRecorder(pinned, writer, n_stored=len(self._rows()))


@dataclass
class AttemptRecorder:
    """Makes each attempt's run spec, and stores its result."""

    pinned: PinnedSpec
    writer: Writer
    n_stored: int
    """The rows stored earlier. As part of each cache key, it keeps a resumed attempt from finding its old error."""

    def batches(
        self, keys: Sequence[Key]
    ) -> Iterator[tuple[list[RunSpec], Callable[[int, SandboxResult], None]]]:
        """Announce the attempts, and yield batches of their run specs, each with a function that stores a result."""
        tasks = {each.task.id: each for each in self.pinned.tasks}
        sandboxes = ", ".join(dict.fromkeys(each.runtime.backend for each in tasks.values()))
        if keys:
            say(
                f"{count(len(keys), 'attempt')} to make on {count(len(tasks), 'task')}. Sandbox: {sandboxes}."
            )
        else:
            say("This benchmark is finished, and here is its stored score. --fresh starts another.")
        for start in range(0, len(keys), _BATCH_SIZE):
            batch = keys[start : start + _BATCH_SIZE]
            specs = [self._spec(tasks[task], number) for task, number in batch]
            yield specs, partial(self._store, batch, specs)

    def _spec(self, pinned: runner.PinnedTask, number: int) -> RunSpec:
        seed = round_seed(self.pinned.spec.seed, number)
        slot = Slot(series=self.writer.manifest.run_id, round=number, position=0, seed=seed)
        return runner.run_spec(pinned, self.pinned.agent, slot, digest([pinned.task.id, self.n_stored]))

    def _store(
        self, keys: Sequence[Key], specs: Sequence[RunSpec], index: int, result: SandboxResult
    ) -> None:
        attempt, run_id = runner.read(result, *keys[index]), self.writer.manifest.run_id
        wanted = self.pinned.resolved_model if self.pinned.spec.agent.kind == "runtime" else None
        if has_drifted := wanted and attempt.model not in (None, wanted):
            error = f"The model was {wanted}, and is now {attempt.model}."
            attempt = attempt.model_copy(update={"status": "transport-error", "error": error})
        self.writer.append("attempts", ATTEMPTS, [attempt.model_dump() | {"run_id": run_id}])
        rep = result.row(
            specs[index], run_id, hypothesis_id=attempt.task, stage="attempt", metrics=attempt.rewards
        )
        self.writer.add_reps([rep])
        if has_drifted:
            raise Drifted(f"{attempt.error} The attempts before that are kept.")
