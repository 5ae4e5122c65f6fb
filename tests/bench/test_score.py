import json

import pytest
from click.testing import CliRunner
from scipy.stats import binomtest

from research import Results
from research.bench.report import tables, words
from research.bench.scores.score import score
from research.bench.scores.score_models import Score
from research.cli import score as commands
from research.errors import UsageError
from tests.bench.made_up import leak, numbered, run_of, store


def rewards(**given):
    return {"rewards": given}


def test_the_total_is_the_mean_of_dataset_means():
    found = score(run_of({"a/x": [1, 1, 0, 0], "b/x": [1] * 4, "b/y": [1, 0, 0, 0], "b/z": [0] * 4}))
    assert [one.pass_at_1.value for one in found.datasets] == pytest.approx([0.5, 1.25 / 3])
    assert found.total.pass_at_1.value == pytest.approx((0.5 + 1.25 / 3) / 2)
    assert found.total.pass_at_k[4].value == pytest.approx((1 + 2 / 3) / 2)
    assert found.tasks[2].interval == pytest.approx(tuple(binomtest(1, 4).proportion_ci(method="wilson")))
    assert found.complete
    assert not found.warnings
    assert Score.model_validate_json(found.model_dump_json()) == found


def test_no_variation_gives_no_certainty():
    assert score(run_of(numbered(*[[1] * 5] * 6))).total.pass_at_1.interval == pytest.approx(
        (0.541, 1), abs=1e-3
    )
    assert score(run_of(numbered(*[[0] * 5] * 6))).total.pass_at_1.interval == pytest.approx(
        (0, 0.459), abs=1e-3
    )


def test_the_order_of_tasks_changes_nothing():
    outcomes = numbered([1, 0], [1, 1], [0, 0]) | numbered([1, 0], [0, 0], dataset="e")
    assert score(run_of(outcomes)).total == score(run_of(dict(reversed(outcomes.items())))).total


def test_copies_of_a_query_do_not_narrow_the_interval():
    single = numbered([1], [0], [1], [1])
    copied = {task: [rewards(**dict.fromkeys("abcdefgh", own[0]))] for task, own in single.items()}
    assert score(run_of(copied)).total.pass_at_1 == score(run_of(single)).total.pass_at_1


def test_a_failed_attempt_fails_every_query():
    late = {"status": "agent-timeout", "rewards": {"a": 1, "b": 1}}
    found = score(run_of({"d/x": [rewards(a=1, b=0), "agent-error", late, "verifier-error"]}))
    assert [(q.name, q.passes, q.n) for q in found.tasks[0].queries] == [("a", 1, 4), ("b", 0, 4)]
    assert found.tasks[0].interval is None
    assert "despite a passing reward" in found.warnings[0]


def test_crashing_is_no_better_than_failing_when_it_hides_the_queries():
    wrong, right = rewards(a=0, b=0, c=0, d=0), rewards(a=1, b=1)
    crashed = score(run_of({"d/x": ["agent-error"], "d/y": [right]})).total
    failed = score(run_of({"d/x": [wrong], "d/y": [right]})).total
    assert crashed.pass_at_1 == failed.pass_at_1
    assert (failed.pass_at_1.value, failed.by_query) == pytest.approx((0.5, 1 / 3))


@pytest.mark.parametrize("second", [rewards(a=1), rewards(a=1, b=float("nan"))])
def test_a_missing_reward_fails_its_query(second):
    found = score(run_of({"d/x": [rewards(a=1, b=1), second]}))
    assert (found.total.pass_at_1.value, found.total.mean_reward) == (0.75, 0.75)
    assert "lack a reward" in found.warnings[0]


def test_fractional_rewards_pass_from_the_threshold():
    run = run_of({"d/x": [1, 0.8, 0.2, "agent-error"]})
    assert [score(run, threshold=t).total.pass_at_1.value for t in (1, 0.8, 0)] == [0.25, 0.5, 0.75]
    assert score(run).total.mean_reward == 0.5


