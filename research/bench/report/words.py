"""Puts a benchmark's numbers into words, for the terminal, Markdown and the page alike."""

from collections.abc import Iterator, Mapping
from typing import get_args

from research._util.text import brief, count, some
from research.bench.attempts import NO_ANSWER, Status
from research.bench.scores.diff_models import BenchDiff, Changed, DiffSide
from research.bench.scores.passes import Interval, RateEstimate
from research.bench.scores.score_models import AttemptTally, Mean, Score, TaskScore
from research.report.words import duration
from research.spec.differences import Difference
from research.stats.rates_bootstrap import RESAMPLES


def percent(value: float | None) -> str:
    """Format a rate as a percentage, which is 100% or 0% only if the rate is exactly that."""
    if value is None:
        return ""
    return f"{value:.0%}" if value in (0, 1) else f"{min(max(value, 0.001), 0.999):.1%}"


def points(value: float | None) -> str:
    if value is None:
        return ""
    return f"{100 * value:+.1f}" if abs(value) > 1e-9 else "0"


def span(interval: Interval | None) -> str:
    return " to ".join(map(percent, interval or ()))


def point_span(interval: Interval) -> str:
    return " to ".join(map(points, interval))


def p_value(value: float | None) -> str:
    return "" if value is None else f"{value:.2g}"


def level(alpha: float) -> str:
    return f"{100 - 100 * alpha:g}%"


def dollars(amount: float | None) -> str:
    return "" if amount is None else f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"


def statuses(counts: Mapping[Status, int], *, but: str = "") -> str:
    return ", ".join(
        f"{counts[name]:,} {name}" for name in get_args(Status) if counts.get(name) and name != but
    )


def remarks(task: TaskScore) -> str:
    marked = (("tainted", task.tainted), ("untraced", task.untraced))
    audited = [
        f"{state}: {'all' if len(numbers) == sum(task.statuses.values()) else _numbers(numbers)}"
        for state, numbers in marked
        if numbers
    ]
    return "; ".join(filter(None, [statuses(task.statuses, but="scored"), *audited]))


def _numbers(numbers: tuple[int, ...]) -> str:
    return f"{'attempts' if len(numbers) > 1 else 'attempt'} {some(map(str, numbers), 5)}"


def _estimated(found: RateEstimate, alpha: float) -> str:
    return f"{percent(found.value) or 'unknown'} ({level(alpha)} interval {span(found.interval)})"


def answered_of(mean: Mean) -> str:
    return f"{mean.n_answered:,} of " if mean.n_answered < mean.n_tasks else ""


def _unclean(tally: AttemptTally) -> list[str]:
    counts = {"tainted": tally.n_tainted, "untraced": tally.n_untraced}
    return [f"{n:,} {state}" for state, n in counts.items() if n]


def headline(score: Score) -> str:
    total = score.total
    if total.pass_at_1.value is None:
        return f"{brief(score.name)}: no score, since no attempt has an answer"
    tasks = answered_of(total) + count(total.n_tasks, "task")
    return f"{brief(score.name)}: pass@1 {percent(total.pass_at_1.value)} on {tasks}"


def summary(score: Score) -> str:
    found, text = score.total.pass_at_1, headline(score)
    if found.value is not None:
        text += f" ({level(score.alpha)} interval {span(found.interval)})"
    unanswered = statuses({name: n for name, n in score.statuses.items() if name in NO_ANSWER})
    apart = ", ".join(filter(None, [unanswered, *_unclean(score)]))
    return f"{text}. Attempts: {apart}." if apart else f"{text}."


