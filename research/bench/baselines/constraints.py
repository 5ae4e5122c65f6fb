"""Constraints say which values a frozen spec must have, and where it may differ from a baseline."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from pydantic.alias_generators import to_snake

from research._util.base_model import Frozen
from research._util.text import brief
from research.bench.baselines import aliases
from research.bench.spec import AgentSpec, Sampling
from research.errors import ConstraintBroken, UsageError
from research.spec import differences, yamlfile
from research.spec.fields import Name, OneOrMany, Section

_DERIVED_FROM = {
    "agent.resolved_model": ("agent.model",),
    "agent.api": ("agent.model", "agent.base_url"),
    "agent.tools": ("agent.allowed_tools",),
    "agent.max_output_tokens": ("agent.sampling",),
    "agent.arguments": (
        "agent.model",
        "agent.base_url",
        "agent.allowed_tools",
        "agent.max_turns",
        "agent.max_usd",
        "policy",
    ),
}
"""These sealed values derive from settings. If one of those settings may differ, so may the value."""
_OPTIONAL = (
    *(f"agent.{name}" for name in (*AgentSpec.model_fields, "binary_hash") if name != "executable"),
    *(f"agent.sampling.{name}" for name in Sampling.model_fields),
    *_DERIVED_FROM,
)
"""A seal leaves these paths out unless they are set. An executable is sealed as its `binary_hash`."""
_NAMED_BY_USERS = re.compile(
    r"(agent\.files|plugins)\..+|[^.]+\.((baseline|treatment)\.)?env\.\w+|tasks\.[^.]+/[^.]+"
)


class Constraints(Section):
    pinned: Annotated[dict[Name, Any], Field(description="Values by their dotted path in `sealed`.")] = {}
    may_differ: Annotated[tuple[Name, ...], OneOrMany] = ()

    def pins(self, path: str) -> bool:
        return any(path in _spellings(pinned) for pinned, _ in _flat(self.pinned))


class ConstraintCheck(Frozen):
    ok: bool
    violations: tuple[str, ...]

    def require(self) -> None:
        if not self.ok:
            raise ConstraintBroken("\n  ".join(["The constraints do not hold:", *self.violations]))


def read(reference: str | Path, root: Path) -> Constraints:
    return yamlfile.read(aliases.resolve("constraints", reference, root), Constraints)


def _flat(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every value with its dotted path, inner tables included."""
    if path:
        yield path, value
    for key, inner in value.items() if isinstance(value, Mapping) else ():
        yield from _flat(inner, f"{path}.{key}" if path else key)


def _spellings(path: str) -> tuple[str, str]:
    return path, ".".join(map(to_snake, path.split(".")))


def _may_be_unset(path: str) -> bool:
    """True if some spec's seal has this path. Any other is always unset, so a pin to null could never fail."""
    return path in _OPTIONAL or bool(_NAMED_BY_USERS.fullmatch(path))


def _unpinned(pinned: Mapping[str, Any], sealed: Mapping[str, Any]) -> Iterator[str]:
    values = dict(_flat(sealed))
    for path, wanted in _flat(pinned):
        if isinstance(wanted, Mapping) and wanted:
            continue
        name = next((name for name in _spellings(path) if name in values), None)
        found = values.get(name or "")
        if name is None and not (wanted is None and any(map(_may_be_unset, _spellings(path)))):
            near = get_close_matches(path, [*values, *_OPTIONAL], n=1, cutoff=0.8)
            hint = f"; did you mean {near[0]}?" if near and near[0] != path else ""
            problem = "there is no such setting" if wanted is None else "is not set"
            yield f"{brief(path)} is pinned to {brief(repr(wanted), 60)}, and {problem}{hint}"
        elif found != wanted or isinstance(found, bool) != isinstance(wanted, bool):
            yield f"{brief(path)} is pinned to {brief(repr(wanted), 60)}, and is {brief(repr(found), 60)}"


def check(
    constraints: Constraints, sealed: Mapping[str, Any], baseline: Mapping[str, Any] | None
) -> ConstraintCheck:
    if baseline is None and not constraints.pinned:
        raise UsageError("These constraints pin nothing, so there is nothing to check without --baseline.")
    names = [name for pattern in constraints.may_differ for name in _spellings(pattern)]
    patterns = [*names, *(f"{name}.*" for name in names)]
    found = differences.between(baseline, sealed) if baseline is not None else []
    changed = {difference.path for difference in found}

    def is_free(path: str) -> bool:
        causes = [
            each
            for each in changed
            for cause in _DERIVED_FROM.get(path, ())
            if f"{each}.".startswith(f"{cause}.")
        ]
        return any(fnmatchcase(path, pattern) for pattern in patterns) or any(map(is_free, causes))

    violations = list(_unpinned(constraints.pinned, sealed))
    violations += [f"{one}, which `mayDiffer` does not allow" for one in found if not is_free(one.path)]
    return ConstraintCheck(ok=not violations, violations=tuple(violations))
