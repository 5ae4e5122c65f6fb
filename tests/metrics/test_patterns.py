"""A number in text is read whole and with its unit, or refused."""

import pytest

from research.metrics import units
from research.metrics.readers import cost, read
from research.spec.hypothesis import Scenario


def scenario(source):
    return Scenario(id="a", command=["x"], metrics_from=source)


def found(pattern, stdout, wanted=("x",)):
    return read(scenario({"regex": pattern}), wanted, stdout=stdout, stderr="", file=None)


@pytest.mark.parametrize(
    ("pattern", "stdout", "value", "unit"),
    [
        (r"refs: +([0-9,]+)", "==1== I refs: 600,114,161", 600_114_161, ""),
        (r"took ([\d.]+)", "took 1.4 s", 1.4, "s"),
        (r"took (.+)", "took 990 ms", 990, "ms"),
        (r"took (\S+)", "took 1.2k", 1.2, "k"),
        (r"took (\d+)", "took 3 apples", 3, ""),
        (r"loss ([\d.]+)", "loss 1.5e-05", 1.5e-5, ""),
        (r"loss ([\d.]+)", "loss 0.5 s=3", 0.5, ""),
        (r"loss.*?([\d.]+)", "loss: -0.5", -0.5, ""),
        (r"run-(\d+)", "run-5", 5, ""),
        (r"(\d+) ms", "12.5 ms", 12.5, "ms"),
        (r".*(\d+) ms", "took 125 ms", 125, "ms"),
        (r"real\s+\d+m([\d.]+)s", "real\t1m2.500s", 62.5, "s"),
        (r"took ([\d.]+)", "took 1h2m3s", 3723, "s"),
        (r"(\S+)elapsed", "1:02.50elapsed", 62.5, "s"),
        (r"^\d+,(\d+)", "12,345", 345, ""),
        (r"^(\d+),", "12,345", 12, ""),
        (r"([\d.]+) ns/op", "BenchmarkA-2 1000 5 ns/op\nBenchmarkA-2 2000 6 ns/op", 6, "ns/op"),
    ],
)
def test_a_number_is_read_whole_with_its_unit(pattern, stdout, value, unit):
    metrics = found(pattern, stdout).metrics
    assert (metrics["x"], units.unit_of("x", metrics)) == (value, unit)


@pytest.mark.parametrize(
    "log",
    [
        "loss: 3\nloss: 2\nloss: 1",
        "loss: 3\nloss: 2\nfinal loss: 1",
        "step 1 loss: 3\nstep 2 (warm) loss: 2\nfinal loss: 1",
        "Epoch 1/2 train loss: 3\nEpoch 1/2 val loss: 1 (best)",
        "2027-01-04T10:00:00Z INFO lr=1e-3 eta 2 min loss: 3\n2027-01-04T10:00:09Z WARNING lr=0.1 eta 9 s loss: 1",
        "1/9 [>...] - ETA: 0s - loss: 3\r9/9 [====] - 0s 2ms/step - loss: 1",
        "loss: 3\r\nloss: 1\r\nother loss: nan",
    ],
)
def test_a_training_log_gives_its_last_match(log):
    assert found(r"loss: ([\d.]+)", log).metrics == {"x": 1}


@pytest.mark.parametrize(
    ("pattern", "stdout", "reason"),
    [
        (r"([\d.]+) ns/op", "BenchmarkParse-2 10 1 ns/op\nBenchmarkPrint-2 10 5 ns/op", "BenchmarkParse-2"),
        (r"([\d.]+) ns/op", "BenchmarkSort/n=10 9 1 ns/op\nBenchmarkSort/n=99 9 5 ns/op", "several"),
        (r"time: (\S+)", "parse time: 1\nprint time: 2\n" * 2, "several"),
        (r"(\d+) ms", "12 ms parse\n14 ms print", "several"),
        (r"(\d+)ms", "parse=5ms print=7ms", "several"),
        (r"([\d.]+) ns", "1,234 ns", "out of '1,234'"),
        (r"took ([\d.]+)", "took 1,5 s", "out of '1,5'"),
        (r"([\d.]+)elapsed", "1:02.50elapsed", "out of '1:02.50'"),
        (r"took (\S+)", "took 0,123", "not a finite"),
        (r"loss: ([\d.]+)", "step 1 loss: 0.1\nstep 2 loss: nan", "later value, 'nan'"),
        (r"loss: ([\d.]+)", "loss: 0.1\nloss: -0.2", "later value"),
        (r"took ([\d.]+) ms", "took 990 ms\ntook 1.4 s", "later value, '1.4 s'"),
        (r"took (\S*)", "took ", "not a finite"),
    ],
)
def test_a_match_that_could_mislead_is_refused(pattern, stdout, reason):
    result = found(pattern, stdout)
    assert result.metrics == {}
    assert reason in result.unreadable["x"]


def test_a_group_without_a_name_cannot_be_two_metrics():
    assert set(found(r"(\d+) ms, (\d+) MB", "5 ms, 7 MB", "ab").unreadable) == {"a", "b"}


def test_a_cost_counts_even_where_its_pattern_is_ambiguous():
    stdout = "draft cost 1\ntotal cost 3"
    priced = scenario({"regex": r"cost (?P<cost_usd>\S+)"})
    assert cost(priced, read(priced, ["cost_usd"], stdout=stdout, stderr="", file=None), stdout.encode()) == 3


@pytest.mark.parametrize(
    ("value", "unit", "target", "expected"),
    [
        (1.4, "s", "ms", 1400),
        (1.1, "\N{MICRO SIGN}s/op", "ns/op", 1100),
        (2, "s/it", "it/s", 0.5),
        (1.5, "GiB/s", "MiB/s", 1536),
        (1.2, "Melem/s", "Kelem/s", 1200),
        (1.2, "k", "", 1200),
        (1, "MB", "KB", None),
        (1, "cycles", "s", None),
        (1, "", "ms", None),
    ],
)
def test_units_convert_only_where_that_is_certain(value, unit, target, expected):
    assert units.convert(value, unit, target) == expected


def test_criterion_loses_no_benchmark():
    long = "n" * 2000
    stdout = (
        "hash   time:   [10.0 cycles 11.0 cycles 12.0 cycles]\n"
        f"{long}\n       time:   [1 ms 2 ms 3 ms]\n"
        "test sort/8 ... bench:       1,200 ns/iter (+/- 6)\n"
        "test noisy ... a log line\nbench:       2,400.50 ns/iter (+/- 6)\n"
    )
    assert read(scenario("criterion"), ["time"], stdout=stdout, stderr="", file=None).benchmarks == {
        "hash": {"time": 11, "time [cycles]": 11},
        long: {"time": 0.002},
        "sort/8": {"time": 1.2e-6},
        "noisy": {"time": 2.4005e-6},
    }
    broken = read(
        scenario("criterion"), ["time"], stdout=stdout + "b time: [1 s NaN s 2 s]", stderr="", file=None
    )
    assert "'b' is not a finite" in broken.unreadable["time"]


@pytest.mark.parametrize("stdout", ['{"x": 1, "x": 2}', '{"x": {"a": 1, "a": 0}}'])
def test_a_repeated_key_is_refused(stdout):
    assert "twice" in read(scenario(None), ["x"], stdout=stdout, stderr="", file=None).unreadable["x"]
