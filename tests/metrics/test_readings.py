import json

import pytest

from research.metrics.readers import read
from research.spec.hypothesis import Scenario


def readings(stdout="", *, source=None, wanted=("score",), file=None, stderr=""):
    scenario = Scenario(id="a", command=["x"], metrics_from=source)
    return read(scenario, wanted, stdout=stdout, stderr=stderr, file=file)


@pytest.mark.parametrize(
    "stdout",
    [
        '{"score": 2}',
        'log\n{"score": 1}\n {"score": 2.0} \r\n\r\n\n',
        '50%\r{"score": 2}',
        '\ufeff{"score": 2}',
        '\ufffd\n{"score": 2, "note": null}',
    ],
)
def test_the_last_line_holds_the_metrics(stdout):
    assert readings(stdout).metrics == {"score": 2}


@pytest.mark.parametrize(
    ("stdout", "reason"),
    [
        ('{"score": 1}\ndone', "print it last"),
        ('{\n"score": 1\n}', "on one line"),
        ("{'score': 1}", "json.dumps"),
        ('{"Score": 1}', "did you mean 'Score'"),
        ('{"score": true}', "true, not a finite number"),
        ('{"score": "1"}', "not a finite number"),
        ('{"score": Infinity}', "not a finite number"),
        ('{"score": 1e999}', "not a finite number"),
        ('{"score": ' + "9" * 400 + "}", "not a finite number"),
        ('{"score": {"a": 1, "b": NaN}}', "a number for each case"),
        ("[" * 100_000, "not a JSON object"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_says_why_it_is_no_metric(stdout, reason):
    found = readings(stdout)
    assert "score" not in found.metrics
    assert reason in found.unreadable["score"]


def test_a_json_file_may_span_lines():
    assert readings(source="out.json", file='{\n "score": 3\n}\n').metrics == {"score": 3}


def test_the_last_match_of_a_pattern_counts():
    assert readings("loss 0.9\n\x1b[1mloss\x1b[0m 1e-1\n", source={"regex": r"^loss (\S+)$"}).metrics == {
        "score": 0.1
    }
    named = {"regex": [r"a=(?P<a>\S+)", r"b=(?P<b>\S+)", r"c=(?P<c>\S+)"]}
    found = readings("a=1 c=1,5", stderr="b=2", source=named, wanted="abcd")
    assert (found.metrics, set(found.unreadable)) == ({"a": 1, "b": 2}, {"c", "d"})


def test_criterion_names_may_stand_on_their_own_line():
    stdout = (
        "Benchmarking fib 20: Analyzing\n"
        "fib 20                  time:   [26.0 µs 26.5 µs 27.0 µs]\n"
        "parse/a rather long name\n"
        "                        time:   [990.0 ms 1.5000 s 2.0 s]\n"
        "                        thrpt:  [1.0 MiB/s 1.1 MiB/s 1.2 MiB/s]\n"
        "                 change:\n"
        "                        time:   [-1.0% +0.2% +1.5%] (p = 0.70 > 0.05)\n"
    )
    found = readings(stdout, source="criterion", wanted=["time"]).benchmarks
    assert found == {"fib 20": {"time": pytest.approx(26.5e-6)}, "parse/a rather long name": {"time": 1.5}}


def test_pytest_benchmark_gives_any_of_its_statistics():
    report = {
        "benchmarks": [{"fullname": "t.py::test_a[1]", "stats": {"median": 2, "min": 1, "outliers": "0;1"}}]
    }
    source = {"format": "pytest-benchmark", "file": "out.json"}
    found = readings(source=source, file=json.dumps(report), wanted=["time", "min", "speed"])
    assert (found.benchmarks, list(found.unreadable)) == (
        {"t.py::test_a[1]": {"time": 2, "min": 1}},
        ["speed"],
    )


@pytest.mark.parametrize(
    "file",
    [
        "",
        "[]",
        '{"results": []}',
        '{"results": [3]}',
        '{"results": [{"command": "a", "median": 1, "exit_codes": [0, 1]}]}',
    ],
)
def test_a_tool_output_without_sound_benchmarks_fails(file):
    assert readings(source={"format": "hyperfine", "file": "a"}, file=file, wanted=["time"]).unreadable
