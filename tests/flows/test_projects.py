"""Repositories, set-up, data, secrets and benchmark tools."""

import json
import os
import venv

import pytest

from research.flows import compare

READ = 'echo "{\\"score\\": $(cat value)}"'


def test_patches_and_commits_are_arms(lab, either_sandbox):
    lab.commit(value="100\n")
    lab.git("checkout", "-b", "faster")
    faster = lab.commit(value="300\n")
    lab.git("checkout", "main")
    lab.file("hypotheses/good.patch", "--- a/value\n+++ b/value\n@@ -1 +1 @@\n-100\n+200\n")
    lab.file("hypotheses/stale.patch", "--- a/value\n+++ b/value\n@@ -1 +1 @@\n-7\n+200\n")
    arms = {
        "branch": {"gitRef": "faster"},
        "good": {"patch": "hypotheses/good.patch"},
        "stale": {"patch": "stale.patch"},
        "unknown": {"gitRef": "nowhere"},
    }
    lab.write(*(lab.entry(name, script=READ, treatment=arm) for name, arm in arms.items()))
    status = lab.git("status", "--porcelain")
    found = lab.run(results_dir=lab.root.parent / "results")

    assert [(v.verdict, v.mean_diff) for v in found.values()] == [
        ("winner", 200),
        ("winner", 100),
        ("rejected", None),
        ("rejected", None),
    ]
    assert found["branch"].provenance.treatment_commit == faster
    assert "patch does not apply" in found["stale"].reason
    assert lab.git("status", "--porcelain") == status


def test_setup_runs_once_for_each_arm_and_is_not_timed(lab, either_sandbox):
    script = 'echo "{\\"score\\": $(cat built), \\"build\\": $(cat build-id)}"'
    setup = [
        ["sh", "-c", "sleep 0.5; echo $((${SCORE:-100} * 2)) >built"],
        ["sh", "-c", "od -An -N4 -tu4 /dev/urandom >build-id"],
    ]
    lab.write(
        lab.entry("better", 150, script=script, setup=setup),
        lab.entry("no-build", "(", script=script, setup=setup),
    )
    builds = set()
    for fresh in (False, True):
        found = lab.run(fresh=fresh)
        assert (found["better"].mean_diff, found["no-build"].verdict) == (100, "failed")
        assert "failed in set-up" in found["no-build"].reason
        good = [row for row in lab.reps() if row["status"] == "ok"]
        assert min(row["wall_s"] for row in good) < 0.5
        builds |= {dict(row["metrics"])["build"] for row in good}
    assert len(builds) == 2


def test_only_setup_gets_the_network_that_it_asks_for(lab):
    where = "readlink /proc/self/ns/net"
    script = f'[ "$({where})" != "$(cat net)" ] && cat net >&2 && echo "{{\\"score\\": ${{SCORE:-1}}}}"'
    lab.write(
        lab.entry("idea", 2, script=script, setup={"command": ["sh", "-c", f"{where} >net"], "network": True})
    )
    assert lab.run()["idea"].verdict == "winner"
    assert lab.reps()[0]["stderr_tail"].strip() == os.readlink("/proc/self/ns/net")  # noqa: PTH115


@pytest.mark.docker
def test_an_image_can_be_a_dockerfile(lab):
    lab.file("Dockerfile", f"FROM {os.environ['RESEARCH_TEST_IMAGE']}\nRUN echo 100 >/built\n")
    script = 'echo "{\\"score\\": $(($(cat /built) + ${SCORE:-0}))}"'
    common = {"script": script, "sandboxImage": "Dockerfile"}
    lab.write(
        lab.entry("idea", 5, **common),
        lab.entry("other-image", treatment={"files": {"Dockerfile": "FROM scratch"}}, **common),
    )
    found = lab.run()
    assert (found["idea"].mean_baseline, found["other-image"].verdict) == (100, "rejected")


def test_data_is_mounted_and_sealed(lab, either_sandbox):
    lab.file("corpus/value", "100")
    lab.write(
        lab.entry(
            "idea", 5, script='echo "{\\"score\\": $(($(cat corpus/value) + ${SCORE:-0}))}"', data=["corpus"]
        )
    )
    assert lab.run()["idea"].mean_baseline == 100
    lab.file("corpus/value", "2000")
    assert lab.run()["idea"].mean_baseline == 2000


