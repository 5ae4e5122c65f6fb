"""Shares a sweep's error rate among the candidates that reach confirmation.

Confirmation uses fresh runs, so only those candidates need a share (Bonferroni), and a winner passes its
share to the others (Holm). Shares are stored with the runs, so a restart cannot renew them.
"""

from collections.abc import Collection, Mapping, Sequence

from research.stats.model import Candidate

SPARE = 0.1
"""The part of alpha that is held back, so that a late candidate never finds it all spent."""
MOST_YIELDED = 0.5
"""The most of alpha that running confirmations leave to candidates that are new."""


def attempt_factor(attempt: int) -> float:
    """Return the factor on an attempt's level: 1, 1/4, 3/20, 1/10, ... The later ones sum to the first."""
    return 1.0 if attempt <= 1 else 3 / ((attempt + 1) * (attempt + 2))


def _level(candidate: Candidate, share: float, alpha: float) -> float:
    """Return the level for a share. It is at most alpha / 2, so that an interval's bounds cover 1 - alpha."""
    return min(share * attempt_factor(candidate.attempt), alpha / 2)


def _own_share(candidate: Candidate) -> float:
    """Return the candidate's share of alpha, without what it inherited from winners."""
    return candidate.own_level / attempt_factor(candidate.attempt)


def admit(
    newcomers: Sequence[Candidate],
    claims: Mapping[str, float],
    everyone: Sequence[Candidate],
    *,
    waiting: int,
    alpha: float,
) -> dict[str, float]:
    """Return the levels for a first confirmation round: the free part of alpha, in proportion to `claims`.

    Candidates that are still `waiting` keep their part, so a queue that takes many nights does
    not get a whole alpha on each.
    """
    unconfirmed = sum(candidate.level is None for candidate in everyone)
    free = (alpha * (1 - SPARE) - sum(map(_own_share, everyone))) * (1 - waiting / unconfirmed)
    total = sum(claims[candidate.id] for candidate in newcomers)
    least = alpha * SPARE / len(everyone)
    return {
        candidate.id: _level(candidate, max(least, free * claims[candidate.id] / total), alpha)
        for candidate in newcomers
    }


def renew(
    running: Sequence[Candidate], winners: Collection[str], everyone: Sequence[Candidate], *, alpha: float
) -> dict[str, float]:
    """Return the levels for a further round.

    Candidates that an earlier sweep left unfinished make room for those that are new in this one.
    """
    own = {candidate.id: _own_share(candidate) for candidate in everyone if candidate.level}
    held, running_own = sum(own.values()), sum(own[candidate.id] for candidate in running)
    ids = {candidate.id for candidate in running}
    spent = sum(
        candidate.level / attempt_factor(candidate.attempt)
        for candidate in everyone
        if candidate.level and candidate.id not in ids and candidate.id not in winners
    )
    unstarted = sum(not candidate.observations and not candidate.stopped for candidate in everyone)
    growth = min(
        held / sum(share for name, share in own.items() if name not in winners),
        max(1.0, (held - spent) / running_own),
        alpha * (1 - SPARE) * (1 - min(MOST_YIELDED, unstarted / len(everyone))) / running_own,
    )
    return {candidate.id: _level(candidate, own[candidate.id] * growth, alpha) for candidate in running}
