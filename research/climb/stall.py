"""A search ends early if its attempts get no score, before it pays for many more."""

from collections.abc import Sequence

from research.climb.journal import Node

_MOST_ALIKE = 3
_FAULTS = {"unwritten": "wrote nothing", "transport-error": "found no working sandbox"}
_MOST_UNSCORED = 30


def stall(unscored: Sequence[Node]) -> str | None:
    """Return the reason to end the search after these attempts in a row, if there is one."""
    for status, fault in _FAULTS.items():
        if [node.status for node in unscored[-_MOST_ALIKE:]] == [status] * _MOST_ALIKE:
            return f"{_MOST_ALIKE} attempts in a row {fault}. The last: {unscored[-1].error}"
    if len(unscored) >= _MOST_UNSCORED:
        return f"{_MOST_UNSCORED} attempts in a row gave nothing new to run. The last: {unscored[-1].error}"
    return None
