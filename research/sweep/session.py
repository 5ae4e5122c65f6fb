"""The start of a sweep: which verdicts stand, what is left to measure, and with which seed."""

import json
from collections.abc import Sequence
from pathlib import Path

from research import stats
from research._util.base_model import Frozen, canonical, digest
from research.experiment import drift
from research.experiment.questions import PinnedQueue, Stopped
from research.spec.options import Options
from research.spec.project import Project
from research.store import records
from research.store.manifests import new_manifest
from research.store.models import Verdict
from research.store.reader import Results
from research.store.records import Manifest
from research.store.writer import Writer, new_run_id
from research.sweep.attempts import QuestionAttempt, look_up
from research.sweep.changes import record_changes


class Sweep(Frozen):
    """The description of a sweep that its tasks are given. They read the runs themselves from the store."""

    results: Path | str
    run_id: str
    series: str
    flow: str
    seed: int
    options: Options
    attempts: tuple[QuestionAttempt, ...]
    kept: tuple[Verdict, ...]
    stopped: tuple[Stopped, ...]
    seal: str
    """The seal of the attempts, with their numbers."""

    @property
    def run_ids(self) -> list[str]:
        """This sweep and those that it continues, oldest first."""
        return sorted({self.run_id, *(run_id for attempt in self.attempts for run_id in attempt.continues)})

    def settings(self, *, any_screened: bool) -> stats.Settings:
        given = self.options.model_dump(include={"alpha", "reps", "max_reps", "top_k"}, exclude_none=True)
        skips_screening = self.flow == "compare" or (self.flow == "validate" and not any_screened)
        given |= self.options.follow_ups
        return stats.Settings(**given, screening=not skips_screening, confirming=self.flow != "screen")


def new_sweep(project: Project, queue: PinnedQueue, flow: str) -> tuple[Sweep, Manifest]:
    """Look up what earlier sweeps decided or began. The caller holds the lock of the results folder."""
    options, results = project.options, Results(project.results)
    run_id = new_run_id(results.folder)
    kept, attempts = look_up(
        results,
        queue.questions,
        run_id=run_id,
        fresh=options.fresh or flow == "plan",
        retest=options.retest or flow == "compare",
    )
    # With the same seed, a resumed sweep plans the same rounds, and finds its last runs in the task cache.
    resumed = max((attempt.origin for attempt in attempts if attempt.origin != run_id), default=None)
    earlier = results.manifest(resumed) if resumed else None
    manifest = new_manifest(
        results,
        flow,
        run_id=run_id,
        seed=earlier.seed if earlier and options.seed is None else options.seed,
        series=earlier.series if earlier and _is_recent(results, earlier.series) else run_id,
        seal=digest(sorted(question.seal for question in queue.questions)),
        settings=options.model_dump(mode="json"),
        git_commit=next((question.git_commit for question in queue.questions), None),
    )
    sweep = Sweep(
        results=project.results,
        run_id=run_id,
        series=manifest.series,
        flow=flow,
        seed=manifest.seed,
        options=options,
        attempts=tuple(attempts),
        kept=tuple(kept),
        stopped=queue.stopped,
        seal=digest(
            [(a.question.id, a.question.seal, a.question.leniency, a.number, a.origin) for a in attempts]
        ),
    )
    return sweep, manifest


def _is_recent(results: Results, series: str) -> bool:
    """A series shares its set-ups, and what those downloaded must not outlive a verdict."""
    return series in results.run_ids() and drift.is_recent(results.manifest(series).started_at)


def record_questions(writer: Writer, attempts: Sequence[QuestionAttempt]) -> None:
    run_id = writer.manifest.run_id
    begun = (attempt.question for attempt in attempts if attempt.origin == run_id)
    record_changes(writer, begun)
    rows = [
        attempt.question.model_dump(include={"seal", "basis", "change", "group", "repository_prefix"})
        | attempt.model_dump(include={"origin", "continues"})
        | {
            "run_id": run_id,
            "hypothesis_id": attempt.question.id,
            "attempt": attempt.number,
            "leniency": attempt.question.leniency,
            "hypothesis": json.dumps(
                attempt.question.hypothesis.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            ),
            "sealed": canonical(attempt.question.sealed),
        }
        for attempt in attempts
    ]
    writer.add_table("questions", records.QUESTIONS, rows)
