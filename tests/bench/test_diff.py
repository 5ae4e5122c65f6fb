import json

import pytest
from click.testing import CliRunner
from scipy.stats import binomtest, fisher_exact

from research import Results
from research.bench.report import tables, words
from research.bench.scores.diff import diff
from research.bench.scores.diff_models import BenchDiff
from research.cli import score as commands
from research.errors import ResearchError
from tests.bench.made_up import leak, numbered, run_of, store


def compare(a, b, **options):
    return diff(run_of(numbered(*a), "a"), run_of(numbered(*b), "b"), **options)


def test_single_attempts_are_decided_as_mcnemar_would():
    a, b = [[0]] * 12 + [[1]] * 3 + [[1]] * 10, [[1]] * 12 + [[0]] * 3 + [[1]] * 10
    found, exact = compare(a, b), binomtest(12, 15).pvalue
    assert (found.mcnemar.better, found.mcnemar.worse, found.mcnemar.tied) == (12, 3, 10)
    assert found.mcnemar.p_value == pytest.approx(exact)
    assert found.p_value == pytest.approx(exact, rel=0.15)
    assert (found.verdict, found.difference.value) == ("better", pytest.approx(9 / 25))
    assert (found.a.pass_at_1, found.b.pass_at_1) == (13 / 25, 22 / 25)
    assert BenchDiff.model_validate_json(found.model_dump_json()) == found
    assert "This benchmark is better than the baseline a" in words.against_baseline(found)
    back = compare(b, a)
    assert (back.verdict, back.p_value) == ("worse", found.p_value)


def test_many_attempts_at_one_task_show_that_task_and_no_more():
    found = compare([[0] * 20] + [[1] * 20] * 9, [[1] * 20] * 10)
    assert found.verdict == "not-shown"
    assert [task.verdict for task in found.tasks] == ["better"] + ["not-shown"] * 9
    assert found.tasks[0].p_adjusted == pytest.approx(10 * fisher_exact([[0, 20], [20, 0]]).pvalue)


def test_winning_on_most_tasks_is_not_a_better_mean():
    found = compare([[0] * 10] * 20 + [[1] * 10] * 2, [[1] + [0] * 9] * 20 + [[0] * 10] * 2)
    assert found.mcnemar.p_value < 0.001
    assert (found.verdict, found.difference.value) == ("not-shown", pytest.approx(0))


def test_unequal_attempts_do_not_tilt_mcnemar():
    found = compare([[0]] * 8 + [[1]] * 2, [[0, 1, 0, 0, 0]] * 8 + [[1, 0, 0, 0, 0]] * 2)
    assert (found.mcnemar.tied, found.difference.value) == (10, pytest.approx(0))


def test_queries_that_only_one_run_names_are_failed_by_the_other():
    found = compare([["agent-error"] * 6], [[{"rewards": {"x": 1, "y": 0}}] * 6]).tasks[0]
    assert [(q.name, q.passes_a, q.passes_b) for q in found.queries] == [("x", 0, 6), ("y", 0, 0)]
    assert found.p_value == pytest.approx(2 * fisher_exact([[0, 6], [6, 0]]).pvalue)


def test_queries_that_trade_places_are_mixed():
    found = compare([[{"rewards": {"x": 1, "y": 0}}] * 6], [[{"rewards": {"x": 0, "y": 1}}] * 6])
    assert (found.tasks[0].difference, found.tasks[0].verdict) == (0, "mixed")


def test_losing_the_tasks_that_it_would_fail_wins_nothing():
    a = [[0]] * 8 + [[1]] * 8
    found = compare(a, [[1]] * 8 + [["transport-error"]] * 8)
    assert (found.difference.value, found.difference.at_least, found.difference.at_most) == (1, 0, 0.5)
    assert found.verdict == "not-shown"
    assert "8 of 16 tasks" in found.warnings[0]
    with pytest.raises(ResearchError, match="No task has an answer in both"):
        compare([[1]], [["unfinished"]])


def test_a_gain_that_is_tainted_says_so():
    found = compare([[0]] * 8, [[leak()]] * 8)
    assert (found.b.n_tainted, found.difference.value, found.tainted_as_failures.value) == (8, 1, 0)
    assert "does not hold" in found.warnings[0]
    assert "With tainted attempts counted as failed, the difference is 0" in tables.diff(found).markdown()


def test_different_tasks_are_refused_by_name():
    a = run_of({"d/both": [1], "d/old": [1]}, "a")
    with pytest.raises(
        ResearchError, match=r"Only in a: d/old\. Only in b: d/new\. With different files: d/both"
    ):
        diff(a, run_of({"d/both": [1], "d/new": [1]}, "b", content="edited"))
    same = {"d/old": [0], "d/both": [1]}
    assert diff(a, run_of(same, "b", content=None)).difference.value == -0.5
    assert "matched by name" in diff(a, run_of(same, "b", content="other", source="harbor")).warnings[0]


def test_the_command_lists_what_differs_between_the_seals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = Results(tmp_path / "out")
    store(results, run_of(numbered(*[[0]] * 6), "first"), agent={"kind": "nop"})
    store(results, run_of(numbered(*[[1]] * 6), "second"), agent={"kind": "oracle"})

    def command(*arguments):
        return CliRunner().invoke(commands.diff, ["fir", "sec", "--results-dir", "out", *arguments]).stdout

    found = json.loads(command("--report", "diff.html"))
    assert (found["verdict"], found["sealed"]) == (
        "better",
        [{"path": "agent.kind", "old": "nop", "new": "oracle"}],
    )
    assert command("--report", "-") == (tmp_path / "diff.html").read_text()
    assert 'agent.kind was "nop" and is "oracle"' in command("--format", "table")
    assert "not shown to differ" in command("--format", "markdown", "--alpha", "0.01")
