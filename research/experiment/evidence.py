"""One treatment's stored runs, read as the samples that the statistics take and the faults that void them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from research import stats
from research.experiment.samples import Rep, SampleLayout, Unusable
from research.spec.hypothesis import Shared
from research.verdicts import VerdictName, given_by

OVERHEAD_S = 0.02
"""The approximate time that the harness adds to a run, outside its sandbox."""
REPEAT: stats.RoundStage = "repeat"
"""The stage of a baseline run with an earlier round's seed, which shows what in its output is noise."""
_ARM_NAMES = {"baseline": "The baseline", "treatment": "The treatment"}


class PairedRound(NamedTuple):
    """One treatment's runs in a round, beside that round's baseline runs."""

    number: int
    stage: stats.RoundStage
    treatment: Rep
    baseline: Sequence[Rep]
    is_earlier: bool = False
    """True if an earlier study ran the round. What failed in transport then is no fault, and is tried again."""


class Tries(NamedTuple):
    """How many of an arm's tries failed in transport, and how many there were."""

    failures: int
    total: int

    @classmethod
    def of(cls, reps: Iterable[Rep]) -> "Tries":
        rows = [row for rep in reps for row in rep.values()]
        retries = sum(row["retried"] for row in rows)
        return cls(retries + sum(row["status"] == "transport-error" for row in rows), retries + len(rows))


@dataclass(frozen=True)
class Evidence:
    """All that a verdict on one treatment rests on."""

    design: Shared
    candidate: stats.Candidate
    fault: tuple[VerdictName, str] | None
    """The verdict and the reason that a faulty run gives."""
    treatment_tries: Tries
    baseline_tries: Tries
    n_runs: int
    n_errors: int
    check_output: str | None = None
    """The end of what a failed check printed."""
    is_held_out: bool = False
    is_layout_fixed: bool = False
    """True if the baseline could not be built with another layout."""
    failed_in: str | None = None
    """An earlier study in which the same change failed."""
    failed_on_same_inputs: bool = False


def read_evidence(
    design: Shared,
    layout: SampleLayout,
    candidate: stats.Candidate,
    rounds: Sequence[PairedRound],
    *,
    names: Mapping[str, str] = _ARM_NAMES,
    baseline_works: bool = False,
    baseline_crash: str | None = None,
    stand_in: Callable[[stats.Sample], Sequence[stats.Sample]] = lambda _: (),
) -> Evidence:
    """Return the evidence of these rounds, with their observations added to `candidate`.

    `baseline_works` and `baseline_crash` say what the baseline did outside these rounds. `stand_in` takes a
    treatment's sample, and gives the samples of a baseline that is not run. `names` name the arms in a reason.
    """
    faults: dict[VerdictName, str] = {}
    n_errors = 0

    def sample(rep: Rep, arm: str, is_earlier: bool, like: stats.Sample | None = None) -> stats.Sample | None:
        nonlocal n_errors
        try:
            return layout.sample(rep, like)
        except Unusable as problem:
            n_errors += 1
            if not problem.in_transport:
                name: VerdictName = "baseline-broken" if arm == "baseline" else "failed"
                faults.setdefault(name, f"{names[arm]} {problem}")
            elif not is_earlier:
                faults.setdefault("transport-error", f"The sandbox failed twice. {problem}")
            return None

    # Padding may not compile, and then it is no fault of either arm.
    rebuilt = (
        row for each in rounds if each.stage == "rebuild" for rep in each.baseline for row in rep.values()
    )
    if is_layout_fixed := any(row["status"] == "failed" for row in rebuilt):
        rounds = [each for each in rounds if each.stage != "rebuild"]
    observations = []
    for each in rounds:
        baseline = [s for rep in each.baseline if (s := sample(rep, "baseline", each.is_earlier)) is not None]
        baseline_works = baseline_works or bool(baseline)
        treatment = sample(each.treatment, "treatment", each.is_earlier, baseline[0] if baseline else None)
        if treatment is not None and (against := tuple(baseline or stand_in(treatment))):
            row = next(iter(each.treatment.values()))
            seen = stats.Observation(
                each.number, each.stage, treatment, against, row["level"], row.get("layout")
            )
            observations.append(seen)
    if baseline_crash and "failed" in faults:
        # A workload that fails now and then is not the fault of the treatment that it happened to.
        faults.setdefault("baseline-broken", f"{names['baseline']} {Unusable(baseline_crash)}")
    if not baseline_works:
        faults.pop("failed", None)  # Until the baseline has run, the treatment cannot be blamed.
    baseline_tries = Tries.of(rep for each in rounds for rep in each.baseline)
    return Evidence(
        design=design,
        candidate=replace(
            candidate,
            observations=tuple(seen for seen in observations if seen.stage in ("screen", "confirm")),
            follow_ups=tuple(seen for seen in observations if seen.stage not in ("screen", "confirm")),
            stopped=bool(faults),
            is_compiled=candidate.is_compiled and not is_layout_fixed,
            round_seconds=_seconds([each for each in rounds if each.stage == "confirm"]),
        ),
        fault=next(((name, faults[name]) for name in given_by("fault") if name in faults), None),
        treatment_tries=Tries.of(each.treatment for each in rounds),
        # A baseline that is not run is like one that never needed a retry.
        baseline_tries=baseline_tries if baseline_tries.total else Tries(0, len(observations)),
        n_runs=sum(len(each.treatment) for each in rounds if each.stage != "watch"),
        n_errors=n_errors,
        is_layout_fixed=is_layout_fixed,
    )


def seconds_of(runs: Iterable[Mapping[str, Any]]) -> float:
    """Return the time that these stored runs took, with what the harness adds."""
    return float(sum(run["elapsed_s"] + OVERHEAD_S for run in runs))


def _seconds(rounds: Sequence[PairedRound]) -> float:
    runs = (row for each in rounds for rep in (each.treatment, *each.baseline) for row in rep.values())
    return seconds_of(runs) / max(1, len(rounds))
