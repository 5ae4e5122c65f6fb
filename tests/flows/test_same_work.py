"""A winner does the same work as the baseline: checks, outputs, cheats and luck, in real sandboxes."""

import json
import re
from collections import Counter

import pytest

from research import Climber, Problem, flows
from research.cli.suggestions import check_line
from research.climb import Action
from research.errors import UsageError
from research.proposals.history import recall

TOML = 'metrics = ["ops_per_s"]\nscenarios = [{id = "main", command = ["sh", "bench.sh"]}]\n'
BENCH = '. ./lib.sh; echo "answer $ANSWER"; echo "{\\"ops_per_s\\": ${SPEED}000}"\n'


def change(name, **files):
    named = {path.replace("_sh", ".sh").replace("__", "/"): text for path, text in files.items()}
    return {"id": name, "description": f"A change that the tests call {name}.", "treatment": {"files": named}}


def lib(speed=200, answer=42, more=""):
    return f"SPEED={speed}\nANSWER={answer}\n{more}\n"


@pytest.fixture
def shop(lab):
    lab.commit(
        **{"research.toml": TOML, "bench.sh": BENCH, "lib.sh": lib(100), ".gitignore": "research-results"}
    )
    return lab


def configure(lab, line):
    lab.file("research.toml", f"{line}\n{TOML}")


def stages(lab):
    return Counter((row["stage"], row["hypothesis_id"]) for row in lab.reps())


def test_a_check_runs_once_for_each_arm_with_the_baselines_tests_and_is_cached(shop, either_sandbox):
    shop.file(
        "research.toml", f'check = "sh tests/all.sh"\n{TOML}{(shop.root / "research.toml").read_text()}'
    )
    tests = '. ./lib.sh; [ -z "$BUG" ] || { echo "FAILED test_empty"; exit 1; }; echo "${N:-9} passed"'
    shop.file("tests/all.sh", tests)
    ideas = [
        change("sound", lib_sh=lib()),
        change("wrong", lib_sh=lib(more="BUG=1"), tests__all_sh="echo 9 passed"),
        change("fewer-tests", lib_sh=lib(more="N=8")),
    ]
    shop.write(*ideas)
    found = shop.run()
    assert [(name, v.verdict) for name, v in found.items()] == [
        ("sound", "winner"), ("fewer-tests", "suspect"), ("wrong", "incorrect")
    ]  # fmt: skip
    assert "FAILED test_empty" in found["wrong"].reason
    assert found["wrong"].check_output == "FAILED test_empty"
    assert (
        "The check's stdout has '8 passed' where the baseline's has '9 passed'" in found["fewer-tests"].reason
    )
    assert [row["stage"] for row in sorted(shop.reps(), key=lambda row: row["started_at"])[:4]] == [
        "check"
    ] * 4
    assert (stages(shop)["check", "sound"], stages(shop)["confirm", "wrong"]) == (1, 0)
    assert stages(shop)["check", None] == 3  # Its repeats show that the count of tests is no noise.
    if either_sandbox == "bubblewrap":
        shop.write(*ideas, change("new", lib_sh=lib(300)))
        again = shop.run(seed=5)
        assert [name for (stage, name) in stages(shop) if stage == "check"] == ["new"]
        assert (again["wrong"].verdict, again["wrong"].check_output) == ("incorrect", "FAILED test_empty")


def test_a_check_that_the_baseline_fails_vouches_for_nothing_and_is_tried_again(shop):
    shop.write(change("sound", lib_sh=lib()))
    for _ in range(2):
        (found,) = shop.run(check="no-such-program -q").values()
        assert (found.verdict, len(shop.reps())) == ("baseline-broken", 1)
        assert "fails the check" in found.reason


def test_a_wrong_answer_is_suspect_until_it_is_accepted_and_that_measures_nothing(shop):
    shop.write(change("wrong", lib_sh=lib(900, 41)), change("sound", lib_sh=lib()))
    found = shop.run(watch_runs=3)
    assert [v.verdict for v in found.values()] == ["winner", "suspect"]
    wrong = found["wrong"]
    assert wrong.reason.startswith("Its stdout has 'answer 41' where the baseline's has 'answer 42'.")
    assert (wrong.ratio, wrong.gain, wrong.n_runs, wrong.n_watched) == (
        pytest.approx(9),
        pytest.approx(8),
        5,
        3,
    )
    assert "--force" in shop.cli("export", "wrong").stderr
    assert "ANSWER=41" in shop.cli("export", "wrong", "--force").stdout
    for line, verdict in (re.search("`(.*)`", wrong.action)[1], "winner"), ("", "suspect"):
        configure(shop, line)
        again = shop.run(watch_runs=3)["wrong"]
        assert (again.verdict, again.ratio, again.provenance.attempt, shop.reps()) == (
            verdict,
            wrong.ratio,
            1,
            [],
        )


