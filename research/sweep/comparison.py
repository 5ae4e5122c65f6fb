"""The comparison of two revisions: a queue of one hypothesis, and its verdict as a plain answer."""

from pathlib import Path
from typing import Any, Self

from research._util.base_model import Frozen, digest
from research._util.home import state_dir
from research.errors import Rejected, ResearchError, UsageError
from research.experiment.samples import amount
from research.spec.fields import slug
from research.spec.project import QUEUE, RESULTS, Project, comparisons_folder
from research.spec.queue import Queue
from research.store.models import Comparison, MetricEffect, Verdict
from research.sweep.options import CompareOptions
from research.workspace import git

_TIMES = ("wall_s", "cpu_s", "time", "mean", "median", "min")
_TIMERS = ("pytest-benchmark", "criterion", "hyperfine")


class Revisions(Frozen):
    top: Path
    folder: str
    """The folder of the repository in which the command runs."""
    names: tuple[str, str]
    branch: str
    """The branch for which attempts are counted. HEAD stands for the one that it is on."""
    baseline: str
    treatment: str | None
    is_merge_base: bool

    @classmethod
    def resolve(cls, options: CompareOptions) -> Self:
        place, base, head = options.repository or Path.cwd(), options.base, options.head
        try:
            top = Path(git.line(place, "rev-parse", "--show-toplevel"))
            tip, other = git.commit_of(top, base), git.commit_of(top, head or "HEAD")
        except Rejected as error:
            raise ResearchError(f"Cannot compare in {place}: {error}.") from None
        try:
            baseline = git.line(top, "merge-base", tip, other) if options.merge_base else tip
        except Rejected:
            raise ResearchError(
                f"{base} and {head or 'HEAD'} have no merge base here. "
                "In a shallow clone, run `git fetch --unshallow`; or pass --no-merge-base."
            ) from None
        if head and baseline == other != tip:
            raise UsageError(
                f"{head} is an ancestor of {base}, so it is their merge base. Swap them, or pass --no-merge-base."
            )
        return cls(
            top=top,
            folder=git.prefix(place),
            names=(base, head or "the working tree"),
            branch=git.line(top, "rev-parse", "--abbrev-ref", head or "HEAD").replace("HEAD", other[:12])
            or other[:12],
            baseline=baseline,
            treatment=other if head else None,
            is_merge_base=baseline != tip,
        )

    def describe(self) -> tuple[str, str]:
        base, head = self.names
        role = f"the merge base of {base} and {head}" if self.is_merge_base else base
        return f"{self.baseline[:12]} ({role})", f"{self.treatment[:12]} ({head})" if self.treatment else head

    def project(self, results_dir: Path | str | None = None, **options: object) -> Project:
        """Return the project. Unless the repository keeps results, they go to RESEARCH_HOME, so git stays clean."""
        if results_dir is None and not (self.top / RESULTS).exists():
            state_dir("comparisons")  # It must be private before anything is in it.
            results_dir = comparisons_folder(self.top.resolve())
        return Project.at(self.top, self.top / QUEUE, results_dir, **options)

    def queue(self, project: Project, options: CompareOptions) -> Queue:
        """Return the queue of one hypothesis. What is not given comes from `research.toml`, if there is one."""
        command, metric = options.command, options.metric
        direction, tolerance = options.direction, options.tolerance
        scenario = {"metricsFrom": options.metrics_from, "timeout": options.timeout}
        setup = {"commands": options.setup, "network": options.setup_network} if options.setup else None
        baseline, treatment = self.describe()
        env = project.defaults.get("baseline", {}).get("env", {})
        element: dict[str, Any] = {
            "id": f"{slug(self.branch)[:60].strip('-') or 'head'}-{digest([self.folder, command, metric])[:6]}",
            "description": f"Compares {treatment} with {baseline}.",
            "baseline": {"gitRef": self.baseline, "env": env},
            "treatment": {"gitRef": self.treatment, "env": env},
            "parent": None,
            "space": {},
            **_given({"sandboxImage": options.image, "setup": setup}),
        }
        if command:
            inside = ["sh", "-c", 'cd "$1" && shift && exec "$@"', "sh", self.folder] if self.folder else []
            element |= {
                "workspace": ".",
                "scenarios": [{"id": "command", "command": [*inside, *command], **_given(scenario)}],
            }
        elif "scenarios" not in project.defaults:
            raise UsageError(
                "Give the command to measure after --, as in: research compare main my-branch -- pytest -q"
            )
        configured = None if command or metric else project.defaults.get("metrics")
        named = configured or metric or ("time" if options.metrics_from in _TIMERS else "wall_s")
        first, *rest = named if isinstance(named, list) else [named]
        first = {"name": first} if isinstance(first, str) else first
        element["metrics"] = [first | _given({"direction": direction, "minEffect": tolerance}), *rest]
        queue = Queue.of([element], project)
        if cause := queue.entries[0].cause:
            raise UsageError(cause)
        deciding = queue.hypotheses[0].metrics[0]
        if tolerance and deciding.name in _TIMES and not isinstance(deciding.min_effect, str):
            raise UsageError(
                f"Give the tolerance of a time as a percentage, such as --tolerance {tolerance}%."
            )
        if metric and not direction and command and metric not in (*_TIMES, "max_rss_mb", "ops"):
            raise UsageError(
                f"Say which way {metric} is better, with --direction higher-is-better or lower-is-better."
            )
        return queue

    def answer(self, verdict: Verdict, tolerance: float | str | None, *, is_same: bool = False) -> Comparison:
        is_time = any(effect.role == "primary" and effect.metric in _TIMES for effect in verdict.metrics)
        has_drawback = verdict.stall_rate is not None or any(map(_is_shown_worse, verdict.metrics))
        is_mixed = verdict.verdict == "neutral" and has_drawback
        words = {
            "winner": "faster" if is_time else "better",
            "loser": "slower" if is_time else "worse",
            "neutral": "mixed" if is_mixed else "no difference",
            "suspect": "suspect",
            "incorrect": "incorrect",
            "unread": "unread",
        }
        return Comparison(
            **dict(verdict),
            answer="no difference" if is_same else words.get(verdict.verdict, "unknown"),
            baseline_commit=self.baseline,
            treatment_commit=self.treatment,
            within_tolerance=(verdict.verdict == "loser" or is_mixed) and _is_tolerated(verdict, tolerance),
        )


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _is_shown_worse(effect: MetricEffect) -> bool:
    least_loss = -(effect.ci_upper or 0) if effect.direction == "higher-is-better" else effect.ci_lower or 0
    return effect.role == "primary" and least_loss > 0


def _is_tolerated(verdict: Verdict, tolerance: float | str | None) -> bool:
    """True if every estimated loss is within the tolerance. Judging by intervals would pass a noisy slowdown."""
    allowed = amount(tolerance)
    if allowed is None or any(effect.role == "guardrail" for effect in verdict.metrics):
        return False
    for effect in verdict.metrics:
        if effect.role == "primary" and effect.mean_diff is not None:
            loss = -effect.mean_diff if effect.direction == "higher-is-better" else effect.mean_diff
            if loss > allowed.value * (abs(effect.mean_baseline or 0) if allowed.relative else 1):
                return False
    return True
