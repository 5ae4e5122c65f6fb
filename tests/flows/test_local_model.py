"""`propose` against a real model server. docs/guides/proposals.md says how to start one.

RESEARCH_TEST_MODEL="smollm2@http://127.0.0.1:8080/v1" pytest -s tests/flows/test_local_model.py
"""

import json
import os

NAME, _, URL = os.environ.get("RESEARCH_TEST_MODEL", "").rpartition("@")
__test__ = bool(URL)  # Not collected rather than skipped, since a skip fails CI.

PROGRAM = "SIZE = 10\nprint('{\"score\": %d}' % min(SIZE, 50))\n"
CONFIG = """
metrics = ["score"]
scenarios = [{id = "main", command = ["python3", "program.py"]}]
mutable = ["program.py"]

[model]
maxOutputTokens = 200
contextTokens = 3500
maxTurns = 2
lenses = {tune = "Change a constant."}

[budget]
tokens = 100_000
"""


def test_a_real_model_gives_a_proposal_or_a_clear_outcome(lab):
    """A small model may have no idea. The server must still take each request, and each reply be accounted for."""
    lab.file("program.py", PROGRAM)
    lab.file("research.toml", CONFIG)
    done = lab.cli("propose", "-n", 1, "--model", NAME, "--base-url", URL, "--temperature", 0)
    print(done.stderr, done.stdout)

    appended = json.loads(done.stdout)["appended"]
    assert done.returncode == (0 if appended else 1)
    if appended:
        assert [entry["id"] for entry in json.loads(lab.queue.read_text())] == appended
    else:
        outcomes = ("Refused", "was cut off", "is no valid", "proposed nothing", "tool", "was empty")
        assert any(outcome in done.stderr for outcome in outcomes)
    assert done.stderr.count(URL) == 1  # Any trouble with the endpoint names it again.

    budget = json.loads(lab.cli("budget").stdout)
    (line,) = budget["lines"]
    assert (line["what"], budget["reserved"]["tokens"]) == (NAME, 0)
    assert 500 < line["tokens"] <= 8 * 3700
    assert (lab.root / "program.py").read_text() == PROGRAM
