"""Why a hypothesis that was measured before must be measured again."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from research.frozen import canonical
from research.store import records
from research.store.reader import Results
from research.sweep.attempts import Attempt
from research.text import count, some
from research.workspace import trees

_NAMES = {
    "harness": "the harness's version",
    "sandbox": "the image or the host's software",
    "settings": "the options",
}


def explain(results: Results, attempts: Sequence[Attempt]) -> list[str]:
    """A sentence for each of the commonest causes."""
    again = {attempt.question.id: attempt for attempt in attempts if attempt.follows}
    causes: Counter[str] = Counter()
    for run_id in {str(attempt.follows) for attempt in again.values()}:
        for row in results.table(
            [run_id], "questions", records.QUESTIONS, ["hypothesis_id", "sealed"]
        ).to_pylist():
            if (attempt := again.get(row["hypothesis_id"])) and attempt.follows == run_id:
                now = json.loads(canonical(attempt.question.sealed))
                causes[", ".join(dict.fromkeys(differences(json.loads(row["sealed"]), now)))] += 1
    del causes[""]
    return [
        f"Measuring {count(n, 'hypothesis', 'hypotheses')} again, after a change to {what}."
        for what, n in causes.most_common(3)
    ]


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for key, value in now.items():
        old = before.get(key)
        if old and key in ("baseline", "treatment") and old["snapshot"] != value["snapshot"]:
            yield _workspace(old["snapshot"], value["snapshot"])
        elif old != value:
            yield _NAMES.get(key, f"the {key}")


@lru_cache(maxsize=8)
def _workspace(before: str, now: str) -> str:
    if not trees.location(before).exists():
        return "the workspace"
    return f"the workspace ({some(sorted(trees.differences(before, now)))})"
