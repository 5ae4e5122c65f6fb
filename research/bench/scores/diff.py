"""Tests whether one benchmark study is better than another. Tasks are paired, and their attempts are not."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from research._util.text import count, some
from research.bench.attempts import BenchStudy
from research.bench.audit import audit
from research.bench.scores import passes
from research.bench.scores.diff_models import (
    BenchDiff,
    Changed,
    DatasetDiff,
    Detectable,
    DiffSide,
    McNemar,
    QueryDiff,
    TaskDiff,
    TaskVerdict,
    Verdict,
)
from research.bench.scores.passes import ALPHA, SEED, Marks, RateEstimate, Value
from research.bench.scores.score import tally
from research.errors import ResearchError
from research.spec.differences import between
from research.stats import rates, rates_power

Pair: TypeAlias = tuple[Marks, Marks]
_NAMED = 10


def _mismatch(a: BenchStudy, b: BenchStudy) -> str | None:
    """Return how the studies' tasks differ. Harbor hashes tasks differently, so against it only ids count."""
    ours, theirs = ({task.id: task for task in study.tasks} for study in (a, b))
    changed = [
        name
        for name in ours.keys() & theirs.keys()
        if len({ours[name].content, theirs[name].content} - {None}) > 1 and a.source == b.source
    ]
    kinds = {
        f"Only in {a.id}": ours.keys() - theirs.keys(),
        f"Only in {b.id}": theirs.keys() - ours.keys(),
        "With different files": changed,
    }
    return " ".join(f"{kind}: {some(sorted(ids), _NAMED)}." for kind, ids in kinds.items() if ids) or None


def diff(a: BenchStudy, b: BenchStudy, *, threshold: float = 1.0, alpha: float = ALPHA) -> BenchDiff:
    passes.check(threshold, alpha)
    if problem := _mismatch(a, b):
        raise ResearchError(
            f"These benchmarks are over different tasks. {problem} Run both on the same tasks."
        )
    audits = audit(a), audit(b)
    groups, strict = _paired(a, b, threshold), _paired(a, b, threshold, *map(passes.tainted, audits))
    pairs = [pair for own in groups.values() for pair in own]
    rated = {name: [both for pair in own if (both := _rates(pair))] for name, own in groups.items()}
    shared = [own for own in rated.values() if own]
    if not shared:
        raise ResearchError(f"No task has an answer in both {a.id} and {b.id}. Finish them first.")
    values = {name: [_gain(pair) for pair in own] for name, own in groups.items()}
    difference, drawn = passes.estimate(list(values.values()), alpha, floor=-1.0)
    strict_values = [[_gain(pair) for pair in own] for own in strict.values()]
    untainted, _ = passes.estimate(strict_values, alpha, floor=-1.0)
    verdict, warnings = _verdict(difference), list(_warnings(a, b, pairs))
    if _verdict(untainted) != verdict:
        warnings.append(
            "The verdict does not hold if tainted attempts count as failed. See `research audit`."
        )
    return BenchDiff(
        a=DiffSide(**tally(a, audits[0]), pass_at_1=_mean(shared, 0)),
        b=DiffSide(**tally(b, audits[1]), pass_at_1=_mean(shared, 1)),
        verdict=verdict,
        difference=difference,
        p_value=drawn.p_value(0.0),
        tainted_as_failures=untainted,
        mcnemar=_mcnemar(pairs),
        detectable=Detectable(
            power=rates_power.POWER,
            gain=rates_power.detectable_gain(shared, alpha, seed=SEED),
            loss=rates_power.detectable_loss(shared, alpha, seed=SEED),
        ),
        threshold=threshold,
        alpha=alpha,
        seed=SEED,
        warnings=tuple(warnings),
        sealed=tuple(Changed(**one._asdict()) for one in between(a.sealed, b.sealed) if a.source == b.source),
        datasets=tuple(
            DatasetDiff(
                dataset=name,
                n_tasks=len(own),
                a=_mean([rated[name]], 0),
                b=_mean([rated[name]], 1),
                difference=passes.estimate([own], alpha, floor=-1.0)[0],
            )
            for name, own in values.items()
        ),
        tasks=tuple(_tasks(pairs, alpha)),
    )


