"""What has changed in a question's inputs since it was last measured."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from research._util.text import some
from research.spec.differences import between
from research.spec.hypothesis import Shared
from research.workspace import trees

EXPIRED = "over a week has passed, and what the network gives may have changed"
_NAMES = {"harness": "the harness's version", "settings": "the options", "secrets": "the names of secrets"}
_WIDER = "what the harness seals"
_ARMS = ("baseline", "treatment")


def uses_network(design: Shared) -> bool:
    """True if the runs, the set-up or the check may use the network, whose answers no seal can cover."""
    return bool(design.network or any(step.network for step in (design.setup, design.check) if step))


def is_recent(moment: datetime) -> bool:
    """True if what the network gave at that moment may still be trusted. After a wrong clock, no age is known."""
    return -timedelta(days=1) < datetime.now(UTC) - moment < timedelta(weeks=1)


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    """Yield a name for each difference between two sealed records, which are plain JSON."""
    for key, new in now.items():
        if key not in before:
            yield _WIDER
        elif (old := before[key]) == new:
            continue
        elif key in _ARMS:
            yield from _arm(key, old, new)
        elif key == "sandbox":
            yield from _sandbox(old, new)
        else:
            yield _with_details(_NAMES.get(key, f"the {key}"), _by_name(key, old), _by_name(key, new))


def has_only_moved_on(before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """True if the same change is asked about in the same way, on a later workspace or under other options.

    A lower alpha asks for more than the earlier test gave.
    """
    free = (*_ARMS, "settings")
    return (
        all(before.get(key) == value for key, value in now.items() if key not in free)
        and all(before[arm]["env"] == now[arm]["env"] for arm in _ARMS)
        and _own_snapshot(before) == _own_snapshot(now)
        and before["settings"]["alpha"] <= now["settings"]["alpha"]
    )


def _own_snapshot(sealed: Mapping[str, Any]) -> str | None:
    """Return the treatment's snapshot if it differs from the baseline's, and so is a part of the change."""
    snapshot: str = sealed["treatment"]["snapshot"]
    return None if snapshot == sealed["baseline"]["snapshot"] else snapshot


def _by_name(key: str, value: Any) -> Any:
    label = {"metrics": "name", "scenarios": "id"}.get(key)
    return {item[label]: item for item in value} if label and value else value


def _with_details(name: str, old: Any, new: Any) -> str:
    are_dicts = isinstance(old, dict) and isinstance(new, dict)
    paths = [each.path for each in between(old, new)] if are_dicts else []
    return f"{name} ({some(paths)})" if paths else name


def _arm(name: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    if old["snapshot"] != new["snapshot"]:
        yield _files("the workspace", old["snapshot"], new["snapshot"])
    if old["layer"] != new["layer"]:
        yield _files(f"the {name}'s files", old["layer"], new["layer"])
    if old["env"] != new["env"]:
        yield _with_details(f"the {name}'s variables", old["env"], new["env"])


def _sandbox(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    if old["backend"] != new["backend"]:
        return [f"the sandbox (from {old['backend']} to {new['backend']})"]
    if "parts" not in old:
        return [_WIDER]
    return [each.path for each in between(old["parts"], new["parts"])] or ["the sandbox"]


@lru_cache(maxsize=8)
def _files(name: str, before: str, now: str) -> str:
    if not trees.location(before).exists():
        return name
    paths = sorted(trees.differences(before, now))
    return f"{name} ({some(paths)})" if paths else name
