"""The comparison of outputs, driven by functions that stand for the arms' commands."""

import json
import random
import re
import tomllib
from datetime import UTC, datetime

import pytest

from research.experiment import checks, same_output, suspicions
from research.metrics.outputs import condensed
from research.spec.hypothesis import Design

YEAR = datetime.now(UTC).year


def design(metric="wall_s", source=None, **keys):
    scenario = {"id": "s", "command": ["x", "--benchmark-json=o"], "metricsFrom": source}
    return Design.model_validate({"scenarios": [scenario], "metrics": [metric], **keys})


def compared(old, new, plan=None, rounds=5, name="s"):
    """Run rounds, and then the repeats that are asked for. Return the difference and the number of repeats."""
    noise = random.Random(1)

    def run(arm, seed):
        text = arm if isinstance(arm, str | bytes) else arm(random.Random(seed), noise)
        stdout = condensed(text if isinstance(text, bytes) else text.encode())
        return {
            "scenario": name,
            "seed": seed,
            "outputs": {"stdout": stdout},
            "started_at": datetime.now(UTC),
        }

    ours, theirs = ([run(arm, seed) for seed in range(rounds)] for arm in (new, old))
    while (found := same_output.compare(plan or design(), ours, theirs)).repeats:
        theirs.append(run(old, found.repeats[0].seed))
    return found.difference, len(theirs) - rounds


def numbers(n, wrong_at=None, end="\n"):
    return end.join(f"item {i} is {i * i + (i == wrong_at)}" for i in range(n))


