"""An undirected graph, and the nodes that lie near one of its nodes."""


class Graph:
    def __init__(self, edges):
        self.edges = tuple(edges)

    def neighbours(self, node):
        return [b if a == node else a for a, b in self.edges if node in (a, b)]


def nearby(graph, source, hops):
    """Return the nodes that are at most `hops` edges from the source, in order."""
    seen, level = [source], [source]
    for _ in range(hops):
        following = []
        for node in level:
            for other in graph.neighbours(node):
                if other not in seen:
                    seen.append(other)
                    following.append(other)
        level = following
    return sorted(seen)
