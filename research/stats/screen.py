"""Who is worth confirming: a sequential likelihood-ratio test of "gains what we seek" against "does nothing".

It assumes roughly normal noise of one size for all candidates on a baseline. Where that is wrong it costs
runs or misses a gain, but cannot cause a false win. A standing is worked out afresh from all the runs, so
a candidate that was dropped on an early guess at the noise comes back.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from research.stats.crowd import CLIP, MIN_CROWD, Fit, Floats, Runs, fit
from research.stats.interval import grid_step
from research.stats.model import Candidate, Settings
from research.stats.series import bounded, min_effect, primaries, reps, weights

Status: TypeAlias = Literal["undecided", "promising", "dropped", "harmful"]
STATUSES: tuple[Status, ...] = get_args(Status)

SOUGHT = 2.0
"""The gain that screening looks for when no smaller `minEffect` is given, in standard deviations."""
SOUGHT_IF_COARSE = 1.0
"""A pass rate cannot move by two standard deviations, and one failure says little."""
DROP = 1.6
"""The log odds against the sought gain at which a candidate is dropped."""
SINK = 0.1
"""How fast the log odds needed for promotion sink from the log of the number of candidates."""
DOUBT = 0.25
"""The chance that the crowd beats the baseline at which more baseline reps are bought."""
SMALL_QUEUE = 16
"""Up to this many candidates, runs are cheap enough to be more patient and to prove milder harm."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool:
    """What the screened candidates with one baseline and the same deciding measures have in common."""

    factors: list[float]
    """The weights of the scenarios."""
    sd: float
    df: float
    step: float
    """The resolution of a coarse metric, or zero."""
    needs_baseline: bool
    """The crowd may not stand in for the baseline."""
    settled: bool
    """The noise is known well enough that a dropped candidate should not come back."""


class Standing(NamedTuple):
    status: Status
    score: float
    """The mean gain in standard deviations of the noise, for ranking."""
    gain: float
    """The mean gain against the crowd."""
    error: float
    """Its standard error, in standard deviations of the noise."""
    pool: Pool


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


def _gather(members: Sequence[Candidate]) -> tuple[Runs, list[float], list[float]]:
    """The pool's runs on one scale, with each scenario's weight and baseline mean."""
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
    factors = weights(np.hstack([ours, theirs]).tolist())
    signed = np.array(factors) * [members[-1].measures[index].sign for index in deciding]
    runs = Runs(
        values=signed @ ours,
        owners=np.array(owners),
        rounds=np.array(rounds),
        baseline=signed @ theirs,
        baseline_rounds=np.array([place for place, rows in enumerate(baselines) for _ in rows[0]]),
    )
    return runs, factors, theirs.mean(axis=1).tolist()


def _sought(members: Sequence[Candidate], model: Fit, step: float, scales: Sequence[list[float]]) -> Floats:
    """The gain to look for in each candidate, in standard deviations."""
    if not model.sd:
        return np.full(len(members), SOUGHT)
    usual = SOUGHT_IF_COARSE if step > 1.8 * model.sd else SOUGHT
    measures, size, sizes = None, usual, []
    for candidate in members:
        if candidate.measures is not measures:
            measures = candidate.measures
            size = min(usual, (min_effect(measures, *scales) or math.inf) / model.sd)
        sizes.append(size)
    # Noise that was overestimated from few runs would make a real gain look small.
    return np.array(sizes, dtype=np.float64) / (1 + 1 / model.df)


def _fewest_runs(size: int, model: Fit, runs: Runs) -> int:
    """Before a candidate can be dropped."""
    if size < MIN_CROWD or (not model.sd and set(np.abs(runs.values)) <= {0, 1}):
        return 3
    return 2 if size < 2 * MIN_CROWD or not model.sd else 1


def _standings(members: Sequence[Candidate], settings: Settings) -> dict[str, Standing]:
    runs, factors, baselines = _gather(members)
    model = fit(runs)
    step = grid_step([[*runs.values.tolist(), *runs.baseline.tolist()]])
    counts = np.bincount(runs.owners)

    def total(values: Floats | NDArray[np.bool_]) -> Floats:
        return np.bincount(runs.owners, values).astype(np.float64, copy=False)

    z = model.gains / model.sd if model.sd else 100 * np.sign(model.gains)
    small = len(members) <= SMALL_QUEUE
    far = z < -(2.5 if small else CLIP)
    far_runs = total(far)
    # One very bad run may be a spike. The next one tells.
    counted = ~far | (far_runs > 1)[runs.owners]
    sought = _sought(members, model, step, (baselines, factors))
    each = sought[runs.owners] * (np.clip(z, -CLIP, CLIP) - sought[runs.owners] / 2)
    odds = total(counted * each / (1 + model.reference_variance))
    score = total(z) / counts

    fewest = _fewest_runs(len(members), model, runs)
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
    codes = np.where(promising, 1, np.where(harmful, 3, 2 * dropped))
    pool = Pool(
        needs_baseline=model.doubt > DOUBT and model.sd > 0,
        factors=factors,
        sd=model.sd,
        df=model.df,
        step=step,
        settled=model.repeats >= 8 or bool(codes.all()),
    )
    errors = np.sqrt(total(1 + model.reference_variance)) / counts
    columns = codes.tolist(), score.tolist(), (total(model.gains) / counts).tolist(), errors.tolist()
    return {
        candidate.id: Standing(STATUSES[code], score, gain, error, pool)
        for candidate, code, score, gain, error in zip(members, *columns, strict=True)
    }


def standings(candidates: Sequence[Candidate], settings: Settings) -> dict[str, Standing]:
    """For each candidate that has been screened."""
    result: dict[str, Standing] = {}
    for members in _pools(candidates):
        result |= _standings(members, settings)
    return result
