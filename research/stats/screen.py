"""Chooses the candidates to confirm, by a sequential likelihood-ratio test of the sought gain against none.

It assumes roughly normal noise of one size for all candidates on a baseline. Where that is wrong it costs
runs or misses a gain, but cannot cause a false win. A standing is worked out afresh from all the runs, so
a candidate that was dropped on an early guess at the noise comes back.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from research.stats.metric_kinds import full_marks
from research.stats.model import Candidate, Measure, Settings
from research.stats.pooled import CLIP, MIN_POOLED, Fit, Floats, Runs, fit
from research.stats.scales import grid_step, log_gain
from research.stats.series import bounded, mean, primaries, reps, weights

Status: TypeAlias = Literal["undecided", "promising", "dropped", "harmful"]
STATUSES: tuple[Status, ...] = get_args(Status)

SOUGHT = 2.0
"""The gain that screening looks for when no smaller `minEffect` is given, in standard deviations."""
SOUGHT_IF_COARSE = 1.0
"""The gain sought in a coarse metric. A pass rate cannot move by two standard deviations."""
DROP = 1.6
"""The log odds against the sought gain at which a candidate is dropped."""
SINK = 0.1
"""The rate at which the log odds needed for promotion fall from the log of the number of candidates."""
DOUBT = 0.25
"""More baseline reps are run once the chance that the pool beats the baseline is above this."""
SMALL_QUEUE = 16
"""Up to this many candidates, runs are cheap enough to be more patient and to prove milder harm."""
MOST_ZEROS = 0.25
"""A positive quantity is screened on a log scale unless more than this share of its runs gave zero."""


@dataclass(frozen=True, slots=True)
class Weighting:
    """The weights that put a pool's scenarios on one scale. Each list has an entry for each scenario."""

    factors: list[float]
    baselines: list[float]
    """The baseline's means, in the metric's unit."""
    is_log: bool

    def min_effect(self, measures: Sequence[Measure]) -> float | None:
        deciding = [measure for measure in measures if measure.primary]
        sizes = []
        for measure, factor, baseline in zip(deciding, self.factors, self.baselines, strict=True):
            if measure.min_effect:
                size = measure.min_effect.absolute(baseline)
                sizes.append(
                    log_gain(measure, size, baseline) if self.is_log else size * factor * len(deciding)
                )
        return (mean(sizes) or None) if sizes else None


@dataclass(frozen=True, slots=True, kw_only=True)
class ScreeningPool:
    """The estimates shared by the screened candidates with one baseline and the same deciding measures."""

    weighting: Weighting
    sd: float
    df: float
    step: float
    """The resolution of a coarse metric, or zero."""
    needs_baseline: bool
    """True if the pooled runs may not be a fair substitute for the baseline."""
    settled: bool
    """True if the noise is known well enough that a dropped candidate should not come back."""


class ScreeningState(NamedTuple):
    status: Status
    score: float
    """The mean gain in standard deviations of the noise, for ranking."""
    gain: float
    """The mean gain against the pool."""
    error: float
    """The gain's standard error, in standard deviations of the noise."""
    pool: ScreeningPool


def _pools(candidates: Sequence[Candidate]) -> Iterable[list[Candidate]]:
    pools: dict[object, list[Candidate]] = {}
    measures, deciding = None, None
    for candidate in candidates:
        if candidate.observations and candidate.observations[0].stage == "screen":
            if candidate.measures is not measures:
                measures = candidate.measures
                deciding = tuple((m.scenario, m.metric, m.sign) for m in measures if m.primary)
            pools.setdefault((candidate.group, deciding), []).append(candidate)
    return pools.values()


def _weighting(member: Candidate, ours: Floats, theirs: Floats) -> Weighting:
    """Choose a pool's weighting. `ours` and `theirs` have a row for each scenario."""
    values, baselines = np.hstack([ours, theirs]), theirs.mean(axis=1)
    alike = [1 / len(values)] * len(values)
    marks = set()
    for index, row in zip(primaries(member.measures), values, strict=True):
        first, metric = member.observations[0].treatment[index], member.measures[index].metric
        if isinstance(first, Mapping):
            marks.add(full_marks(metric, list(first.values()), by_case=True))
        else:
            marks.add(full_marks(metric, np.unique(row).tolist()))
    if marks in ({1}, {100}):
        return Weighting(alike, baselines.tolist(), is_log=False)
    if values.min() >= 0 and baselines.all() and (values == 0).mean(axis=1).max() <= MOST_ZEROS:
        return Weighting(alike, baselines.tolist(), is_log=True)
    factors = weights(list(zip(ours.tolist(), theirs.tolist(), strict=True)))
    return Weighting(factors, baselines.tolist(), is_log=False)


def _logarithms(ours: Floats, theirs: Floats) -> tuple[Floats, Floats]:
    """Return log values relative to the baseline. A zero counts as half of the scenario's least other value."""
    values = np.hstack([ours, theirs])
    floor = np.where(values > 0, values, np.inf).min(axis=1, keepdims=True) / 2
    typical = theirs.mean(axis=1, keepdims=True)
    return np.log(np.maximum(ours, floor) / typical), np.log(np.maximum(theirs, floor) / typical)