HARMLESS = {
    "seconds": ("Ran 12 tests in 0.3s", "Ran 12 tests in 0.1s"),
    "another unit": ("sum 5, took 1.2 s", "sum 5, took 310 ms"),
    "pytest": ("=== 7 passed in 65.10s (0:01:05) ===", "======== 7 passed in 9.10s ========"),
    "mocha": ("  ok parses (52ms)", "  ok parses"),
    "time(1)": ("real\t0m1.204s", "real\t0m0.300s"),
    "a named time": ('{"elapsed": 3, "n": 5}', '{"elapsed": 1, "n": 5}'),
    "a rate": ("40 rows/s, 12.5 MB/s", "900 rows/s, 250.1 MB/s"),
    "timeit": ("500 loops, best of 5: 412 usec per loop", "2000 loops, best of 5: 99 usec per loop"),
    "go": ("BenchmarkA-2  \t 1000\t 1234 ns/op", "BenchmarkA-2  \t 50000\t 22.1 ns/op"),
    "a log's stamp": (f"{YEAR}-03-01 10:00:01,5 start", f"{YEAR}-03-02 11:30:07,9 start"),
    "an address": ("<Tree object at 0x10a2b0>", "<Tree object at 0x10c3f8>"),
    "a temporary name": ("wrote /tmp/abcdef/out", "wrote /tmp/ghijkl/out"),
    "a moved warning": ("impl.py:12: DeprecationWarning: old", "impl.py:40: DeprecationWarning: old"),
    "a progress bar": ("10%\r50%\r90%\rdone\n", "70%\rdone\n"),
    "CRLF": ("a 1\nb 2\n", "a 1\r\nb 2\r\n"),
    "a bare time": (lambda _, n: f"42\n{n.uniform(1, 2)}", lambda _, n: f"42\n{n.uniform(0, 1)}"),
    "random words": (lambda _, n: "".join(n.choices("xyz", k=12)),) * 2,
    "the seed's answer": (lambda seeded, _: f"sum {seeded.random()}",) * 2,
    "threads' order": (lambda _, n: "\n".join(n.sample([f"part {i}" for i in range(9)], 9)),) * 2,
    "a stray warning": ("ok 1", lambda seeded, _: "ok 1\nslow disk" if seeded.random() < 0.2 else "ok 1"),
    "times in a long output": (
        lambda _, n: "\n".join(f"item {i} took {n.random():.3f}s" for i in range(900)),
        lambda _, n: "\n".join(f"item {i} took {n.randrange(99)} ms" for i in range(900)),
    ),
}
DIFFERENT = {
    "an answer": ("42", "41", "'41' where the baseline's has '42'"),
    "before a label like a unit": ("sum=111 seconds=0.5", "sum=999 seconds=0.4", "sum=999"),
    "before a label like a rate": ("sum=111 ops/s=5", "sum=999 ops/s=9", "sum=999"),
    "a table's row": ("errors 120 30 80.0%", "errors 5 30 80.0%", "errors 5"),
    "a label that ends like the metric": ("firewall_s: x1", "firewall_s: x2", "x2"),
    "a long line with noise in it": (
        lambda _, n: f"{numbers(400, end=',')} spread {n.random()}",
        lambda _, n: f"{numbers(400, 100, ',')} spread {n.random()}",
        "what follows",
    ),
    "a sign": ("x -3", "x 3", "'x 3'"),
    "beside a time": ("sum 5, took 1.2 s", "sum 6, took 1 ms", "sum 6"),
    "fewer tests": ("12 passed in 1.0s", "9 passed, 3 skipped in 0.1s", "3 skipped"),
    "a dropped element": ("[1, 2, 3]", "[1, 2]", "'[1, 2]'"),
    "a missing line": ("checked\n7", "7", "lacks 'checked'"),
    "a further line": ("7", "7\nfast path", "also has 'fast path'"),
    "a line twice": ("n 7", "n 7\nn 7", "2 lines like"),
    "the order": ("ant\nbee", "bee\nant", "'bee' where"),
    "indentation": ("a:\n  b", "a:\nb", "stdout has"),
    "a date as data": ("1999-03-01 10:00:01", "1999-03-01 10:00:02", "10:00:02"),
    "a checksum": ("0x1234abcd5678", "0x1234abcd5679", "5679"),
    "binary": (b"\0\1\2", b"\0\1\3", "binary"),
    "bytes that are no UTF-8": (b"a\xfe", b"a\xff", "xff"),
    "the middle of a long output": (numbers(5000), numbers(5000, 2500), "what follows"),
    "the middle of a long line": (numbers(5000, end=","), numbers(5000, 2500, ","), "what follows"),
    "the seed's answer": (lambda s, _: f"sum {s.random()}", lambda s, _: f"sum {s.random() / 2}", "sum 0."),
    "some seeds' answer": (
        lambda s, _: f"sum {s.random()}",
        lambda s, _: f"sum {max(s.random(), 0.2)}",
        "sum 0.2",
    ),
    "the seed's words": (lambda s, _: "".join(s.choices("xyz", k=12)), "xyz", "'xyz'"),
    "beside a bare time": (lambda _, n: f"42 {n.random()}", lambda _, n: f"41 {n.random()}", "'41 0."),
    "in threads' order": (
        lambda _, n: "\n".join(n.sample([f"part {i}" for i in range(9)], 9)),
        lambda _, n: "\n".join(n.sample([f"part {i or 77}" for i in range(9)], 9)),
        "part",
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_differs_in_any_two_runs_does_not_count(name):
    assert compared(*HARMLESS[name])[0] is None


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_difference_is_quoted_and_the_line_in_its_action_accepts_it(name):
    old, new, quote = DIFFERENT[name]
    difference, _ = compared(old, new)
    assert quote in difference.text
    if name != "the seed's words":  # No pattern tells such words from others.
        action = suspicions.of_output(design(), difference).action("go on")
        accepting = design(**tomllib.loads(re.search("`(.*)`", action)[1]))
        assert compared(old, new, accepting)[0] is None


def test_accepting_one_value_leaves_the_rest_of_its_line_compared():
    old, line = '{"steps": 90, "sum": 5}', '{{"steps": 10, "sum": {}}}'.format
    plan = design(sameOutput={"ignore": compared(old, line(5))[0].patterns})
    assert compared(old, line(5), plan)[0] is None
    assert '"sum": 6' in compared(old, line(6), plan)[0].text


def test_the_baseline_is_repeated_only_where_the_arms_differ_for_no_known_reason():
    repeats = {name: compared(*HARMLESS[name])[1] for name in ("seconds", "the seed's answer", "a bare time")}
    assert repeats == {"seconds": 0, "the seed's answer": 0, "a bare time": 1}


def test_a_cost_that_never_varies_is_not_taken_for_output():
    plan = design({"name": "instructions", "direction": "lower-is-better"})
    assert compared('{"instructions": 900, "n": 3}', '{"instructions": 500, "n": 3}', plan)[0] is None
    assert compared('{"instructions": 900, "n": 3}', '{"instructions": 500, "n": 2}', plan)[0]


def test_of_a_quality_only_the_shape_counts():
    def log(epochs, optimiser, **result):
        lines = [f"optimiser: {optimiser} 0.1", *(f"epoch {n}: {1 / (n + 1)}" for n in range(epochs))]
        return "\n".join([*lines, json.dumps(result)])

    plan, old = design("accuracy"), log(3, "sgd", accuracy=0.5, n=9)
    assert compared(old, log(7, "adam", accuracy=0.9, n=8, more=1), plan)[0] is None
    assert "no longer reports 'epoch'" in compared(old, log(0, "sgd", accuracy=0.9, n=9), plan)[0].text
    assert "no longer reports 'n'" in compared(old, log(3, "sgd", accuracy=0.9), plan)[0].text
    assert compared(old, log(3, "sgd", accuracy=0.9, n=8), design("accuracy", sameOutput={"compare": "all"}))[
        0
    ]


def test_a_benchmark_tools_table_may_change_and_the_comparison_can_be_turned_off():
    assert (
        compared(
            "test_a 9.1 (1.0) 50\ntest_b 20 (2.2) 9",
            "test_b 1 (1.0) 900\ntest_a 9.1 (9.1) 50",
            design("mean", "pytest-benchmark"),
        )[0]
        is None
    )
    assert compared("42", "41", design(sameOutput=False))[0] is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("test quick ... ok\ntest slow ... ok", "test slow ... ok\ntest quick ... ok"),
        ("test a_1 ... ok\ntest a_2 ... ok", "test a_2 ... ok\ntest a_1 ... ok"),
        ("a.c: In function 'f':\na.c:12:7: warning: unused 'x'\n   12 | int x;\n      |     ^", ""),
        ("warning: unused variable\n  --> src/lib.rs:3:9\n   = note: on by default", "   Compiling a v0.1.0"),
        ("ok  a  0.1s  coverage: 81.2% of statements", "ok  a  0.1s  coverage: 82.0% of statements"),
        (" a.js | 91.2 | 80 | 100 | 91 | 4-7", " a.js | 88 | 75 | 100 | 90 | 9"),
        (
            "src/a.py   120   3   98%\n7 passed, 2 warnings in 1.0s",
            "src/a.py   99   4   96%\n7 passed in 0.2s",
        ),
    ],
)
def test_a_checks_order_and_messages_about_the_code_do_not_count_but_its_tests_do(old, new):
    assert compared(f"{old}\n9 passed", f"{new}\n9 passed", rounds=1, name=checks.SCENARIO)[0] is None
    assert (
        "8 passed" in compared(f"{old}\n9 passed", f"{new}\n8 passed", rounds=1, name=checks.SCENARIO)[0].text
    )


@pytest.mark.parametrize(
    ("name", "way"), [("p99", "lower"), ("peak_kb", "lower"), ("real", "lower"), ("gflops", "higher")]
)
def test_times_and_resources_under_other_names_are_no_qualities(name, way):
    assert compared("sum 1", "sum 2", design({"name": name, "direction": f"{way}-is-better"}))[0]


def test_a_megabyte_of_numbers_on_one_line_is_stored_in_a_few_lines():
    numbers = [json.dumps([*range(150_000), last], separators=",:").encode() for last in (1, 2)]
    assert condensed(numbers[0]) != condensed(numbers[1])
    assert len(condensed(numbers[0])) < 8000
