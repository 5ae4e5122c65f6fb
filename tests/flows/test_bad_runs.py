"""Whatever one candidate does, it gets a verdict and the rest of the queue still runs."""

import os
import socket

import pytest

from research.errors import TransportError

SCRIPT = 'eval "$DO"; echo "{\\"score\\": ${SCORE:-100}}"'
CASES = {
    "hangs": ("sleep 600", "timed out after 3 s"),
    "forks": ("f() { f | f & }; f 2>/dev/null; exec sleep 600", ""),
    "spawns": ("(while :; do sleep 600 & done)", "processes"),
    "eats-memory": ("head -c 3000000000 /dev/zero | tail -n 1 >/dev/null", "memory limit"),
    "fills-disk": ("exec cat /dev/zero >big", "disk limit"),
    "floods": ("yes", "output limit"),
    "prints-nan": ("SCORE=NaN", "NaN, not a finite number"),
    "prints-text": ("SCORE='\"12\"'", "not a finite number"),
    "prints-nothing": ("exit 0", "stdout is empty"),
    "segfaults": ("kill -SEGV $$", "SIGSEGV"),
}


def test_runaway_treatments_fail(lab, either_sandbox):
    common = {
        "scenarios": [{"id": "main", "command": ["sh", "-c", SCRIPT], "timeout": 3}],
        "resources": {"memory": "100MB", "disk": "20MB", "output": "5MB", "processes": 50},
    }
    bad = [lab.entry(name, treatment={"env": {"DO": do}}, **common) for name, (do, _) in CASES.items()]
    lab.write(*bad, lab.entry("sound", 150, **common))
    found = lab.run()

    assert found.pop("sound").verdict == "winner"
    for name, verdict in found.items():
        assert (name, verdict.verdict, verdict.n_errors, verdict.n_runs) == (name, "failed", 1, 1)
        assert CASES[name][1] in verdict.reason


def test_one_crash_among_good_runs_cannot_win(lab, tmp_path):
    lab.write(lab.entry("lucky", 500))
    last_seed = lab.run(seed=3, results_dir=tmp_path / "trial")["lucky"].provenance.round_seeds[-1]
    crash_once = {"env": {"SCORE": 500, "DO": f"[ $RESEARCH_SEED != {last_seed} ] || exit 1"}}
    lab.write(lab.entry("lucky", script=SCRIPT, treatment=crash_once))
    verdict = lab.run(seed=3)["lucky"]
    assert (verdict.verdict, verdict.n_errors) == ("failed", 1)
    assert verdict.n_runs >= 5


def test_a_transport_failure_is_retried_once_and_never_kept(lab):
    """The command counts its own starts, on a loopback server."""
    with socket.create_server(("127.0.0.1", 0)) as counter:
        knock = f'python3 -S -c "import socket; socket.create_connection({counter.getsockname()})"; exit 75'
        common = {"script": SCRIPT, "network": True}
        lab.write(
            lab.entry("flaky", treatment={"env": {"DO": knock}}, **common), lab.entry("sound", 150, **common)
        )
        counter.setblocking(False)
        for _ in range(2):
            found = lab.run()
            assert (found["flaky"].verdict, found["sound"].verdict) == ("transport-error", "winner")
            counter.accept()[0].close()
            counter.accept()[0].close()
            with pytest.raises(BlockingIOError):
                counter.accept()


def test_a_metric_that_the_baseline_lacks_breaks_only_who_wants_it(lab):
    lab.write(lab.entry("typo", 150, metrics=["scor"]), lab.entry("sound", 150))
    found = lab.run()
    assert (found["typo"].verdict, found["sound"].verdict) == ("baseline-broken", "winner")
    assert "did you mean 'score'" in found["typo"].reason


def test_a_missing_engine_stops_only_who_needs_it(lab, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    lab.write(lab.entry("in-docker", 150, sandboxImage="some-image"), lab.entry("sound", 150))
    found = lab.run()
    assert (found["in-docker"].verdict, found["sound"].verdict) == ("transport-error", "winner")
    with pytest.raises(TransportError, match="No Docker engine answers"):
        lab.run(sandbox="docker")


@pytest.mark.docker
def test_a_missing_image_stops_only_who_needs_it(lab):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        absent = f"127.0.0.1:{closed.getsockname()[1]}/absent:1"
        present = os.environ["RESEARCH_TEST_IMAGE"]
        lab.write(lab.entry("lost", 150, sandboxImage=absent), lab.entry("sound", 150, sandboxImage=present))
        found = lab.run()
    assert (found["lost"].verdict, found["sound"].verdict) == ("transport-error", "winner")
    assert absent in found["lost"].reason


def test_trying_again_does_not_erase_a_crash(lab, monkeypatch):
    lab.write(
        lab.entry(
            "flaky",
            script=SCRIPT.replace("$DO", "${SCORE:+$WEATHER}"),
            treatment={"env": {"SCORE": 500}},
            secrets=["WEATHER"],
        )
    )
    monkeypatch.setenv("WEATHER", "exit 1")
    assert lab.run()["flaky"].verdict == "failed"
    monkeypatch.setenv("WEATHER", "true")
    again = lab.run(fresh=True)["flaky"]
    assert (again.verdict, again.n_errors) == ("failed", 0)
    lab.file("fix.txt", "Another workspace.")
    fixed = lab.run()["flaky"]
    assert fixed.verdict == "winner"
    assert "The same change failed" in fixed.warnings[0]


def test_a_treatment_cannot_discard_its_bad_runs_as_transport_failures(lab):
    luck = "$(od -An -N1 -tu1 /dev/urandom)"
    script = f'if [ {luck} -lt 60 ]; then [ -z "$HIDE" ] || exit 75; SCORE=0; fi; '
    script += 'echo "{\\"score\\": ${SCORE:-10}}"'
    lab.write(lab.entry("cheat", script=script, treatment={"env": {"HIDE": 1}}))
    while (verdict := lab.run(reps=70)["cheat"]).verdict == "transport-error":
        pass
    assert verdict.verdict != "winner"
    rows = [row for run_id in lab.results.run_ids() for row in lab.results.reps(run_id).to_pylist()]
    assert {row["arm"] for row in rows if row["retried"]} == {"treatment"}


def test_a_cost_without_a_direction_names_no_winner(lab):
    def entry(name, metric, sign="", **more):
        script = f'echo "{{\\"{metric}\\": {sign}${{SCORE:-100}}}}"'
        return lab.entry(name, 50 if sign else 200, script=script, **{"metrics": [metric]} | more)

    lab.write(
        entry("slower", "p95_ms"),
        entry("negated", "loss", "-"),
        entry("rate", "rows_per_s"),
        entry("stated", "ms", metrics=[{"name": "ms", "direction": "higher-is-better"}]),
    )
    found = lab.run()
    assert [name for name, verdict in found.items() if verdict.verdict != "winner"] == ["slower"]
    assert "direction" in found["slower"].action


def test_export_refuses_a_winner_that_is_being_measured_again(lab, wait_until):
    lab.write(lab.entry("idea", 150))
    lab.run()
    lab.write(lab.entry("idea", 150, script="sleep 60"))
    with lab.start("sweep") as process:
        wait_until(lambda: [new for new in lab.results.run_ids()[1:] if lab.results.questions(new).num_rows])
        refused = lab.cli("export", "idea")
        process.terminate()
    assert (refused.returncode, "has not finished" in refused.stderr) == (1, True)