def _gather(members: Sequence[Candidate]) -> tuple[Runs, Weighting]:
    """Return the pool's runs on one scale."""
    values: list[float] = []
    owners, rounds = [], []
    baselines: list[list[list[float]]] = []
    places: dict[object, int] = {}
    measures, deciding = None, []
    for owner, candidate in enumerate(members):
        if candidate.measures is not measures:
            measures, deciding = candidate.measures, primaries(candidate.measures)
        for seen in candidate.rounds("screen"):
            for index in deciding:
                value = seen.treatment[index]
                values.append(bounded(value) if isinstance(value, float) else reps(seen, index, "screen")[0])
            # Candidates that different sweeps began may share a round's number, but not its runs.
            mark = seen.baseline[0][index]
            place = places.setdefault((seen.round, mark if isinstance(mark, float) else None), len(places))
            if place == len(baselines):
                baselines.append([reps(seen, index, "screen")[1:] for index in deciding])
            owners.append(owner)
            rounds.append(place)
    ours = np.array(values).reshape(-1, len(deciding)).T
    theirs = np.array([[x for rows in baselines for x in rows[place]] for place in range(len(deciding))])
    weighting = _weighting(members[-1], ours, theirs)
    if weighting.is_log:
        ours, theirs = _logarithms(ours, theirs)
    signed = np.array(weighting.factors) * [members[-1].measures[index].sign for index in deciding]
    runs = Runs(
        values=signed @ ours,
        owners=np.array(owners),
        rounds=np.array(rounds),
        baseline=signed @ theirs,
        baseline_rounds=np.array([place for place, rows in enumerate(baselines) for _ in rows[0]]),
    )
    return runs, weighting


def _sought(members: Sequence[Candidate], model: Fit, step: float, weighting: Weighting) -> Floats:
    """Return the gain to look for in each candidate, in standard deviations."""
    if not model.sd:
        return np.full(len(members), SOUGHT)
    usual = SOUGHT_IF_COARSE if step > 1.8 * model.sd else SOUGHT
    measures, size, sizes = None, usual, []
    for candidate in members:
        if candidate.measures is not measures:
            measures = candidate.measures
            size = min(usual, (weighting.min_effect(measures) or math.inf) / model.sd)
        sizes.append(size)
    # Noise that was overestimated from few runs would make a real gain look small.
    return np.array(sizes, dtype=np.float64) / (1 + 1 / model.df)


def _fewest_runs(size: int, model: Fit, *, is_pass_fail: bool) -> int:
    """Return the fewest runs after which a candidate can be dropped."""
    if size < MIN_POOLED or (not model.sd and is_pass_fail):
        return 3
    return 2 if size < 2 * MIN_POOLED or not model.sd else 1


def _standings(members: Sequence[Candidate], settings: Settings) -> dict[str, ScreeningState]:
    runs, weighting = _gather(members)
    model = fit(runs)
    is_pass_fail = not weighting.is_log and set(np.abs(runs.values)) <= {0, 1}
    step = grid_step([[*runs.values.tolist(), *runs.baseline.tolist()]]) or float(is_pass_fail)
    counts = np.bincount(runs.owners)

    def total(values: Floats | NDArray[np.bool_]) -> Floats:
        return np.bincount(runs.owners, values).astype(np.float64, copy=False)

    z = model.gains / model.sd if model.sd else 100 * np.sign(model.gains)
    small = len(members) <= SMALL_QUEUE
    far = z < -(2.5 if small else CLIP)
    far_runs = total(far)
    # One very bad run may be a spike. The next one tells.
    counted = ~far | (far_runs > 1)[runs.owners]
    sought = _sought(members, model, step, weighting)
    each = sought[runs.owners] * (np.clip(z, -CLIP, CLIP) - sought[runs.owners] / 2)
    odds = total(np.where(counted, each, 0) / (1 + model.reference_variance))
    score = total(z) / counts

    fewest = _fewest_runs(len(members), model, is_pass_fail=is_pass_fail)
    # The bar sinks with every run, so that the last few candidates do not keep a baseline busy.
    bar = math.log(max(len(members), 10)) - SINK * counts * sought**2
    spent = counts >= np.minimum(settings.max_reps, 4 + 24 / sought**2)
    promising = odds > np.where(spent, 0, np.maximum(bar, 0))
    harmful = (far_runs == counts) & (counts > 1) & (small | (score < -5))
    # A test in small steps overshoots its bar less, so it needs a lower one to miss as rarely.
    dropped = spent | ((odds < -DROP - 0.8 * (SOUGHT - sought)) & (counts >= fewest))
    if np.ptp(runs.baseline) == 0 and len(runs.baseline) > 1:
        # Against a constant baseline a steady gain counts, however noisy other candidates are.
        steady = total(runs.values > runs.baseline[0]) == counts
        promising |= steady & (counts > 2)
        dropped &= ~steady | spent
    codes = np.select([promising, harmful, dropped], [1, 3, 2])  # Indices into STATUSES.
    pool = ScreeningPool(
        needs_baseline=model.doubt > DOUBT and model.sd > 0,
        weighting=weighting,
        sd=model.sd,
        df=model.df,
        step=step,
        settled=model.repeats >= 8 or bool(codes.all()),
    )
    errors = np.sqrt(total(1 + model.reference_variance)) / counts
    columns = codes.tolist(), score.tolist(), (total(model.gains) / counts).tolist(), errors.tolist()
    return {
        candidate.id: ScreeningState(STATUSES[code], score, gain, error, pool)
        for candidate, code, score, gain, error in zip(members, *columns, strict=True)
    }


def standings(candidates: Sequence[Candidate], settings: Settings) -> dict[str, ScreeningState]:
    """Return the state of each candidate that has been screened."""
    result: dict[str, ScreeningState] = {}
    for members in _pools([candidate.screened_as or candidate for candidate in candidates]):
        result |= _standings(members, settings)
    return result
