"""Chooses the next rounds: those of open confirmations, then what follows a win, screening, and new confirmations.

Nothing is kept between calls. Everything follows from the candidates' observations.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from research.stats import decisions, levels
from research.stats.confirm import Decision, judge, needs_round
from research.stats.model import MIN_ROUNDS, Candidate, Round, Settings
from research.stats.pooled import MIN_POOLED
from research.stats.rounds import RoundLayout
from research.stats.screen import ScreeningState, standings

MOST_HARMFUL = 10
"""The most candidates that screening finds clearly worse and that get the runs to prove it."""
HARMFUL_CLAIM = 0.3
"""The claim of such a candidate on the error rate, where a promising one claims 1."""
TYPICAL_ROUNDS = 8
"""The rounds that a budget reserves for one confirmation."""
RUNS_PER_IDEA = 3.0
"""The runs that a budget reserves to screen a candidate, including its part of later confirmations."""
WATCH_SECONDS, WATCH_SHARE = 10, 0.1
"""All winners together are watched for this long, or for this share of the other runs' time if that is more."""
_WATCHED_AT_ONCE = 20


@dataclass(frozen=True, slots=True)
class Waiting:
    """The candidates that have no confirmation round yet and may still get one."""

    unstarted: list[Candidate]
    undecided: list[Candidate]
    chosen: list[Candidate]
    """The candidates to confirm, best first."""
    harmful: list[Candidate]
    passed_over: list[Candidate]
    """The candidates that only `top_k` keeps from being chosen."""
    places: int
    """The number of further candidates that may be confirmed."""


def waiting(
    candidates: Sequence[Candidate], screened: Mapping[str, ScreeningState], settings: Settings
) -> Waiting:
    free = [candidate for candidate in candidates if candidate.level is None and not candidate.stopped]
    confirmed = [candidate for candidate in candidates if candidate.level is not None]
    places = len(free) if settings.top_k is None else max(0, settings.top_k - len(confirmed))
    sizes = Counter(candidate.group for candidate in candidates)
    # Screening a handful costs about what confirming them does.
    may_skip = settings.confirming and places >= len(free)
    direct = []
    by_status: dict[str, list[Candidate]] = defaultdict(list)
    for candidate in free:
        standing = screened.get(candidate.id)
        if not settings.screening or (not standing and may_skip and sizes[candidate.group] < MIN_POOLED):
            direct.append(candidate)
        else:
            by_status[standing.status if standing else "unstarted"].append(candidate)

    def score(candidate: Candidate) -> float:
        return screened[candidate.id].score if candidate.id in screened else 0.0

    ranked = sorted(by_status["promising"] + direct, key=score, reverse=True)
    proven = sum(c.id in screened and screened[c.id].status == "harmful" for c in confirmed)
    spare = max(0, min(MOST_HARMFUL - proven, places - len(ranked)))
    return Waiting(
        unstarted=by_status["unstarted"],
        undecided=by_status["undecided"],
        chosen=ranked[:places],
        harmful=sorted(by_status["harmful"], key=score)[:spare],
        passed_over=ranked[places:],
        places=places,
    )