def _verdict(difference: RateEstimate) -> Verdict:
    low, high = difference.interval
    return "better" if low > 0 else "worse" if high < 0 else "not-shown"


def _paired(
    a: BenchStudy, b: BenchStudy, threshold: float, failing_a: passes.Keys = (), failing_b: passes.Keys = ()
) -> dict[str, list[Pair]]:
    """Pair the two studies' tasks, and group the pairs by dataset."""
    names = passes.queries(a, b)
    ours = passes.mark(a, names, threshold, failing_a)
    other = {marks.task.id: marks for marks in passes.mark(b, names, threshold, failing_b)}
    return passes.grouped(((one, other[one.task.id]) for one in ours), lambda pair: pair[0].task.dataset)


def _rates(pair: Pair, first: int | None = None) -> tuple[float, float] | None:
    a, b = (marks.rate(first) for marks in pair)
    return None if a is None or b is None else (a, b)


def _mean(datasets: Sequence[Sequence[tuple[float, float]]], side: int) -> float | None:
    return passes.mean_of_known((both[side] for both in own) for own in datasets)


def _gain(pair: Pair) -> Value:
    """Return B's rate minus A's. It is rounded, so that equal differences are equal floats."""
    if both := _rates(pair):
        return Value.of(round(both[1] - both[0], 12))
    a, b = (Value.of(marks.rate()) for marks in pair)
    return Value(None, b.at_least - a.at_most, b.at_most - a.at_least)


def _mcnemar(pairs: Sequence[Pair]) -> McNemar:
    """Apply McNemar's test to equally many attempts of each side, or one of two equal agents would lead more."""
    both = [found for pair in pairs if (found := _rates(pair, min(len(marks.answers) for marks in pair)))]
    better, worse = sum(b > a for a, b in both), sum(b < a for a, b in both)
    return McNemar(
        better=better, worse=worse, tied=len(both) - better - worse, p_value=rates.mcnemar(better, worse)
    )


def _queries(a: Marks, b: Marks) -> Iterator[QueryDiff]:
    for name in a.passed:
        ours, theirs = sum(a.passed[name]), sum(b.passed[name])
        p_value = rates.fisher(ours, len(a.answers), theirs, len(b.answers))
        yield QueryDiff(name=name, passes_a=ours, passes_b=theirs, p_value=p_value)


def _tasks(pairs: Sequence[Pair], alpha: float) -> Iterator[TaskDiff]:
    tested = {a.task.id: list(_queries(a, b)) for a, b in pairs if a.answers and b.answers}
    p_values = {name: min(1.0, len(own) * min(q.p_value for q in own)) for name, own in tested.items()}
    adjusted = dict(zip(p_values, rates.holm(list(p_values.values())), strict=True))
    for a, b in pairs:
        name, gain = a.task.id, _gain((a, b)).known
        direction: TaskVerdict = ("better" if gain > 0 else "worse") if gain else "mixed"
        yield TaskDiff(
            task=name,
            dataset=a.task.dataset,
            n_a=len(a.answers),
            n_b=len(b.answers),
            a=a.rate(),
            b=b.rate(),
            difference=gain,
            p_value=p_values.get(name),
            p_adjusted=adjusted.get(name),
            verdict=direction if adjusted.get(name, 1.0) <= alpha else "not-shown",
            queries=tuple(tested.get(name, ())),
        )


def _warnings(a: BenchStudy, b: BenchStudy, pairs: Sequence[Pair]) -> Iterator[str]:
    if silent := [ours.task.id for ours, theirs in pairs if not (ours.answers and theirs.answers)]:
        yield (
            f"No answer on one side or both for {len(silent):,} of {count(len(pairs), 'task')}: {some(silent)}. "
            "The difference is of the others, and the interval allows for any result of these."
        )
    if a.source != b.source:
        yield "Harbor made one of these benchmarks, so tasks were matched by name, and settings were not compared."
    if (a.id, a.attempts) == (b.id, b.attempts):
        yield "A and B are the same study."
    for label, study in (("A", a), ("B", b)):
        if study.repeat > 1 and a.seal != b.seal:
            yield f"{label} is study {study.repeat} of its seal. The best of several overstates an agent."
