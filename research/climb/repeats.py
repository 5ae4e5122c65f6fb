"""Which scores may be luck, and must be measured again before anything rests on them."""

import re

from research.climb.journal import Node, State

_MOST_CHECKS = 4
"""The most repeats in a search whose scores have not varied so far."""
_UNBEATEN = 16
_SOURCES_OF_NOISE = re.compile(
    r"random|RESEARCH_SEED|perf_counter|monotonic|time\(|[Tt]hread|multiprocessing"
)


def is_doubtful(state: State, node: Node) -> bool:
    """True if the node needs another run. Until scores vary, only the first and those that might vary do."""
    if node.status != "ok":
        return False
    if state.noise:
        return len(node.scores) < 2
    checked = [other for other in state.ranked if len(other.scores) > 1]
    checks = sum(len(other.scores) - 1 for other in checked)
    if not 0 < checks < _MOST_CHECKS:
        return not checks
    if len(state.ranked) > 4 * checks and len({other.scores[0] for other in state.ranked}) <= 3:
        return True  # A pass-or-fail score repeats by chance half of the time.
    if len(node.scores) > 1:
        return False
    # A search sticks at a lucky score. Noise can begin late, as when weak programs all score zero.
    later = state.nodes[state.nodes.index(node) + 1 :] if node is state.ranked[0] else []
    if sum(other.status == "ok" for other in later) >= _UNBEATEN * checks:
        return True
    known = {word for other in checked for word in _SOURCES_OF_NOISE.findall(other.source)}
    return not known.issuperset(_SOURCES_OF_NOISE.findall(node.source))