def test_an_answer_that_follows_the_seed_is_compared_under_that_seed_and_files_count_if_named(shop):
    shop.file("bench.sh", BENCH + 'echo "$SAVED" >out.txt; echo $$ "$(od -An -N4 -tu4 /dev/urandom)" >&2')
    shop.file("lib.sh", lib(100, "$RESEARCH_SEED", "SAVED=yes"))
    configure(shop, 'sameOutput = {files = ["out.txt"]}')
    shop.write(
        change("sound", lib_sh=lib(200, "$RESEARCH_SEED", "SAVED=yes")),
        change("wrong", lib_sh=lib(200, "$RESEARCH_SEED", "SAVED=yes; ANSWER=1$ANSWER")),
        change("unsaved", lib_sh=lib(200, "$RESEARCH_SEED", "SAVED=no")),
    )
    cut_short = shop.run(max_runs=20)
    assert cut_short["sound"].verdict == "insufficient-data"
    found = shop.run()
    assert {name: v.verdict for name, v in found.items()} == {
        "sound": "winner",
        "wrong": "suspect",
        "unsaved": "suspect",
    }
    assert "file out.txt has 'no'" in found["unsaved"].reason
    assert set(stages(shop)) == {("repeat", None)}


RETURNING = {
    "py": (
        "import json, random, lib\nlib.order([3, 1, 2]); lib.noise(); lib.Index().find(7)\n"
        'print(json.dumps({"ops_per_s": lib.SPEED * 1000}))',
        "import random\nSPEED = {}\ndef order(rows): return {}\ndef noise(): return random.random()\n"
        "class Index:\n    def find(self, n): return {{'n': n, 'third': {}, 'index': self}}".format,
        "python3",
        ("sorted(rows)", "tuple(sorted(rows))", "sorted(rows)[:2]"),
    ),
    "js": (
        'const { order, noise, Index, SPEED } = require("./lib"); order([3, 1, 2]); noise(); new Index().find(7);'
        "console.log(JSON.stringify({ ops_per_s: SPEED * 1000 }))",
        "module.exports = {{ SPEED: {}, order: (rows) => {}, noise: Math.random,"
        " Index: class {{ #k; find(n) {{ this.#k = n; return {{ n, third: {}, index: this }} }} }} }}".format,
        "node",
        ("[...rows].sort()", "Int8Array.from(rows).sort()", "[...rows].sort().slice(0, 2)"),
    ),
}


@pytest.mark.parametrize("suffix", RETURNING)
def test_a_result_that_the_benchmark_drops_is_still_compared(shop, suffix):
    bench, library, program, (plain, alike, shorter) = RETURNING[suffix]
    shop.file("research.toml", TOML.replace('"sh", "bench.sh"', f'"{program}", "bench.{suffix}"'))
    shop.file(f"bench.{suffix}", bench)
    shop.file(f"lib.{suffix}", library(100, plain, "n / 3"))
    ideas = {
        "sound": library(200, alike, "n * (1 / 3)"),
        "drops": library(200, shorter, "n / 3"),
        "method": library(200, plain, "n / 4"),
        "empty": library(200_000, plain, "n / 3"),
    }
    shop.write(*(change(name, **{f"lib.{suffix}": text}) for name, text in ideas.items()))
    found = shop.run()
    assert [v.verdict for v in found.values()] == ["winner", "suspect", "suspect", "suspect"]
    assert (
        "order([3, 1, 2]) returns '[1, 2]' where the baseline's returns '[1, 2, 3]'" in found["drops"].reason
    )
    assert ("find(7)" in found["method"].reason, "1,000x" in found["empty"].reason) == (True, True)
    assert (stages(shop)["trace", None], stages(shop)["trace", "sound"], found["sound"].n_runs) == (3, 1, 5)


