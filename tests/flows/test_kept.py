"""A kept verdict answers today's question."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest

from research import flows, server
from research.experiment.pinner import pin
from research.sandbox import backends
from research.spec.project import Project
from research.spec.queue import Queue
from research.store import writer
from research.store.models import Proposal
from research.sweep.attempts import causes, look_up

SCENARIO = {"id": "main", "command": ["sh", "bench.sh"]}


pin_once = cache(backends.pin)


def next_sweep(lab, *, retest=False, host=pin_once, **options):
    """The verdicts that the next sweep would keep, and what it would say of the others."""
    project = Project.locate(lab.queue, watch_runs=0, **options)
    questions = pin(project, Queue.read(project).candidates, host).questions
    kept, attempts = look_up(lab.results, questions, run_id="next", fresh=False, retest=retest)
    return kept, " ".join(causes(attempts))


def date_back(lab, days):
    for path in lab.results.path.glob("_runs/*/manifest.json"):
        moment = (datetime.now(UTC) - timedelta(days)).isoformat()
        path.write_text(json.dumps(json.loads(path.read_text()) | {"started_at": moment}))


def test_without_retest_only_the_workspace_and_the_options_may_move_on(lab):
    script = lab.file("bench.sh", 'echo "{\\"score\\": ${SCORE:-100}}"')
    lab.file("data/rows", "1")
    entry = lab.entry("idea", 150, scenarios=[SCENARIO], data=["data"])
    lab.write(entry)
    assert lab.run()["idea"].verdict == "winner"
    lab.file("notes.txt", "The workspace moves on.")
    ((kept,), _) = next_sweep(lab, top_k=3)
    assert kept.warnings[-1].endswith("after a change to the workspace (notes.txt), the options (top_k).")

    for edit, named in [
        ({"metrics": [{"name": "score", "direction": "lower-is-better"}]}, "the metrics (score.direction)"),
        ({"metrics": ["score", {"name": "wall_s", "guardrail": 1}]}, "the metrics (wall_s)"),
        ({"scenarios": [SCENARIO | {"timeout": 5}]}, "the scenarios (main.timeout)"),
        ({"setup": ["true"]}, "the setup"),
        ({"resources": {"cores": 1}}, "the resources (cores)"),
        ({"baseline": {"env": {"N": 2}}, "treatment": {"env": {"N": 2, "SCORE": 150}}}, "variables (N)"),
    ]:
        lab.write(entry | edit)
        assert named in next_sweep(lab)[1]
    lab.write(entry)
    assert "the options (alpha)" in next_sweep(lab, alpha=0.01)[1]
    lab.file("data/rows", "2")
    assert "the data (data)" in next_sweep(lab)[1]
    lab.file("data/rows", "1")
    assert next_sweep(lab)[0]
    script.write_text("echo Another workload.")
    assert "the benchmark's files" in next_sweep(lab)[1]


def test_compare_keeps_no_verdict_on_an_earlier_working_tree(lab):
    lab.commit(**{"research.toml": "[sweep]\nretest = false\n", "score": "100"})
    command = ["sh", "-c", 'echo "{\\"score\\": $(cat score)}"']
    for score, verdict in (("150", "winner"), ("50", "loser")):
        lab.file("score", score)
        metric = {"metric": "score", "direction": "higher-is-better"}
        assert flows.compare("main", None, command, repository=lab.root, **metric).verdict == verdict


def test_fresh_can_be_set_in_the_sweep_table(lab):
    lab.file("research.toml", "[sweep]\nfresh = true\n")
    lab.write(lab.entry("idea", 150))
    assert [lab.run()["idea"].provenance.attempt for _ in range(2)] == [1, 2]


def test_each_part_of_the_python_environment_is_sealed_and_named(lab):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", lab.root / ".venv"], check=True)
    (packages,) = lab.root.glob(".venv/lib/python*/site-packages")
    parts = {
        "programs": ".venv/bin/tool",
        "libraries": ".venv/lib/libz9.so",
        "packages": packages / "a/b.txt",
    }
    for path in parts.values():
        lab.file(path, "200")
    lab.write(lab.entry("idea", 150, setup=["python3", "-c", "import json"]))
    lab.run()
    lab.file(packages / "a/__pycache__/c.pyc", "Python's own.")
    assert next_sweep(lab, retest=True, host=backends.pin)[0]
    for name, path in parts.items():
        lab.file(path, " 10")
        said = next_sweep(lab, host=backends.pin)[1]
        assert said.endswith(f"again, after a change to the Python environment's {name}.")
        lab.file(path, "200")


@pytest.mark.root
def test_a_project_under_usr_local_has_its_own_python_and_is_not_the_systems_software(lab):
    lab.write(lab.entry("idea", 150, script="tool"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", lab.root / ".venv"], check=True)
    lab.file(".venv/bin/tool", '#!/bin/sh\necho "{\\"score\\": ${SCORE:-100}}"').chmod(0o755)
    server.ensure()
    script = """
        mount -t tmpfs tmpfs /usr/local/src && cp -a . /usr/local/src/app && cd /usr/local/src/app
        "$0" -m research sweep && "$0" -m research sweep
        echo 1 >../table && "$0" -m research sweep --max-runs 1
    """
    command = ["unshare", "--mount", "sh", "-c", script, sys.executable]  # No other process sees the mount.
    said = subprocess.run(command, cwd=lab.root, capture_output=True, text=True, check=True).stderr
    assert "1 winner, in 0 sandbox runs" in said
    assert "again, after a change to /usr/local." in said


def test_a_change_is_the_same_after_the_baseline_has_moved_on(lab):
    def change(shared):
        treatment = {"gitRef": "idea", "env": shared | {"SCORE": 150}}
        lab.write(lab.entry("idea", baseline={"env": shared}, treatment=treatment))
        project = Project.locate(lab.queue)
        return pin(project, Queue.read(project).candidates, pin_once).questions[0].change

    lab.commit(lines="a\nb\nc\nd\ne\n")
    lab.git("checkout", "-b", "idea")
    lab.commit(lines="A\nb\nc\nd\ne\n")
    lab.git("checkout", "main")
    before = change({"N": 1})
    lab.commit(lines="a\nb\nc\nd\nE\n")
    assert change({"N": 2}) == before


def test_a_verdict_that_used_the_network_expires(lab):
    hosts = ["localhost:9"]
    lab.write(
        lab.entry("offline", 150),
        lab.entry("runs", 151, network=hosts),
        lab.entry("set-up", 152, setup={"commands": ["true"], "network": hosts}),
    )
    assert {verdict.verdict for verdict in lab.run(reps=8).values()} == {"winner"}
    date_back(lab, 6)
    assert len(next_sweep(lab, reps=8)[0]) == 3
    for days in (8, -30):
        date_back(lab, days)
        for retest in (True, False):
            kept, said = next_sweep(lab, retest=retest, reps=8)
            assert [verdict.hypothesis_id for verdict in kept] == ["offline"]
            assert said.startswith("Measuring 2 hypotheses again, since over a week")


@pytest.fixture
def in_2099(monkeypatch):
    class Wrong(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime(2099, 12, 31, 23, 59, 59, 999_999, zone)

    return lambda: monkeypatch.setattr(writer, "datetime", Wrong)


def test_a_wrong_clock_cannot_put_an_old_run_last(lab, in_2099, monkeypatch):
    lab.write(lab.entry("idea", 150))
    in_2099()
    lab.run()
    writer.write_proposals(lab.results.folder, "old", [Proposal.model_construct()])
    monkeypatch.undo()
    lab.write(lab.entry("idea", 50))
    assert lab.run()["idea"].verdict == "loser"
    writer.write_proposals(lab.results.folder, "new", [Proposal.model_construct()])
    assert lab.results.history("idea")["verdict"].to_pylist() == ["winner", "loser"]
    assert lab.results.verdicts()["verdict"].to_pylist() == ["loser"]
    assert lab.results.proposals(1)["model"].to_pylist() == ["new"]
