"""The check that a project's own files suggest."""

import json
from pathlib import Path

_TEST_COMMANDS = (
    ("Cargo.toml", "", "cargo test --offline"),
    ("go.mod", "", "go test ./..."),
    ("package.json", '"test"', "npm test"),
    *(
        (name, "pytest", "python3 -m pytest -q")
        for name in ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini")
    ),
    *((name, "", "python3 -m pytest -q") for name in ("conftest.py", "test*/conftest.py")),
    ("Makefile", "\ntest:", "make test"),
    ("Makefile", "\ncheck:", "make check"),
    ("tests/test_*.py", "unittest", "python3 -m unittest discover -s tests"),
    *((name, "", "python3 -m pytest -q") for name in ("test*/test_*.py", "test_*.py")),
)
"""A file, some text that it must hold, and the command that then runs the tests. The first that fits is taken."""
_NO_TEST = b"no test specified"


def check_line(root: Path) -> str | None:
    """Return a line for research.toml that makes the project's tests its check, if it has any."""
    for pattern, mark, command in _TEST_COMMANDS:
        for text in (b"\n" + path.read_bytes() for path in root.glob(pattern) if path.is_file()):
            if mark.encode() in text and _NO_TEST not in text:
                return f"check = {json.dumps(command)}"
    return None
