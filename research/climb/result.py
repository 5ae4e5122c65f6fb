"""What a search gives."""

from typing import Literal

from research.climb.budget import Spend
from research.store.models import Verdict


class ClimbResult(Verdict):
    """The verdict on the best program against the starting point. Its numbers come from fresh runs alone."""

    state: Literal["running", "done", "stalled", "over-budget"]
    best_id: str | None
    score: float | None
    """The best program's mean over the confirmation, on held-out data if there is any."""
    solution: str | None
    """The best program's source or, in a repository, its patch."""
    spend: Spend