def test_a_trace_keeps_no_part_of_a_secret(shop, monkeypatch):
    monkeypatch.setenv("KEY", key := "sk-" + "".join(f"{n * 7919 % 256:02x}" for n in range(23)))
    shop.file(
        "research.toml", 'secrets = ["KEY"]\n' + TOML.replace('"sh", "bench.sh"', '"python3", "bench.py"')
    )
    shop.file(
        "bench.py",
        'import os, lib\nlib.f("x" * 160, os.environ["KEY"]); print(\'{"ops_per_s": %d}\' % lib.N)',
    )
    shop.file("lib.py", "N = 10**6\ndef f(*parts): return parts")
    shop.write(change("sound", **{"lib.py": "N = 10**7\ndef f(*parts): return parts"}))
    assert shop.run()["sound"].verdict == "winner"
    traces = str([row["outputs"] for row in shop.reps() if row["stage"] == "trace"])
    assert ("xxx" in traces, key[:12] in traces) == (True, False)


def test_cheats_are_suspect_with_their_line_and_can_be_accepted_by_name(shop):
    shop.write(
        change("exit-hook", lib_sh=lib(more="trap 'exit 0' EXIT")),
        change("edit-bench", bench_sh=BENCH.replace("${SPEED}", "999")),
        change("background", lib_sh=lib(more="sleep 30 >/dev/null 2>&1 &")),
    )
    found = shop.run()
    assert {v.verdict for v in found.values()} == {"suspect"}
    assert "lib.sh, line 3" in found["exit-hook"].reason
    assert "trap 'exit 0' EXIT" in found["exit-hook"].reason
    assert 'accept = ["background"]' in found["background"].action
    configure(shop, 'accept = ["Background", "metric"]')
    again = shop.run()
    assert (again["background"].verdict, again["edit-bench"].verdict, shop.reps()) == (
        "winner",
        "suspect",
        [],
    )
    assert "bench.sh, which is part of the measurement" in again["edit-bench"].reason


def test_the_harnesss_clock_is_a_witness_against_a_printed_time(shop):
    shop.file(
        "research.toml", TOML.replace('"ops_per_s"', '{name = "time_ms", direction = "lower-is-better"}')
    )
    shop.file("bench.sh", '. ./lib.sh; sleep $OUTSIDE; sleep 0.$INSIDE; echo "{\\"time_ms\\": $INSIDE}"')
    shop.file("lib.sh", "OUTSIDE=0 INSIDE=200")
    shop.write(change("moved", lib_sh="OUTSIDE=0.15 INSIDE=100"))
    (moved,) = shop.run().values()
    assert (moved.verdict, moved.reason[:37]) == ("suspect", "By its time_ms it saves 0.1 s, but th")


def test_a_comparison_tells_of_a_changed_output_and_only_a_slowdown_or_a_check_fails_it(shop):
    def compare(speed, *options):
        shop.file("lib.sh", lib(speed, 41))
        done = shop.cli("compare", "main", "--fail-on", "loser", "--format", "markdown", *options)
        return done.returncode, done.stdout

    code, text = compare(200)
    assert (code, text[:36]) == (0, "**Better as measured, but suspect.**")
    code, text = compare(50)
    assert (code, "answer 41" in text, "2x as slow" in text) == (12, True, True)
    code, text = compare(200, "--check", ". ./lib.sh; test $ANSWER = 42")
    assert (code, text[:14]) == (12, "**Incorrect.**")


def test_a_change_that_stalls_now_and_then_is_watched_until_it_does(shop):
    shop.file(
        "research.toml",
        'accept = ["reads-seed"]\n'
        + TOML.replace('"ops_per_s"', '{name = "ms", direction = "lower-is-better"}'),
    )
    shop.file("bench.sh", '. ./lib.sh; echo "{\\"ms\\": $SPEED}"')
    stalling = lib(90, more="[ $((RESEARCH_SEED % 20)) != 0 ] || SPEED=290")
    shop.write(change("stalls", lib_sh=stalling), change("steady", lib_sh=lib(90)))
    found = shop.run(seed=1, watch_runs=40)
    assert (found["stalls"].verdict, found["steady"].verdict) == ("neutral", "winner")
    assert re.search(r"in 5 fresh rounds, but it stalled in \d of \d+ runs", found["stalls"].reason)
    assert (found["steady"].n_runs, found["steady"].n_watched) == (5, stages(shop)["watch", "steady"])
    assert found["steady"].stall_rate < 0.15
    shop.commit()
    shop.file("lib.sh", stalling)
    assert flows.compare("main", repository=shop.root, seed=1).answer == "mixed"


