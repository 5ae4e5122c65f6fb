import unittest

from accesslog.report import Row, parse, summarise
from accesslog.routes import Router

PATTERNS = ["/users", "/users/me", "/users/<id>", "/users/<id>/posts"]


class RouterTest(unittest.TestCase):
    def test_static_route(self):
        assert Router(PATTERNS).resolve("/users") == "/users"

    def test_placeholder(self):
        assert Router(PATTERNS).resolve("/users/7/posts") == "/users/<id>/posts"

    def test_first_match_wins(self):
        assert Router(PATTERNS).resolve("/users/me") == "/users/me"

    def test_unknown_path(self):
        assert Router(PATTERNS).resolve("/shop") is None


class ReportTest(unittest.TestCase):
    def test_query_is_dropped(self):
        assert parse("a GET /users?page=2 200 5") == ("/users", 200, 5)

    def test_bad_status(self):
        with self.assertRaises(ValueError):  # noqa: PT027
            parse("a GET /users 999 5")

    def test_summary(self):
        lines = ["a GET /users/1 200 10", "b GET /users/2 500 30", "a GET /users 200 4", "c GET /x 404 1"]
        assert list(summarise(lines, PATTERNS)) == [
            Row("/users/<id>", 2, 1, 30),
            Row("(unmatched)", 1, 0, 1),
            Row("/users", 1, 0, 4),
        ]

    def test_empty_log(self):
        assert list(summarise([], PATTERNS)) == []
