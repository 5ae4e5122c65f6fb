"""A summary counts the requests, server errors and latency of each route."""

from collections import defaultdict, namedtuple

from .routes import Router

Request = namedtuple("Request", "path status millis")
Row = namedtuple("Row", "route requests errors p95")
UNMATCHED = "(unmatched)"


def parse(line):
    """Return the request in a line of the form CLIENT METHOD TARGET STATUS MILLIS."""
    _client, _method, target, status, millis = line.split()
    if not 100 <= int(status) <= 599:
        raise ValueError(f"{status} is not an HTTP status")
    return Request(target.partition("?")[0], int(status), int(millis))


def make_row(route, requests):
    latencies = sorted(request.millis for request in requests)
    errors = sum(request.status >= 500 for request in requests)
    return Row(route, len(requests), errors, latencies[len(latencies) * 95 // 100])


def summarise(lines, patterns):
    """Return a row for each route that had requests, busiest first."""
    router = Router(patterns)
    groups = defaultdict(list)
    for line in lines:
        request = parse(line)
        groups[router.resolve(request.path) or UNMATCHED].append(request)
    rows = [make_row(route, requests) for route, requests in groups.items()]
    return sorted(rows, key=lambda row: (-row.requests, row.route))
