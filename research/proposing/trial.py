"""Trying a proposal's set-up. The next sweep finds it in the cache, if its hypotheses change the same files."""

from collections.abc import Sequence

from research.frozen import digest
from research.proposing.vetting import Candidate
from research.runs.model import RunResult, RunSpec, Slot
from research.spec.hypothesis import Scenario
from research.sweep.questions import Question
from research.sweep.staging import staged

_NOTHING = Scenario(id="set-up", command=("true",))


def spec(question: Question, series: str, *, baseline: bool = False) -> RunSpec:
    question = staged([question])[question.id]
    return question.run_spec(
        question.baseline if baseline else question.treatment,
        name="baseline set-up" if baseline else f"{question.id} set-up",
        subject=digest([question.seal, baseline]),
        slot=Slot(series=series, round=0, position=0, seed=0),
        scenario=_NOTHING,
        metrics=(),
    )


def blame(failed: Sequence[tuple[Candidate, RunResult]], baselines: Sequence[RunResult | None]) -> None:
    """Where the baseline's set-up fails too, the sweep will say so, and no repair would help."""
    for (candidate, result), baseline in zip(failed, baselines, strict=True):
        if baseline and baseline.status == "ok":
            candidate.refuse("rejected", f"the treatment {result.error}")
            candidate.output = f"{result.stdout_tail}\n{result.stderr_tail}".strip()
