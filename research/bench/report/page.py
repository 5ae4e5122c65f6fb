"""Renders a benchmark's page, and the page of a diff."""

from collections import Counter
from itertools import islice
from typing import Any

from research._util.base_model import canonical
from research.bench import stored
from research.bench.attempts import BenchStudy, TaskAttempt
from research.bench.report import plots, tables, words
from research.bench.scores.diff import diff as compare
from research.bench.scores.diff_models import BenchDiff
from research.bench.scores.passes import grouped, queries, reward
from research.bench.scores.score import score as compute_score
from research.bench.scores.score_models import Score
from research.errors import ResearchError
from research.report import frame
from research.store.reader import Results
from research.store.records import Manifest

MOST_LISTED = 2_000
_MOST_SHOWN = 50
_SEARCHED = 50
"""This many earlier benchmarks are searched for one over the same tasks."""


def render(results: Results, run_id: str) -> str:
    study = stored.load(results, run_id)
    try:
        earlier = _previous(results, study)
        diff, problem = compare(earlier, study) if earlier else None, None
    except ResearchError as error:  # Damage to another study must not cost this one its page.
        diff, problem = None, str(error)
    return score_page(study, compute_score(study), results.status(study.id), diff, problem)


def _previous(results: Results, study: BenchStudy) -> BenchStudy | None:
    older = (m for m in results.manifests("bench") if m.run_id < study.id and m.state == "complete")
    contents = {task.id: task.content for task in study.tasks}
    for manifest in islice(older, _SEARCHED):
        tasks = stored.frozen(results, manifest.run_id)["sealed"]["tasks"]
        if {name: task["content"] for name, task in tasks.items()} == contents:
            return stored.load(results, manifest.run_id)
    return None


def score_page(
    study: BenchStudy,
    score: Score,
    manifest: Manifest | None = None,
    diff: BenchDiff | None = None,
    problem: str | None = None,
) -> str:
    """Render a benchmark's page. `problem` says why there is no `diff`."""
    failures = _failures(study, score.threshold)
    worst_first = sorted(score.tasks, key=lambda task: (not task.tainted, task.n > 0, task.pass_at_1 or 0))
    listed = worst_first[:MOST_LISTED] if len(score.tasks) > plots.MOST_ROWS else score.tasks
    paid = grouped((attempt for attempt in study.attempts if attempt.cost_usd), lambda attempt: attempt.task)
    costs = [(task, sum(attempt.cost_usd or 0 for attempt in own)) for task, own in paid.items()]
    return frame.render(
        __package__,
        "bench.html",
        title=words.headline(score),
        manifest=manifest,
        command="score",
        words=words,
        score=score,
        totals=plots.totals(score),
        each=plots.tasks(score),
        spread=plots.spread(score),
        datasets=tables.dataset_table(score),
        table=tables.task_table(score, listed),
        n_listed=len(listed),
        failures=failures,
        opened=[failure for failure in failures[:_MOST_SHOWN] if failure[0].output][:2],
        most=_MOST_SHOWN,
        untraced=[task.task for task in score.tasks if task.untraced],
        costliest=sorted(costs, key=lambda cost: -cost[1])[:5],
        unpriced=sum(a.cost_usd is None and a.status != "unfinished" for a in study.attempts),
        sealed={
            name: value if isinstance(value, str) else canonical(value)
            for name, value in study.sealed.items()
            if name != "tasks" and value not in (None, [], {})
        },
        problem=problem,
        **_compared(diff),
    )


def diff_page(diff: BenchDiff) -> str:
    return frame.render(
        __package__,
        "bench-diff.html",
        title=words.verdict(diff),
        command="runs diff",
        words=words,
        **_compared(diff),
    )


def _compared(diff: BenchDiff | None) -> dict[str, Any]:
    if diff is None:
        return {"diff": None}
    moved = tables.moved(diff)
    return {
        "diff": diff,
        "differences": plots.differences(diff),
        "n_moved": len(moved),
        "n_shown_to_move": sum(task.verdict != "not-shown" for task in moved),
        "moved": tables.moved_table(moved[:MOST_LISTED]),
    }


def _failures(study: BenchStudy, threshold: float) -> list[list[TaskAttempt]]:
    """Return the failures to show, each as the attempts at one task that ended the same way.

    Errors precede wrong answers, but some of every kind precede the rest.
    """
    names = queries(study)

    def has_failed(attempt: TaskAttempt) -> bool:
        given = (reward(attempt, name) for name in names[attempt.task])
        return attempt.status != "scored" or any(value is None or value < threshold for value in given)

    failed = (a for a in study.attempts if (a.status != "unfinished" or a.error) and has_failed(a))
    seen = Counter[str]()
    ranked = []
    for alike in grouped(failed, lambda attempt: f"{attempt.task}\0{attempt.status}").values():
        status = alike[0].status
        seen[status] += 1
        is_late = seen[status] > _MOST_SHOWN // 5
        ranked.append(((is_late, status == "scored", seen[status]), alike))
    return [failure for _, failure in sorted(ranked, key=lambda pair: pair[0])]
