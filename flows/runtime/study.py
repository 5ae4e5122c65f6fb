"""The life of a study, which is the same in every flow: account, lock, resume, watcher and publishing."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Self

import httpx
from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run
from prefect.settings import temporary_settings

from research import registry
from research._util.progress import say
from research._util.text import markdown
from research.budget.account import Account
from research.budget.ledger import Amount
from research.errors import OverBudget, ResearchError
from research.execution import caches
from research.execution.batch import Batch
from research.execution.run import RunSpec, SandboxResult
from research.flows.runtime.dispatcher import Dispatcher
from research.flows.runtime.hosts import connect
from research.flows.runtime.logs import progress_in_the_ui
from research.flows.runtime.watcher import Watcher, mark_crashed
from research.spec.project import Project
from research.store.folder import RUNS
from research.store.lock import exclusive
from research.store.reader import Results
from research.store.records import Manifest
from research.store.writer import Writer, write_manifest

_RECENT_STUDIES = 20
"""Every study looks at this many before it, for those whose process was killed."""


class _CutShort(OverBudget):
    """Ends a study's record as interrupted, so that the same command continues it."""


class Study(ExitStack):
    """One invocation of a flow, as a context manager. A flow uses it in this order:

    with Study("name", project) as study:
        with study.recording(manifest, earlier):
            results = study.run(specs)
        study.publish(summary, table)
        return study.account.conclude(answer)
    """

    writer: Writer

    def __init__(self, flow: str, project: Project, cap: Amount | None = None, *, watch: bool = True) -> None:
        """`cap` limits this study alone. Outside a Prefect flow, pass `watch=False` and call `watch` later."""
        super().__init__()
        self.flow, self.project, self.results = flow, project, Results(project.results)
        self._cap, self._is_watched = cap, watch
        self.started = time.monotonic()
        self._watching = ExitStack()
        self._killed: list[str] = []
        self._is_cut_short = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.account = stack.enter_context(closing(Account(self.project, self.flow, self._cap)))
            stack.enter_context(caches.in_use())
            self.hosts = stack.enter_context(connect(self.project.options))
            self.watcher = Watcher()
            self.dispatcher = stack.enter_context(closing(Dispatcher(self.hosts, self.account, self.watcher)))
            if self._is_watched:
                stack.enter_context(self.watch())
            self.push(stack.pop_all())
        return self

    @contextmanager
    def watch(self) -> Iterator[None]:
        """Connect the study to the current flow run: its log, its progress and its cancellation."""
        self._is_watched = True
        with progress_in_the_ui(), self._watching:
            self._watching.enter_context(self.watcher.watching())
            if hasattr(self, "writer"):
                self.writer.update(flow_run_id=flow_run.id)
                self._report_killed()
            yield

    def lock_folder(self) -> AbstractContextManager[None]:
        """Return the lock of the whole results folder, which a flow that takes turns holds while it records."""
        return exclusive(self.results.folder)

    @contextmanager
    def recording(
        self, new: Manifest, earlier: Manifest | None = None, prepare: Callable[[Writer], None] | None = None
    ) -> Iterator[Writer]:
        """Store the study as `new`, or continue the `earlier` one in its folder.

        `prepare` writes what a new study must have before its manifest makes it visible.
        """
        folder, run_id = self.results.folder, (earlier or new).run_id
        with nullcontext() if registry.entry(self.flow).takes_turns else exclusive(folder, run_id):
            # Another process may have gone on with it while this one waited.
            earlier = earlier and self.results.manifest(run_id)
            again = {"state": "running", "error": None, "finished_at": None, "settings": new.settings}
            manifest = (earlier or new).model_copy(
                update=again | {"flow_run_id": flow_run.id if self._is_watched else None}
            )
            self.writer = writer = Writer(folder, manifest)
            if earlier:
                writer.n_runs = self.results.reps(earlier.run_id, ["round"]).num_rows
            elif prepare:
                prepare(writer)
            with suppress(_CutShort), writer.recording(), closing(self.dispatcher):
                self._close_killed(earlier)
                yield writer
                if self._is_cut_short:
                    raise _CutShort(str(self.account.refusal))
            if not self._is_cut_short:  # The store has its runs, so the task cache need not.
                for series in {manifest.series, *self.dispatcher.series}:
                    caches.finish(series)
            if earlier and earlier.state == "complete" and writer.n_runs == earlier.n_runs:
                writer.update(finished_at=earlier.finished_at)  # Looking at it again takes none of its time.

    def _close_killed(self, earlier: Manifest | None) -> None:
        """Correct the store and Prefect about studies, of any flow, that still say that they are running."""
        killed = [earlier] if earlier and earlier.state == "running" else []
        for run_id in self.results.run_ids()[-_RECENT_STUDIES:]:
            if run_id != self.writer.manifest.run_id and self.results.manifest(run_id).state == "running":
                manifest = self.results.status(run_id)
                if manifest.state == "interrupted" and not manifest.finished_at:
                    write_manifest(
                        self.results.folder, manifest.model_copy(update={"error": "Its process was killed."})
                    )
                    killed.append(manifest)
        self._killed += [manifest.flow_run_id for manifest in killed if manifest.flow_run_id]
        if self._is_watched:
            self._report_killed()

    def _report_killed(self) -> None:
        while self._killed:
            mark_crashed(self._killed.pop())

    def dispatch(
        self,
        specs: Sequence[RunSpec],
        take: Callable[[int, SandboxResult], None],
        *,
        shares_task_runs: bool = True,
    ) -> bool:
        """Make runs that need not share a host. Return False if the budget left any of them undone."""
        before = self.dispatcher.n_runs
        self.watcher.expect(before, len(specs) / 2)
        self.dispatcher.run([Batch(specs, take, shares_task_runs=shares_task_runs)])
        if is_undone := self.dispatcher.n_runs - before < len(specs):
            self.account.refusal = self.dispatcher.meter.refusal
            self._is_cut_short |= hasattr(self, "writer")
        return not is_undone

    @cached_property
    def _unfinished(self) -> list[str]:
        """The ids of this study and of the other unfinished ones under its seal."""
        seal = self.writer.manifest.seal
        return [
            m.run_id for m in self.results.manifests(self.flow) if m.seal == seal and m.state != "complete"
        ]

    def run(self, specs: Sequence[RunSpec], stage: str | None = None) -> list[SandboxResult | None]:
        """Return each run's result, or `None` where the budget refused it. With a `stage`, store the runs too.

        The runs that an interrupted study made come from the task cache, and are neither charged nor stored again.
        """
        results: list[SandboxResult | None] = [None] * len(specs)
        stored = (self.results.reps(run_id, ["started_at"]) for run_id in self._unfinished) if stage else ()
        known = {at for table in stored for at in table["started_at"].to_pylist()}

        def take(index: int, result: SandboxResult) -> None:
            results[index] = result
            if stage:
                spec = specs[index]
                row = result.row(spec, self.writer.manifest.run_id, stage=stage, hypothesis_id=spec.name)
                self.writer.add_reps([] if row["started_at"] in known else [row])

        self.dispatch(specs, take, shares_task_runs=False)
        return results

    def publish(self, summary: str, table: str, *, with_report: bool = True) -> str:
        """Show the stored study in the terminal and the Prefect UI, and return the place to look.

        Trouble here must not keep the results from the caller.
        """
        manifest = self.writer.manifest
        self._watching.close()
        place = self.results.folder.place(f"{RUNS}/{manifest.run_id}")
        has_verdicts = self.results.has_verdicts(manifest.run_id)
        files = {"Verdicts": f"{place}/verdicts.parquet"} if has_verdicts else {"Results": place}
        if self.writer.n_runs:
            files["Runs"] = f"{place}/reps"
        if with_report:
            from research.report import page  # A sweep that measured nothing is spared the import.

            try:
                self.writer.add_file("report.html", page.render(self.results, manifest.run_id).encode())
                place = files["Report"] = f"{place}/report.html"
            except ResearchError as error:
                say(f"{error} `research report` can write it later.")
        say(f"{summary}\nResults: {self.project.show(place)}")
        links = "\n".join(f"- {name}: {markdown(path)}" for name, path in files.items())
        # The flow reports a dead server, when it cannot set its last state.
        with suppress(httpx.HTTPError), temporary_settings({"client.max_retries": 1}):
            create_markdown_artifact(
                f"{summary}\n\n{table}\n\n{links}", key=f"{self.flow}-verdicts", description=summary
            )
        return place
