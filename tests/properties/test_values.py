"""Times, sizes, hosts, files of data, parameter spaces and references to runs."""

import itertools
import json
import tomllib
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
from pydantic import TypeAdapter, ValidationError

from research._util.allowlist import Pattern
from research.bench import stored
from research.errors import MalformedInput, ResearchError, UsageError
from research.spec import fields, space, yamlfile
from research.spec.hypothesis import Dimension, Hypothesis
from research.spec.problems import parse_json, parse_toml
from research.store.reader import Results

PATH = Path("given")


def test_a_time_is_the_sum_of_its_parts(chance):
    for _ in range(500):
        hours, minutes, seconds = chance.randint(0, 99), chance.randint(0, 400) / 4, chance.randint(1, 99)
        parts = [
            f"{hours}h",
            f"{minutes}{chance.choice(['m', ' min'])}",
            f"{seconds}{chance.choice(['s', ''])}",
        ]
        text = chance.choice([str.upper, str.lower])(chance.choice(["", " "]).join(parts))
        assert (
            fields.seconds(text) == timedelta(hours=hours, minutes=minutes, seconds=seconds).total_seconds()
        )


def test_a_size_has_its_unit(chance):
    adapter = TypeAdapter(fields.Size)
    for _ in range(200):
        number, power, (suffix, base) = (
            chance.randint(1, 999),
            chance.randint(1, 4),
            chance.choice([("B", 1000), ("iB", 1024)]),
        )
        assert adapter.validate_python(f"{number}{'KMGT'[power - 1]}{suffix}") == number * base**power


@pytest.mark.parametrize(
    ("kind", "example"),
    [
        (fields.Seconds, "1h30.5m"),
        (fields.Size, "1.5GiB"),
        (fields.Amount, "2.5%"),
        (fields.Network, "*.example.org:8443"),
        (fields.Network, "[2001:db8::1]:80"),
    ],
    ids=["time", "size", "amount", "name", "address"],
)
def test_a_mangled_field_is_refused_or_reads_back_as_it_is_stored(mangle, kind, example):
    adapter, accepted = TypeAdapter(kind), 0
    for given in [float("inf"), float("nan"), 10**400, *(mangle(example) for _ in range(600))]:
        try:
            value = adapter.validate_python(given)
        except ValidationError:
            continue
        accepted += 1
        assert adapter.validate_json(adapter.dump_json(value)) == pytest.approx(value), given
    assert 0 < accepted < 600


def test_a_host_pattern_matches_by_whole_labels(chance):
    def labels():
        return chance.choices(["a", "b", "ab", "a-b"], k=chance.randint(1, 3))

    outcomes = set()
    for _ in range(1500):
        own, asked, below, port = labels(), labels(), chance.random() < 0.5, chance.choice([None, 80, 443])
        pattern = Pattern.parse("*." * below + ".".join(own) + (f":{port}" if port else ""))
        fits = asked[1:][-len(own) :] == own if below else asked == own
        name = chance.choice([str.upper, str.lower])(".".join(asked)) + chance.choice(["", "."])
        assert pattern.matches(name, 443) == (fits and port != 80)
        outcomes.add((below, fits))
    assert len(outcomes) == 4


def test_a_host_pattern_has_one_spelling(chance, mangle):
    for _ in range(1500):
        with suppress(UsageError):
            pattern = Pattern.parse(
                mangle(chance.choice(["*.Example.org:80", "[::1]:80", "10.0.0.5", "fe80::1"]))
            )
            assert Pattern.parse(str(pattern)) == pattern


def test_yaml_reads_back_what_was_written(any_value):
    for _ in range(300):
        value = {"a": any_value()}
        assert json.dumps(yamlfile.parse(yamlfile.dump(value), PATH)) == json.dumps(value)


def test_mangled_yaml_is_read_or_refused_by_name(chance, mangle):
    examples = [
        "a: [1_0, 2.5, {b: ~}]\nc: |\n  d\n",
        'a: "\\U0001F600 \\x41"',
        "a: !!int 1\nb: !!float 2",
        "- !!set {a}",
    ]
    refusals = []
    for _ in range(600):
        try:
            yamlfile.parse(mangle(chance.choice(examples)), PATH)
        except MalformedInput as error:
            refusals.append(str(error))
    assert refusals
    assert all(message.startswith("given") for message in refusals)


@pytest.mark.parametrize(
    ("ours", "library", "example"),
    [
        (parse_json, json.loads, '[{"a": [1, -2.5e3, "x\\n"], "bb": null}]'),
        (parse_toml, tomllib.loads, '[a.b]\nc."d" = [1, {e = 2.5}]\nf = 2027-01-02\n'),
    ],
    ids=["json", "toml"],
)
def test_we_refuse_just_what_the_library_does(mangle, ours, library, example):
    for _ in range(600):
        text = mangle(example)
        try:
            expected = library(text)
        except ValueError:
            with pytest.raises(MalformedInput, match=r"^given"):
                ours(text, PATH)
        else:
            assert repr(ours(text, PATH)) == repr(expected)


def test_a_grid_fills_its_blanks_with_every_point_once(chance, any_text):
    for _ in range(60):
        low, step, count = chance.randint(-9, 9), chance.randint(1, 4), chance.randint(2, 5)
        words = list({any_text() + chance.choice(["", "{{N}}", r"\1"]) for _ in range(3)})
        parent = Hypothesis(
            id="grid",
            description="A grid of two parameters.",
            treatment={"files": {"a": "{{ WORD }}|{{N}}|{{OTHER}}"}},
            scenarios={"id": "main", "command": ["true"]},
            metrics="score",
            space={"WORD": words, "N": {"min": low, "max": low + step * count - 1, "step": step}},
        )
        variants = space.expand([parent], [parent], n=None, seed=0).items
        points = itertools.product(words, range(low, low + step * count, step))
        assert [v.treatment.files["a"] for v in variants] == [f"{w}|{n}|{{{{OTHER}}}}" for w, n in points]
        assert len({v.id for v in variants if fields.is_id(v.id)}) == len(variants)


def test_a_range_is_refused_or_its_points_rise_within_it(chance):
    numbers = [0, 1, 3, 1000, -7, 0.1, 0.3, 2.5, 1e-9, 1e-320, 1e308, -1e308, 10**400]
    accepted = 0
    for _ in range(2000):
        low, high, step = chance.choices(numbers, k=3)
        given = {"min": low, "max": high} | chance.choice([{}, {"log": True}, {"step": step}])
        try:
            dimension = Dimension.model_validate(given)
        except ValidationError:
            continue
        accepted += 1
        shares = [0, *sorted(chance.random() for _ in range(3)), 0.999999]
        points = [low, *(json.loads(space.quantile(dimension, share)) for share in shares), high]
        assert points == sorted(points), given
    assert accepted > 100


def test_a_mangled_reference_to_a_run_gets_our_own_error(chance, mangle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job").mkdir()
    for _ in range(300):
        typed = mangle(chance.choice(["job#2", "@baseline", "20270102-0924", "~no-user#1"]))
        with pytest.raises(ResearchError):
            stored.find(typed.replace("\0", ""), Results(tmp_path / "results"))  # No argument holds a NUL.
