"""Variants of a hypothesis from its `space`: a grid where that is small, otherwise a Halton sequence."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from research._util.base_model import Frozen, digest
from research.limits import ID_LENGTH
from research.spec.fields import slug
from research.spec.hypothesis import Arm, Dimension, Hypothesis, Range

GRID_POINTS = 64
"""Without a count, a grid up to this size is taken whole."""
SAMPLED_POINTS = 16
"""Without a count, any other space gives this many variants."""
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_MISSES_IN_A_ROW = 10_000
_SLACK = Fraction(1, 10**9)
"""The share of a step that is put down to rounding, as in a step of 0.3333333333333333."""


class Variant(Frozen):
    id: str
    parent: str
    description: str
    treatment: Arm

    def element(self, parent: Mapping[str, Any]) -> dict[str, Any]:
        """Return the variant's queue element, which is the parent's as written, with this treatment."""
        kept = {key: value for key, value in parent.items() if key not in ("space", "proposed_by")}
        treatment = self.treatment.model_dump(by_alias=True, exclude_defaults=True)
        own = {"id": self.id, "description": self.description, "treatment": treatment}
        return kept | own | {"parent": self.parent, "proposedBy": "space"}


class Variants(Frozen):
    items: tuple[Variant, ...]
    refused: int
    """The number of points that were skipped because they equal the baseline or are already queued."""


def is_template(hypothesis: Hypothesis) -> bool:
    """True if only the hypothesis's variants can be measured: it has placeholders, or no change of its own."""
    if not hypothesis.space:
        return False
    blanks = _placeholders(hypothesis.treatment) & hypothesis.space.keys()
    own = hypothesis.treatment
    return bool(blanks) or _content(own) in (_content(hypothesis.baseline), _content(Arm()))


def expand(
    parents: Sequence[Hypothesis], queue: Sequence[Hypothesis], *, n: int | None, seed: int
) -> Variants:
    """Return up to `n` variants that the queue lacks, taken from the parents in turn."""
    taken = {_identity(h, h.treatment) for h in queue if not is_template(h)}
    taken |= {_identity(parent, parent.baseline) for parent in parents}
    ids = {h.id for h in queue}
    refused = 0

    def fresh(parent: Hypothesis) -> Iterator[Variant]:
        nonlocal refused
        for point in _points(parent.space, n, seed):
            variant = _variant(parent, point, ids)
            if (identity := _identity(parent, variant.treatment)) in taken:
                refused += 1
                continue
            taken.add(identity)
            ids.add(variant.id)
            yield variant

    streams = [
        itertools.islice(fresh(parent), None if n or _size(parent.space) <= GRID_POINTS else SAMPLED_POINTS)
        for parent in parents
    ]
    items = tuple(itertools.islice(_in_turn(streams), n))
    return Variants(items=items, refused=refused)


def _in_turn(streams: Sequence[Iterator[Variant]]) -> Iterator[Variant]:
    while streams:
        live = []
        for stream in streams:
            if variant := next(stream, None):
                live.append(stream)
                yield variant
        streams = live


def _content(arm: Arm) -> dict[str, Any]:
    return arm.model_dump(exclude={"description"})


def _identity(hypothesis: Hypothesis, treatment: Arm) -> str:
    if hypothesis.has_project_baseline:
        inherited = {k: getattr(hypothesis.baseline, k) | getattr(treatment, k) for k in ("env", "files")}
        treatment = treatment.model_copy(update=inherited)
    commands = [scenario.command for scenario in hypothesis.scenarios]
    return digest([_content(hypothesis.baseline), _content(treatment), commands, hypothesis.metrics])


def _placeholders(arm: Arm) -> set[str]:
    texts = (*arm.files.values(), *arm.env.values())
    return {name for text in texts for name in _PLACEHOLDER.findall(text or "")}