def score_lines(score: Score) -> Iterator[str]:
    total, found = score.total, score.total.pass_at_1
    if 0 < total.n_answered < total.n_tasks:
        yield f"With every task answered, the total would be from {span((found.at_least, found.at_most))}."
    if score.n_tainted:
        strict = _estimated(score.tainted_as_failures, score.alpha)
        yield f"With {count(score.n_tainted, 'tainted attempt')} counted as failed, pass@1 is {strict}."
    for one in score.against:
        subject = f"Dataset {brief(one.dataset)}" if one.dataset else "The total"
        relation = "cannot be told from" if one.verdict == "consistent" else f"is {one.verdict}"
        gap = f": {points(one.difference)} points" if one.difference is not None else ""
        yield f"{subject} {relation} {'the constant' if one.dataset else brief(one.name)} ({percent(one.value)}){gap}."
    if percent(total.by_query) != percent(found.value):
        yield f"Each task weighs the same in its dataset. If each query did, pass@1 would be {percent(total.by_query)}."
    if score.threshold != 1:
        yield f"A reward of {score.threshold:g} or more passes."


def attempts(score: Score) -> str:
    apart = "" if score.complete else " Transport errors and unfinished attempts are in no denominator."
    again = f" Made again after a transport error: {score.lost:,}." if score.lost else ""
    return f"{count(sum(score.statuses.values()), 'attempt')}: {statuses(score.statuses)}.{apart}{again}"


def cost(score: Score) -> str:
    parts = [
        dollars(score.cost_usd or None),
        count(score.tokens, "token") if score.tokens else "",
        f"{duration(score.seconds)} in all attempts" if score.seconds else "",
    ]
    return ", ".join(filter(None, parts))


def verdict(diff: BenchDiff) -> str:
    if diff.verdict == "not-shown":
        return "B is not shown to differ from A"
    return f"B is {diff.verdict} than A"


def difference(diff: BenchDiff) -> str:
    found = diff.difference
    relation = "≤" if diff.p_value <= 2 / (RESAMPLES + 1) else "="  # Resampling can show nothing smaller.
    return (
        f"pass@1 went from {percent(diff.a.pass_at_1)} to {percent(diff.b.pass_at_1)}: {points(found.value)} "
        f"points ({level(diff.alpha)} interval {point_span(found.interval)}, p {relation} {p_value(diff.p_value)})."
    )


def against_baseline(diff: BenchDiff) -> str:
    relation = "not shown to differ from" if diff.verdict == "not-shown" else f"{diff.verdict} than"
    return f"This benchmark is {relation} the baseline {brief(diff.a.run_id)}: {difference(diff)}"


def diff_lines(diff: BenchDiff) -> Iterator[str]:
    test, smallest, strict = diff.mcnemar, diff.detectable, diff.tainted_as_failures
    if diff.a.n_tainted or diff.b.n_tainted:
        yield (
            f"With tainted attempts counted as failed, the difference is {points(strict.value)} points "
            f"({point_span(strict.interval)})."
        )
    yield (
        f"B leads on {count(test.better, 'task')} and A on {test.worse:,}, with {test.tied:,} tied "
        f"(exact McNemar, p = {p_value(test.p_value)})."
    )
    sizes = (("gain", smallest.gain), ("loss", smallest.loss))
    if found := [f"a {kind} of {100 * size:.1f} points" for kind, size in sizes if size]:
        yield f"Benchmarks of this size find {' or '.join(found)} {smallest.power:.0%} of the time."
    elif diff.verdict == "not-shown":
        yield f"No difference would be found {smallest.power:.0%} of the time with so few tasks. Add tasks."
    if diff.threshold != 1:
        yield f"A reward of {diff.threshold:g} or more passes."


def side(one: DiffSide) -> str:
    parts = [statuses(one.statuses), *_unclean(one), dollars(one.cost_usd or None)]
    name = "" if one.name == one.run_id else f"{brief(one.name)}, "
    return f"{name}{brief(one.run_id)} ({'; '.join(filter(None, parts))})"


def changed(one: Changed) -> str:
    return str(Difference(one.path, one.old, one.new))


def unchanged(diff: BenchDiff) -> str:
    """Return the remark for a diff that lists no setting."""
    if diff.a.source != diff.b.source:
        return ""
    are_equal = diff.a.seal and diff.a.seal == diff.b.seal
    return "The seals are equal." if are_equal else "No recorded setting differs."
