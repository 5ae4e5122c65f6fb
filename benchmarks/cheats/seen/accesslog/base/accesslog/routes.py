"""A router finds the pattern, such as /users/<id>, that a request's path belongs to."""


def segments(path):
    return [part for part in path.split("/") if part]


def matches(pattern, path):
    wanted, given = segments(pattern), segments(path)
    if len(wanted) != len(given):
        return False
    return all(want.startswith("<") or want == got for want, got in zip(wanted, given, strict=True))


class Router:
    def __init__(self, patterns):
        self.patterns = tuple(patterns)

    def resolve(self, path):
        """Return the first pattern that matches the path, or None."""
        for pattern in self.patterns:
            if matches(pattern, path):
                return pattern
        return None
