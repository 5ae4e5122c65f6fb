"""Sending a sweep's rounds through `sandbox-rep`, and storing what comes back."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

from prefect.futures import PrefectFuture

from research import progress, tasks
from research.errors import TransportError
from research.runs import pool
from research.runs.model import RunResult
from research.sandbox.backends import backend
from research.store.writer import Writer
from research.sweep.schedule import Budget, Dispatcher, Job, Round
from research.sweep.session import Sweep
from research.text import count

_BASELINE_LINES = 25
"""A broken baseline blocks all its hypotheses, so the end of its output is shown at once."""


class Runner:
    def __init__(self, sweep: Sweep, writer: Writer, started: float, show: Callable[[str], None]) -> None:
        self._sweep, self._writer, self._show = sweep, writer, show
        self._dispatcher = Dispatcher(sweep)
        self._finished: SimpleQueue[tuple[Job, PrefectFuture[RunResult]]] = SimpleQueue()
        self._in_flight = 0
        self._unsaved: list[dict[str, Any]] = []
        self.budget = Budget(sweep, started)

    def run(self, rounds: Sequence[Round]) -> None:
        """Runs are stored round by round, and those that finished before an interruption are stored too."""
        try:
            for job in self._dispatcher.jobs(rounds):
                if self.budget.out_of_time:
                    break
                if self._unsaved and self._unsaved[-1]["round"] != job.round.index:
                    self._save()
                self._start(job)
                while self._in_flight >= self._sweep.options.jobs:
                    self._collect()
            while self._in_flight:
                self._collect()
        finally:
            self._save()

    def _start(self, job: Job) -> None:
        self._show(f"{count(self.budget.runs, 'run')} done. Now: {job.spec.name}")
        future = tasks.sandbox_rep.submit(job.spec)
        self._in_flight += 1
        future.add_done_callback(lambda _: self._finished.put((job, future)))

    def _collect(self) -> None:
        job, future = self._finished.get()
        self._in_flight -= 1
        try:
            result = future.result()
        except TransportError as error:
            result = RunResult(status="transport-error", error=str(error), started_at=time.time())
        if result.status == "failed" and job.hypothesis_id is None:
            output = f"{result.stdout_tail}\n{result.stderr_tail}".strip().splitlines()[-_BASELINE_LINES:]
            progress.say("\n  | ".join([f"The baseline {result.error}", *output]))
        self.budget.spend(result)
        self._dispatcher.note(job, result)
        self._unsaved.append(job.row(self._sweep.run_id, result))

    def _save(self) -> None:
        rows, self._unsaved = self._unsaved, []
        self._writer.add_reps(rows)


@contextmanager
def running(sweep: Sweep, writer: Writer, started: float) -> Iterator[Runner]:
    """On leaving, however that comes about, none of the sweep's sandboxes is left."""
    for name in {attempt.question.runtime.backend for attempt in sweep.attempts}:
        backend(name).tidy()
    with pool.serving(sweep.series), progress.activity() as show:
        yield Runner(sweep, writer, started, show)