def test_what_has_no_answer_is_in_no_denominator_but_in_view():
    found = score(run_of({"d/x": [1, "transport-error", "unfinished", 0]}, lost=2), k=[2, 3])
    assert (found.tasks[0].n, found.total.pass_at_1.value, found.complete) == (2, 0.5, False)
    assert found.tasks[0].pass_at_k == {2: 1.0, 3: None}
    assert "pass@3 leaves out 1 task" in found.warnings[0]
    assert "1 transport-error, 1 unfinished" in words.summary(found)
    assert "Made again after a transport error: 2" in tables.score(found).markdown()


def test_a_dataset_with_no_answer_does_not_silently_raise_the_total():
    easy = numbered(*[[1]] * 30)
    found = score(run_of(easy | numbered(*[["transport-error"]] * 3, dataset="hard")), against={"old": 0.6})
    total, if_failed = found.total.pass_at_1, score(run_of(easy | numbered(*[[0]] * 3, dataset="hard")))
    assert (total.value, total.at_least, total.at_most) == (1, 0.5, 1)
    assert total.interval[0] == if_failed.total.pass_at_1.interval[0]
    assert found.against[0].verdict == "consistent"
    assert "on 30 of 33 tasks" in words.summary(found)
    assert "hard/t0" in found.warnings[0]


def test_a_run_with_no_answer_has_no_score():
    found = score(run_of(numbered(["unfinished"] * 2, ["transport-error"] * 2)), against={"x": 0.5})
    assert (found.total.pass_at_1.value, found.total.pass_at_1.interval) == (None, (0, 1))
    assert "no score" in tables.score(found).markdown()


def test_taint_is_shown_and_also_counted_as_failure():
    untraced = {"rewards": {"reward": 1}, "trajectory": None}
    found = score(run_of({"d/x": [1, leak()], "d/y": [untraced, 1]}))
    assert [(task.tainted, task.untraced) for task in found.tasks] == [((2,), ()), ((), (1,))]
    assert (found.total.pass_at_1.value, found.tainted_as_failures.value) == (1, 0.75)
    shown = tables.score(found).markdown()
    assert "npm install answers" in shown
    assert "counted as failed, pass@\u200b1 is 75.0%" in shown


def test_constants_are_compared_with_the_interval():
    run = run_of(numbered(*[[1], [0]] * 50) | numbered(*[[1]] * 50, dataset="e"))
    found = score(run, against={"low": 0.5, "near": 0.74, "high": 0.9, "e": 0.9}).against
    assert [(one.dataset, one.verdict) for one in found] == [
        (None, "above"),
        (None, "consistent"),
        (None, "below"),
        ("e", "above"),
    ]
    assert found[0].difference == 0.25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 3}, "from 1 to 2"),
        ({"against": {"paper": 57.7}}, "Write 57.7%"),
        ({"against": {"paper": float("nan")}}, "from 0 to 1"),
        ({"alpha": 0.95}, "--alpha"),
        ({"threshold": float("nan")}, "--threshold"),
    ],
)
def test_senseless_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        score(run_of({"d/x": [1, 0]}), **options)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store(Results(tmp_path / "out"), run_of(numbered([1, 0, 0], [1, 1, 1])))

    def command(*arguments):
        return CliRunner().invoke(commands.score, ["--results-dir", "out", *arguments])

    constants = ["--against-constant", "a=b = 57.7 %", "--against-constant=old=.25"]
    found = json.loads(command("-k", "2", *constants, "--report", "page.html").stdout)
    assert [(one["name"], one["value"]) for one in found["against"]] == [("a=b", 0.577), ("old", 0.25)]
    assert found["total"]["pass_at_k"]["2"]["value"] == pytest.approx(5 / 6)
    assert "57.7%" in (tmp_path / "page.html").read_text()
    assert "66.7% on 2 tasks" in command("run", "--format", "table").stdout
    for wrong in ("0.5", "paper=", "paper=0,5", "=0.5"):
        assert "is not like paper=0.577" in command("--against-constant", wrong).stderr
    assert "two values" in command("--against-constant", "a=0.1", "--against-constant", "a=0.2").stderr