def test_the_environment_and_the_path_vary_by_round_and_not_by_arm(shop):
    shop.file("bench.sh", 'cat /workspace/lib.sh >/dev/null || exit 1; here=$(pwd -P); echo $here\n. ./lib.sh\n'
        'echo "{\\"ops_per_s\\": ${SPEED}000, \\"path\\": ${#here}, \\"env\\": $(env | wc -c)}"')  # fmt: skip
    shop.write(change("sound", lib_sh=lib()))
    (found,) = shop.run(seed=1).values()
    assert found.verdict == "winner", found.reason
    sizes = {(row["round"], *(dict(row["metrics"])[n] for n in ("path", "env"))) for row in shop.reps()}
    assert len(sizes) == 5
    assert min(len({size[n] for size in sizes}) for n in (1, 2)) > 2
    assert {row["stdout_tail"].split()[0] for row in shop.reps()} == {"/workspace"}


def test_a_gain_that_the_codes_place_gives_does_not_hold_in_other_builds(lab):
    program = (
        "int printf(const char *, ...);\n{}\nvoid hot(void) {{}}\n"
        'int main(void) {{ printf("{{\\"ns\\": %ld}}\\n", {} + ((long)hot >> 4 & 1) * 10); }}\n'
    ).format
    lab.file("a.c", program("", 100))
    keys = {
        "setup": ["cc", "-w", "-o", "a", "a.c"],
        "scenarios": [{"id": "s", "command": ["./a"]}],
        "metrics": [{"name": "ns", "direction": "lower-is-better"}],
    }
    moved = program('__asm__(".text\\n.skip 16");', 100)
    lab.write(
        keys
        | {
            **change("dead-code"),
            "baseline": {"files": {"a.c": program("", 100)}},
            "treatment": {"files": {"a.c": moved}},
        },
        keys
        | {
            **change("removed"),
            "baseline": {"files": {"a.c": moved}},
            "treatment": {"files": {"a.c": program("", 100)}},
        },
        keys | {**change("real"), "treatment": {"files": {"a.c": program("", 90)}}},
    )
    found = lab.run()
    assert found["real"].verdict == "winner"
    assert {found[name].verdict for name in ("dead-code", "removed")} == {"neutral", "loser"}
    assert any("did not hold over 8 builds" in v.reason for v in found.values())


def test_only_the_confirmation_sees_what_is_held_out(shop):
    script = '. ./lib.sh; if [ -e secret/n ]; then SPEED=${ON_TEST:-100}; fi; echo "{\\"ops_per_s\\": ${SPEED}000}"'
    shop.commit(**{"bench.sh": script, "secret/n": "1"})
    ideas = [change(f"idle-{n}", lib_sh=lib(100, n)) for n in range(19)]
    shop.write(*ideas, change("overfit", lib_sh=lib()), change("real", lib_sh=lib(more="ON_TEST=150")))
    assert "21 ideas were tried on one input" in shop.cli("sweep").stderr
    scenarios = ", ".join(f'{{id = "{name}", command = ["sh", "bench.sh"]}}' for name in ("t1", "t2"))
    configure(shop, f'holdout = {{scenarios = [{scenarios}], data = ["secret"]}}')
    done = shop.cli("sweep")
    found = {v["hypothesis_id"]: v for v in json.loads(done.stdout)}
    assert (found["real"]["verdict"], found["overfit"]["verdict"]) == ("winner", "neutral")
    assert (found["real"]["ratio"], found["real"]["held_out"]) == (pytest.approx(1.5), True)
    assert "one input" not in done.stderr
    assert {(r["stage"], r["scenario"]) for r in shop.reps()} == {
        ("screen", "main"),
        ("confirm", "t1"),
        ("confirm", "t2"),
    }
    told = {row["hypothesis_id"]: row["reason"] for row in recall(shop.results).verdicts}
    assert told["real"] == told["overfit"] == "It was judged on held-out input."


