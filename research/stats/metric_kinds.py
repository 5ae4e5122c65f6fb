"""Guesses a metric's kind (a speed, a cost or a pass rate) from its name and values."""

import re
from collections.abc import Collection
from functools import lru_cache

_TIME = re.compile(
    r"\b(time|runtime|walltime|latency|duration|elapsed|seconds|secs?|[mnu]s|millis|micros|nanos)\b"
    r"|\b(milli|micro|nano)seconds\b|^(mean|median|min)$|(?<!per) s$"
)
_SPEED = re.compile(r"\bper (s|secs?|second|ms|min|minute|hour)\b|\b(ops|[fqrt]ps|throughput|speed)\b")
_COST = re.compile(r"\b(loss|errors?|cost|memory|rss|perplexity|ppl|bpb|r?mse|mae)\b")
_RESOURCE = re.compile(
    r"\b(mem|memory|rss|heap|peak|allocs?|allocations|allocated|cycles|instructions|syscalls|queries|joules"
    r"|wall|cpu|real|user|sys|p\d\d+)\b"
)
_OUTPUT_RATE = re.compile(r"\b([kmgt]?(flops?|bps|ips|ops)|bandwidth|speedup|hz)\b|^rate$")
_PERCENTAGE = re.compile(r"\b(accuracy|acc|precision|recall|f1|(pass|success|solve|win) rate)\b")
_FRACTION = re.compile(r"\b(pass|passed|success|solved|resolved|correct)\b")
_CASE_SCORE = re.compile(r"\b(score|reward)\b")


@lru_cache(maxsize=256)
def _words(metric: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", metric.replace("/", " per "))
    return " ".join(re.findall(r"[a-z0-9]+", spaced.lower()))


@lru_cache(maxsize=256)
def is_speed(metric: str, *, higher_is_better: bool) -> bool:
    """True if the metric is a time or a rate of work, so that "better" means "faster"."""
    name = _words(metric)
    if _SPEED.search(name):
        return higher_is_better
    return not higher_is_better and bool(_TIME.search(name))


def is_quality(metric: str, *, higher_is_better: bool) -> bool:
    """True if the metric rates the output, as a loss does, and not the time or resources that making it took."""
    is_resource = bool((_OUTPUT_RATE if higher_is_better else _RESOURCE).search(_words(metric)))
    return not (is_resource or is_speed(metric, higher_is_better=higher_is_better))


def sounds_like_a_cost(metric: str) -> bool:
    """True if the metric's name suggests that lower is better, as a time or a loss does."""
    name = _words(metric)
    if _SPEED.search(name) or " per " in name or name in ("mean", "median", "min"):
        return False
    return bool(_TIME.search(name) or _COST.search(name))


def full_marks(metric: str, values: Collection[float], *, by_case: bool = False) -> float | None:
    """Return the value of a perfect score, 1 or 100, if the metric is a pass rate."""
    name = _words(metric)
    if not values or min(values) < 0 or max(values) > 100:
        return None
    if max(values) > 1:
        return 100.0 if _PERCENTAGE.search(name) else None
    if _PERCENTAGE.search(name) or _FRACTION.search(name) or (by_case and _CASE_SCORE.search(name)):
        return 1.0
    return 1.0 if set(values) <= {0, 1} and not (_TIME.search(name) or _SPEED.search(name)) else None
