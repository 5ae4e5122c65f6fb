"""The trial of a proposal's set-up. The next sweep finds it in the cache, if it changes the same files."""

from collections.abc import Sequence

from research._util.base_model import digest
from research.execution.run import RunSpec, SandboxResult, Slot
from research.experiment.preparation import staged
from research.experiment.questions import Question
from research.proposals.candidates import ProposedChange
from research.spec.hypothesis import Scenario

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


def blame(
    failed: Sequence[tuple[ProposedChange, SandboxResult]], baselines: Sequence[SandboxResult | None]
) -> None:
    """Refuse the proposals whose set-up failed, unless the baseline's failed too, where no repair would help."""
    for (candidate, result), baseline in zip(failed, baselines, strict=True):
        if baseline and baseline.status == "ok":
            candidate.refuse("rejected", f"the treatment {result.error}")
            candidate.output = f"{result.stdout_tail}\n{result.stderr_tail}".strip()