def _variant(parent: Hypothesis, point: Mapping[str, str], ids: set[str]) -> Variant:
    def fill(texts: Mapping[str, str | None]) -> dict[str, str | None]:
        return {
            key: text and _PLACEHOLDER.sub(lambda m: point.get(m[1], m[0]), text)
            for key, text in texts.items()
        }

    arm = parent.treatment
    blanks = _placeholders(arm)
    variables = {name: value for name, value in point.items() if name not in blanks}
    label = ", ".join(f"{name}={value}" for name, value in point.items())
    name = slug(f"{parent.id} {label}")
    if name in ids or len(name) > ID_LENGTH:
        name = f"{name[: ID_LENGTH - 9].rstrip('-')}-{digest([point, _content(arm)])[:8]}"
    update = {"description": label, "files": fill(arm.files), "env": fill(arm.env) | variables}
    return Variant(
        id=name,
        parent=parent.id,
        description=f"{parent.description} With {label}.",
        treatment=arm.model_copy(update=update),
    )


def is_whole(span: Range) -> bool:
    return all(isinstance(number, int) for number in (span.min, span.max, span.step or 1))


def _as_written(span: Range) -> tuple[Fraction, Fraction, Fraction]:
    """Return the ends and the step as decimals, since -0.3 + 3 * 0.1 is not 0 in floats."""
    return Fraction(str(span.min)), Fraction(str(span.max)), Fraction(str(span.step or 1))


def _levels(dimension: Dimension) -> float:
    span = dimension.range
    if span is None:
        return len(dimension.values)
    if span.step is None and not is_whole(span):
        return math.inf
    low, high, step = _as_written(span)
    return math.floor((high - low) / step + (0 if is_whole(span) else _SLACK)) + 1


def _size(space: Mapping[str, Dimension]) -> float:
    return math.prod(_levels(dimension) for dimension in space.values())


def _level(dimension: Dimension, index: int) -> str:
    span = dimension.range
    if span is None:
        return dimension.values[index]
    low, high, step = _as_written(span)
    value = min(low + index * step, high)
    if is_whole(span):
        return str(value)
    if abs(value) < step * _SLACK and index:
        return "0"
    # Twelve digits keep a step such as 1/3 readable, unless it takes more to tell neighbours apart.
    short = f"{float(value):.12g}"
    return short if abs(Fraction(short) - value) <= step * _SLACK else repr(float(value))


def quantile(dimension: Dimension, share: float) -> str:
    span = dimension.range
    if span and span.log:
        value = span.min * (span.max / span.min) ** share
    elif span and _levels(dimension) == math.inf:
        value = span.min + (span.max - span.min) * share
    else:
        return _level(dimension, int(share * _levels(dimension)))
    if is_whole(span):
        return str(min(max(round(value), span.min), span.max))
    # Four digits of the range's width tell points apart and keep ids readable.
    digits = 4 + max(0, math.floor(math.log10(max(abs(span.min), abs(span.max)) / (span.max - span.min))))
    return repr(min(max(float(f"{value:.{digits}g}"), span.min), span.max))


def _points(space: Mapping[str, Dimension], n: int | None, seed: int) -> Iterator[dict[str, str]]:
    """Yield distinct points. If fewer than the whole grid are wanted, they are spread over it."""
    size = _size(space)
    if size <= (n or GRID_POINTS):
        axes = [[_level(axis, i) for i in range(int(_levels(axis)))] for axis in space.values()]
        for values in dict.fromkeys(itertools.product(*axes)):
            yield dict(zip(space, values, strict=True))
        return

    from scipy.stats.qmc import Halton  # Slow to import, and a grid has no need of it.

    sampler = Halton(len(space), rng=seed)
    seen: set[tuple[str, ...]] = set()
    misses = 0
    while len(seen) < size and misses < _MISSES_IN_A_ROW:
        for shares in sampler.random(256).tolist():
            values = tuple(map(quantile, space.values(), shares))
            misses = misses + 1 if values in seen else 0
            if not misses:
                seen.add(values)
                yield dict(zip(space, values, strict=True))