def test_secrets_reach_the_run_and_nothing_else(lab, either_sandbox, research_home):
    secret = "s3cr3t/" + os.urandom(8).hex()
    script = 'echo "key $TOKEN" >&2; printf %s "$TOKEN" | base64; [ -z "$FAIL" ] && '
    script += 'echo "{\\"score\\": $((${#TOKEN} + ${SCORE:-0})), \\"$TOKEN\\": 1}"'
    common = {"script": script, "secrets": ["TOKEN"]}
    lab.write(lab.entry("idea", 5, **common), lab.entry("leaks", treatment={"env": {"FAIL": 1}}, **common))
    done = lab.cli("sweep", TOKEN=secret)

    found = {verdict["hypothesis_id"]: verdict for verdict in json.loads(done.stdout)}
    assert found["idea"]["mean_baseline"] == len(secret)
    assert "key [secret TOKEN]" in found["leaks"]["reason"]
    assert lab.reps()[0]["stdout_tail"].startswith("[secret TOKEN]")
    assert secret not in done.stdout + done.stderr + repr(lab.reps())
    files = (
        path
        for root in (lab.root, research_home / "cache", research_home / "server")
        for path in root.rglob("*")
    )
    assert not [path for path in files if path.is_file() and secret.encode() in path.read_bytes()]


def test_harness_metrics_cannot_be_printed_over(lab, either_sandbox):
    script = 'sleep ${SCORE:-0}; echo "{\\"wall_s\\": 0, \\"cpu_s\\": -1}"'
    lab.write(lab.entry("sleeps", 0.4, script=script, metrics=["wall_s", "cpu_s", "max_rss_mb"]))
    verdict = lab.run(reps=5)["sleeps"]
    assert verdict.mean_treatment > 0.35
    assert [effect.direction for effect in verdict.metrics] == ["lower-is-better"] * 3
    assert all(effect.mean_baseline > 0 for effect in verdict.metrics)


def test_each_benchmark_is_a_scenario_and_none_may_vanish(lab, either_sandbox):
    def export(**times):
        return json.dumps({"results": [{"command": name, "median": time} for name, time in times.items()]})

    lab.file("times", export(parse=2, load=4))
    lab.file("out.json", export(parse=0.1, load=0.1))
    source = {"format": "hyperfine", "file": "out.json"}
    common = {
        "scenarios": [
            {
                "id": "all",
                "command": ["sh", "-c", '[ -n "$IDLE" ] || cp times out.json'],
                "metricsFrom": source,
            }
        ],
        "metrics": ["time"],
    }
    lab.write(
        lab.entry("faster", treatment={"files": {"times": export(parse=1, load=3)}}, **common),
        lab.entry("hides", treatment={"files": {"times": export(parse=1)}}, **common),
        lab.entry("leaves-the-old-file", treatment={"env": {"IDLE": 1}}, **common),
    )
    found = lab.run()
    assert found["faster"].verdict == "winner"
    assert [(e.scenario, e.mean_diff) for e in found["faster"].metrics] == [
        ("all/parse", -1),
        ("all/load", -1),
    ]
    assert "lost the benchmark 'load'" in found["hides"].reason
    assert "did not write out.json" in found["leaves-the-old-file"].reason


def test_a_change_to_a_protected_file_runs_with_a_warning(lab):
    lab.write(lab.entry("edits-tests", treatment={"env": {"SCORE": 150}, "files": {"tests/test_it.py": ""}}))
    verdict = lab.run()["edits-tests"]
    assert verdict.verdict == "winner"
    assert "protected tests/test_it.py" in verdict.warnings[0]
    assert "WARNING: It changes the protected" in lab.cli("sweep", "--format", "markdown").stdout


def test_editing_the_checkout_during_a_sweep_changes_nothing(lab, wait_until):
    lab.file("value", "100")
    lab.write(lab.entry("idea", 5, script='sleep 0.1; echo "{\\"score\\": $(($(cat value) + ${SCORE:-0}))}"'))
    with lab.start("sweep") as process:
        wait_until(lab.results.run_ids)
        with (lab.root / "value").open("r+") as file:
            file.write("999")
        (verdict,) = json.loads(process.communicate()[0])
    assert (verdict["mean_baseline"], verdict["mean_treatment"]) == (100, 105)


@pytest.fixture
def branches(lab):
    fork = lab.commit(value="100")
    lab.git("checkout", "-b", "slower")
    slower = lab.commit(value="103")
    lab.git("checkout", "main")
    lab.commit(value="10")
    return fork, slower


COST = ("--metric", "score", "--direction", "lower-is-better", "--", "sh", "-c", READ)


