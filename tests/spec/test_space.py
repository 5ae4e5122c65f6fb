import json

import pytest

from research import Hypothesis
from research.flows import propose
from research.spec.space import expand


def variants(lab, space, n=None, **more):
    parent = Hypothesis.model_validate(lab.entry("base", treatment={}, space=space) | more)
    return expand([parent], [parent], n=n, seed=0)


def test_a_small_grid_is_taken_whole_without_the_baseline(lab):
    found = variants(
        lab, {"MODE": ["a", "b"], "N": {"min": 1, "max": 3}}, baseline={"env": {"MODE": "a", "N": 1}}
    )
    assert [v.id for v in found.items] == [f"base-mode-{m}-n-{n}" for m in "ab" for n in (1, 2, 3)][1:]
    assert found.refused == 1


def test_placeholders_fill_files_and_set_no_variable(lab):
    treatment = {"files": {"c.py": "X = {{ X }}; y = '{{other}}'"}, "env": {"FLAGS": "-O{{LEVEL}}"}}
    (found,) = variants(lab, {"X": [1.5], "LEVEL": [2], "FREE": ["yes"]}, treatment=treatment).items
    assert found.treatment.files == {"c.py": "X = 1.5; y = '{{other}}'"}
    assert found.treatment.env == {"FLAGS": "-O2", "FREE": "yes"}


def test_samples_spread_over_their_ranges(lab):
    space = {
        "RATE": {"min": 1e-5, "max": 0.1, "log": True},
        "N": {"min": 0, "max": 10**9},
        "P": {"min": 0, "max": 1, "step": 0.25},
    }
    found = variants(lab, space, n=32).items
    rates = [float(v.treatment.env["RATE"]) for v in found]
    assert [sum(10.0**e <= rate < 10.0 ** (e + 1) for rate in rates) for e in range(-5, -1)] == [8, 8, 8, 8]
    assert all(v.treatment.env["N"].isdigit() for v in found)
    assert {v.treatment.env["P"] for v in found} == {"0", "0.25", "0.5", "0.75", "1"}
    assert len(variants(lab, space).items) == 16


def test_values_that_make_the_same_id_stay_apart(lab):
    found = variants(lab, {"X": ["-1", "1", "+1", "x" * 300]}).items
    assert len({v.id for v in found}) == 4
    assert max(len(v.id) for v in found) <= 100


def test_propose_goes_on_until_the_space_is_used_up(lab):
    lab.write({"id": "broken"}, lab.entry("base", treatment={}, space={"SCORE": [50, 150, 200, 300, 400]}))
    before = lab.queue.read_text()
    first, second = propose(lab.queue, n_proposals=3), propose(lab.queue, n_proposals=3)
    assert (len(first.appended), len(second.appended), second.rejected) == (3, 2, 3)
    assert lab.queue.read_text().startswith(before.removesuffix("\n]"))
    assert all(
        Hypothesis.model_validate(entry).parent == "base" for entry in json.loads(lab.queue.read_text())[2:]
    )

    done = lab.cli("propose", "-n", "1")
    assert (done.returncode, json.loads(done.stdout)) == (1, {"appended": [], "rejected": 5})
    assert set(lab.run()) == {*first.appended, *second.appended, "broken"}


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        ({"min": -0.3, "max": 0.1, "step": 0.1}, ["-0.3", "-0.2", "-0.1", "0", "0.1"]),
        ({"min": -1, "max": 0, "step": 1 / 3}, ["-1", "-0.666666666667", "-0.333333333333", "0"]),
        ({"min": 1e12, "max": 1e12 + 1, "step": 0.5}, ["1e+12", "1000000000000.5", "1000000000001.0"]),
        ({"min": 0, "max": 2 * 10**18 - 1, "step": 10**18}, ["0", str(10**18)]),
    ],
)
def test_a_stepped_range_holds_the_numbers_as_they_were_written(lab, span, expected):
    assert [v.treatment.env["B"] for v in variants(lab, {"B": span}).items] == expected
