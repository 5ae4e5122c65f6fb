"""Every verdict that sweep, compare and climb can give. Rankings, tables, reports and events all follow this file.

A new verdict needs its name and its row here, and the rule that gives it in `experiment/`: in `evidence.py` if it is
a fault, and in `doubts.py` if it is a doubt. The reasons for `suspect` are in `suspicions.py`.
"""

from typing import Literal, NamedTuple, TypeAlias

VerdictName: TypeAlias = Literal[
    "winner",
    "suspect",
    "neutral",
    "insufficient-data",
    "screened-out",
    "loser",
    "unread",
    "incorrect",
    "failed",
    "baseline-broken",
    "transport-error",
    "duplicate",
    "rejected",
    "malformed",
]
"""Every verdict, in the order of a ranking."""
Source: TypeAlias = Literal["statistics", "doubt", "fault", "gate"]
"""What gives a verdict. A doubt takes away a measured result, and a fault shows in a single run, as a crash does."""
SuspicionName: TypeAlias = Literal[
    "clock",
    "metric",
    "exit",
    "shadow",
    "start-up",
    "skip",
    "reads-seed",
    "reads-benchmark",
    "tamper",
    "repeat-cache",
    "only-seed",
    "protected",
    "returns",
    "wall-time",
    "no-work",
    "background",
    "model",
]
"""The reasons for the verdict `suspect`, other than a changed output. The key `accept` takes these names."""


class VerdictKind(NamedTuple):
    source: Source
    tone: Literal["good", "bad", "care", "plain", "soft"]
    action: str = ""
    """The usual next action in a sweep. A doubt brings its own."""


_TOO_SMALL = "Drop it, or set `minEffect` if a smaller gain would matter."
VERDICTS: dict[VerdictName, VerdictKind] = {
    "winner": VerdictKind("statistics", "good", "Review the change and apply it: `research export {id}`."),
    "baseline-broken": VerdictKind("fault", "care", "Fix the baseline or its scenario, then sweep again."),
    "failed": VerdictKind("fault", "bad", "Fix the treatment, then sweep again."),
    "incorrect": VerdictKind(
        "fault", "bad", "Fix the treatment so that it passes the check, then sweep again."
    ),
    "transport-error": VerdictKind("fault", "care", "Run `research doctor`, then sweep again."),
    "suspect": VerdictKind("doubt", "care"),
    "insufficient-data": VerdictKind(
        "statistics", "care", "Sweep again to continue, with more runs or time if they were capped."
    ),
    "unread": VerdictKind("doubt", "care"),
    "malformed": VerdictKind("gate", "care", "Fix the entry in the queue."),
    "rejected": VerdictKind("gate", "care", "Fix the change, or remove it from the queue."),
    "loser": VerdictKind("statistics", "bad", "Drop it."),
    "neutral": VerdictKind("statistics", "plain", _TOO_SMALL),
    "screened-out": VerdictKind("statistics", "soft", _TOO_SMALL),
    "duplicate": VerdictKind("gate", "soft", "Remove it from the queue, and see the verdict for {twin}."),
}
"""The verdicts, in the order in which they need attention. Of several faults, the first here counts."""


def given_by(*sources: Source) -> tuple[VerdictName, ...]:
    return tuple(name for name, kind in VERDICTS.items() if kind.source in sources)