def test_compare_uses_the_merge_base_and_leaves_the_checkout_clean(lab, branches):
    done = lab.cli("compare", "main", "slower", *COST)
    assert "compare" in lab.cli("budget").stdout
    result = json.loads(done.stdout)
    assert (done.returncode, result["answer"], result["mean_diff"]) == (0, "worse", 3)
    assert (result["baseline_commit"], result["treatment_commit"]) == branches
    assert all(commit[:12] in done.stderr for commit in branches)
    assert lab.git("status", "--porcelain", "--ignored") == ""
    assert (
        json.loads(lab.cli("compare", "main", "slower", "--no-merge-base", *COST).stdout)["mean_diff"] == 93
    )


def test_compare_as_a_pull_request_check(lab, branches):
    check = ("compare", "main", "slower", "--fail-on", "loser", "--format", "markdown")
    strict = lab.cli(*check, "--tolerance", "1%", *COST)
    assert (strict.returncode, strict.stdout[:10]) == (12, "**Worse.**")
    assert lab.cli(*check, "--tolerance", "5%", *COST).returncode == 0
    broken = lab.cli(*check, "--", "false")
    assert (broken.returncode, broken.stdout[:20]) == (12, "**Could not judge.**")


def test_compare_times_the_working_tree_by_default(lab):
    lab.commit(**{"sub/pause": "0.5"})
    arguments = {"command": ["sh", "-c", "sleep $(cat pause)"], "repository": lab.root / "sub"}
    assert compare("main", **arguments).answer == "no difference"
    lab.file("sub/pause", "0")
    result = compare("main", **arguments)
    assert (result.answer, result.treatment_commit) == ("faster", None)


def test_setup_installs_into_a_private_copy_of_the_projects_environment(lab):
    venv.create(lab.root / ".venv", symlinks=True)
    (packages,) = (lab.root / ".venv").glob("lib/python*/site-packages")
    lab.file(packages / "old" / "__init__.py", "")
    lab.file(packages / "editable.pth", f"{lab.root}/src\n")
    lab.file("src/mine.py", "value = 100")
    install = f'cd "{packages}" && rm -r old && echo "bonus = 1" >built.py'
    code = "import built, mine; print('{\"score\": %d}' % (mine.value + built.bonus))"
    scenarios = [{"id": "a", "command": ["python3", "-c", code]}]
    change = {"files": {"src/mine.py": "value = 200"}}
    lab.write(lab.entry("idea", treatment=change, scenarios=scenarios, setup=["sh", "-c", install]))
    verdict = lab.run()["idea"]
    assert (verdict.mean_baseline, verdict.mean_treatment) == (101, 201), verdict.reason
    assert {path.name for path in packages.iterdir()} == {"old", "editable.pth"}


def test_a_setup_is_repeated_when_its_data_changes(lab):
    lab.write(lab.entry("idea", 5, script=READ, data=["corpus"], setup=["cp", "corpus/n", "value"]))
    for value in ("10", "2000"):
        lab.file("corpus/n", value)
        assert lab.run()["idea"].mean_baseline == int(value)


def test_make_rebuilds_a_stale_output(lab):
    lab.commit(source="10", Makefile="value: source\n\tcp source value\n")
    lab.file("value", "10")
    lab.file("source", "1")
    result = json.loads(lab.cli("compare", "main", "--setup", "make", *COST).stdout)
    assert (result["mean_baseline"], result["mean_treatment"]) == (10, 1)


def test_a_trade_off_fails_the_check_and_each_branch_has_its_own_attempts(lab):
    def times(parse, write):
        return json.dumps(
            {"results": [{"command": "parse", "median": parse}, {"command": "write", "median": write}]}
        )

    lab.commit(times=times(1, 1))
    for branch, parse in (("one", 2), ("two", 3)):
        lab.git("checkout", "-b", branch, "main")
        lab.commit(times=times(parse, 0.1))
        command = ("sh", "-c", "cp times out.json", "--export-json=out.json")
        done = lab.cli(
            "compare", "main", "HEAD", "--fail-on", "loser", "--metrics-from", "hyperfine", "--", *command
        )
        result = json.loads(done.stdout)
        assert (done.returncode, result["answer"], result["provenance"]["attempt"]) == (12, "mixed", 1)
    assert len(json.loads(lab.cli("runs", "list").stdout)) == 2


def test_a_setup_that_may_download_is_repeated_in_each_sweep(lab):
    setup = {"command": ["sh", "-c", "od -An -N2 -tu2 /dev/urandom >value"], "network": True}
    lab.write(lab.entry("idea", script=READ, setup=setup))
    assert len({lab.run(fresh=True, reps=1)["idea"].mean_baseline for _ in range(3)}) > 1
