"""Effects and intervals for every attempt of a sweep."""

from research import stats
from research._util.base_model import Frozen
from research.experiment.assessment import Assessment, assess
from research.sweep.evidence import gather
from research.sweep.session import Sweep


class Aggregate(Frozen):
    """What one attempt's runs show."""

    assessment: Assessment
    outcome: stats.Outcome
    """The verdict of the statistics alone."""
    has_fault: bool
    promising: bool
    stages_run: frozenset[stats.RoundStage]
    seeds: tuple[int, ...]
    measured_in: tuple[str, ...]


class Aggregates(Frozen):
    by_id: dict[str, Aggregate]


def aggregate(sweep: Sweep) -> Aggregates:
    if not sweep.attempts:
        return Aggregates(by_id={})
    record = gather(sweep)
    conclusions = stats.conclude(record.candidates, record.settings, seed=sweep.seed)
    by_id = {
        name: Aggregate(
            assessment=assess(evidence, conclusions[name]),
            outcome=conclusions[name].outcome,
            has_fault=bool(evidence.fault),
            promising=conclusions[name].promising and not evidence.fault,
            stages_run=frozenset(observation.stage for observation in evidence.candidate.observations),
            seeds=tuple(found.seed for found in record.rounds[name] if found.stage in ("screen", "confirm")),
            measured_in=tuple(dict.fromkeys(found.run_id for found in record.rounds[name])),
        )
        for name, evidence in record.evidence.items()
    }
    return Aggregates(by_id=by_id)