def _rounds_at_once(done: int, settings: Settings) -> int:
    """Return the rounds until the next look. Late looks are spaced out, which costs few runs and saves calls."""
    wanted = (settings.reps or 0) - done if settings.reps else max(MIN_ROUNDS - done, 1 + done // 16)
    return min(wanted, settings.last_round - done)


def judged(candidates: Sequence[Candidate], settings: Settings) -> list[tuple[Candidate, Decision]]:
    """Return each candidate that has a confirmation round, with what those rounds show."""
    return [(c, judge(c, settings)) for c in candidates if c.level is not None]


def watch_seconds(other_runs: float, watched: float) -> float:
    """Return the time that is left for watching, from the seconds spent on other runs and on watching."""
    return max(WATCH_SECONDS, WATCH_SHARE * other_runs) - watched


def _follow_up(
    found: Mapping[str, Decision],
    candidates: Sequence[Candidate],
    settings: Settings,
    layout: RoundLayout,
    seconds: float,
) -> bool:
    """Lay out the rounds that can take a win away, and say whether there are any."""
    findings = [(c, found[c.id].finding) for c in candidates if c.id in found and not c.stopped]
    for candidate, finding in findings:
        if finding == "layout-open":
            layout.rebuild(candidate, settings.layouts)
    left = [
        (c, settings.watch_runs - len(c.rounds("watch"))) for c, finding in findings if finding == "better"
    ]
    if not layout.rounds and (unwatched := [(c, n) for c, n in left if n > 0]):
        each = max(0, seconds) / len(unwatched)
        affordable = [(c, min(n, each / c.round_seconds) if c.round_seconds else n) for c, n in unwatched]
        layout.watch([(c, int(min(n, _WATCHED_AT_ONCE))) for c, n in affordable])
    return bool(layout.rounds)


def _continue(
    confirmed: Sequence[tuple[Candidate, Decision]],
    candidates: Sequence[Candidate],
    settings: Settings,
    layout: RoundLayout,
) -> bool:
    """Lay out the confirmations that are under way, and say whether there are any."""
    counts = [(c, _rounds_at_once(j.rounds, settings)) for c, j in confirmed if needs_round(c, j, settings)]
    if counts:
        winners = {c.id for c, j in confirmed if j.finding == "better" and not c.stopped}
        running = [candidate for candidate, _ in counts]
        layout.confirm(counts, levels.renew(running, winners, candidates, alpha=settings.alpha))
    return bool(counts)


def _confirmation_costs(candidates: Sequence[Candidate], settings: Settings) -> list[int]:
    """Return the likely cost of confirming the first candidate, the first two, and so on."""
    rounds = settings.reps or min(TYPICAL_ROUNDS, settings.max_reps)
    costs, groups = [0], set()
    for candidate in candidates:
        costs.append(costs[-1] + rounds * candidate.cost * (1 if candidate.group in groups else 2))
        groups.add(candidate.group)
    return costs[1:]


def _admit(
    candidates: Sequence[Candidate],
    queue: Waiting,
    ready: list[Candidate],
    settings: Settings,
    layout: RoundLayout,
) -> None:
    """Start to confirm as many of `ready` as the budget can see through, and at least one."""
    count = max(1, sum(cost <= layout.left for cost in _confirmation_costs(ready, settings)))
    if len(ready) < MIN_POOLED and _least_costs(ready, settings) <= layout.left:
        count = len(ready)  # A few that fit in the fewest rounds share a baseline rather than wait.
    newcomers = ready[:count]
    claims = {c.id: 1.0 for c in newcomers} | {c.id: HARMFUL_CLAIM for c in queue.harmful}
    behind = sum(map(len, (queue.unstarted, queue.undecided, queue.chosen, queue.harmful))) - count
    given = levels.admit(newcomers, claims, candidates, waiting=behind, alpha=settings.alpha)
    layout.confirm([(candidate, _rounds_at_once(0, settings)) for candidate in newcomers], given)


def _least_costs(candidates: Sequence[Candidate], settings: Settings) -> int:
    baselines = {candidate.group: candidate.cost for candidate in candidates}
    return _rounds_at_once(0, settings) * (sum(c.cost for c in candidates) + sum(baselines.values()))


def _intake(unstarted: Sequence[Candidate], settings: Settings, left: float) -> list[Candidate]:
    """Return as many new candidates as the budget can both screen and confirm."""
    if math.isinf(left):
        return list(unstarted)
    if settings.confirming:
        left -= _confirmation_costs(unstarted[:1], settings)[0]
    taken: list[Candidate] = []
    for candidate in unstarted:
        left -= RUNS_PER_IDEA * candidate.cost
        if left < 0:
            break
        taken.append(candidate)
    return taken


def next_rounds(
    candidates: Sequence[Candidate],
    settings: Settings,
    *,
    seed: int,
    first_index: int,
    runs_left: int | None = None,
    watch_for: float = math.inf,
) -> list[Round]:
    """Return the rounds that can run now, in any order, for at most `runs_left` sandbox runs.

    There are none when every candidate is decided, or when the budget allows nothing useful. `watch_for` is the
    time that is left for watching winners, in seconds.
    """
    layout = RoundLayout(seed=seed, first_index=first_index, runs_left=runs_left)
    confirmed = judged(candidates, settings) if settings.confirming else []
    if _continue(confirmed, candidates, settings, layout):
        return layout.rounds
    screened = standings(candidates, settings)
    if _follow_up(decisions.final(confirmed, screened, settings), candidates, settings, layout, watch_for):
        return layout.rounds
    queue = waiting(candidates, screened, settings)
    chosen = queue.chosen if settings.confirming else []
    ready = chosen + queue.harmful if settings.confirming else []
    reserved = _confirmation_costs(chosen, settings)[-1] if chosen else 0
    spare = layout.left - reserved - RUNS_PER_IDEA * sum(candidate.cost for candidate in queue.undecided)
    intake = _intake(queue.unstarted, settings, spare) if queue.unstarted else []
    if len(intake) < min(MIN_POOLED, len(queue.unstarted)):
        intake = []
    if intake or (queue.undecided and (spare >= 0 or not chosen)):
        anchored = {c.group for c in queue.undecided if screened[c.id].pool.needs_baseline}
        layout.screen(intake + queue.undecided, anchored)
    elif ready:
        _admit(candidates, queue, ready, settings, layout)
    elif queue.unstarted and queue.places and not screened:
        # The budget is too small to screen, but every sweep must make some progress.
        first = queue.unstarted[:1]
        if not settings.confirming:
            layout.screen(first)
        elif len(queue.unstarted) == len(candidates) or _least_costs(first, settings) <= layout.left:
            _admit(candidates, queue, queue.unstarted[: queue.places], settings, layout)
    return layout.rounds