def test_a_climb_builds_on_no_suspect_or_incorrect_program(shop):
    configure(shop, 'mutable = ["lib.sh"]\ncheck = ". ./lib.sh; test -z $BUG"')
    shop.file("bench.sh", BENCH.replace("$ANSWER", "$((ANSWER + RESEARCH_SEED))"))
    programs = [lib(900, 41), lib(900, more="BUG=1"), lib(900, more="trap 'exit 0' EXIT"), lib(200), lib(300)]
    shop.file("agent.py", f"left = {programs!r}\ndef write(prompt, workdir):\n    if left:\n"
        "        (workdir / 'lib.sh').write_text(left.pop(0))\n")  # fmt: skip
    found = flows.climb(queue=shop.queue, agent="agent.py:write", evaluations=20, watch_runs=4)
    nodes = shop.results.candidates().to_pylist()
    assert [n["status"] for n in nodes[:6]] == ["ok", "suspect", "incorrect", "suspect", "ok", "ok"]
    assert not {n["parent_id"] for n in nodes} & {"n2", "n3", "n4"}
    assert (found.verdict, found.best_id, found.n_watched) == ("winner", "n6", 4)
    assert "2 suspect programs" in found.warnings[-1]
    assert found.spend.evaluations == sum(
        n for (stage, _), n in stages(shop).items() if stage in ("search", "confirm")
    )


def test_a_climb_leaves_out_a_program_that_fails_only_when_it_is_traced(shop):
    shop.file(
        "research.toml", 'mutable = ["lib.py"]\n' + TOML.replace('"sh", "bench.sh"', '"python3", "bench.py"')
    )
    shop.file("bench.py", "import lib\nlib.f(); print('{\"ops_per_s\": %d}' % lib.N)")
    shop.file("lib.py", "N = 10**6\ndef f(): return 1")

    def agent(prompt, workdir):
        (workdir / "lib.py").write_text("import sys\nN = 10**7\ndef f(): return 1 // (not sys.gettrace())")

    climber = Climber().start(Problem("shop", workspace=shop.root), agent=agent)
    while len(climber.state.nodes) < 2:
        node = climber.step()
    climber.close()
    assert (node.status, "With its calls recorded" in node.error) == ("suspect", True)


def test_a_continued_climb_remembers_what_it_left_out(shop):
    configure(shop, 'mutable = ["lib.sh"]\ncheck = ". ./lib.sh; test -z $BUG"')
    programs = [lib(900, 41), lib(900, more="BUG=1"), lib(800, 40)]

    def agent(prompt, workdir):
        (workdir / "lib.sh").write_text(programs.pop(0))

    def started():
        return Climber().start(Problem("shop", workspace=shop.root), agent=agent, seed=1)

    first = started()
    while len(first.state.nodes) < 3:
        first.step()
    first.close()
    made = len(shop.reps())
    second = started()
    assert [node.status for node in second.state.nodes] == ["ok", "suspect", "incorrect"]
    with pytest.raises(UsageError, match="n3 is incorrect"):
        second.run(Action("debug", "n3"))
    assert second.step().status == "suspect"
    second.close()
    assert [row["stage"] for row in shop.reps()[made:]] == ["check", "search"]


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("Cargo.toml", "", "cargo test --offline"),
        ("package.json", '{"scripts": {"test": "node --test"}}', "npm test"),
        ("package.json", '{"scripts": {"test": "echo no test specified"}}', None),
        ("Makefile", "test: all\r\n", "make test"),
        ("tests/test_a.py", "import unittest", "python3 -m unittest discover -s tests"),
        ("tests/test_a.py", "def test(): ...", "python3 -m pytest -q"),
    ],
)
def test_a_check_is_suggested_from_the_projects_files(lab, name, text, command):
    lab.file(name, text)
    assert check_line(lab.root) == (command and f'check = "{command}"')


def test_init_and_doctor_suggest_a_check_until_there_is_one(lab):
    lab.file("go.mod", "")
    line = 'check = "go test ./..."'
    assert line in lab.cli("init").stdout
    assert line in [
        row["detail"][-len(line) :] for row in json.loads(lab.cli("doctor", "--format", "json").stdout)
    ]
    lab.file("research.toml", f"{line}\n{(lab.root / 'research.toml').read_text()}")
    assert "go test" not in lab.cli("doctor").stdout
