import pytest

from research import Results
from research.bench.report import page as pages
from research.bench.report import tables
from research.bench.scores.diff import diff
from research.bench.scores.score import score
from tests.bench.made_up import leak, numbered, run_of, store

MARKUP = "<img src=x>[a](b)|\x1b[31m"


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path)


def test_the_page_has_scores_failures_taint_and_cost(results):
    crash = {"status": "agent-error", "error": "exited with 3", "output": "No space left", "cost_usd": 1.5}
    store(results, run_of({"d/x": [1, crash], "e/y": [leak(), 1]}), agent={"kind": "command"})
    page = pages.render(results, "run")
    for part in (
        "75.0% on 2 tasks",
        "<svg",
        "exited with 3",
        "No space left",
        "npm install answers",
        "$1.50",
    ):
        assert part in page
    assert "seal-of-run" in page
    assert 'id="diff"' not in page


def test_the_diff_is_against_the_last_finished_run_on_the_same_tasks(results):
    tasks = numbered(*[[0]] * 6)
    store(results, run_of(tasks, "1-older"))
    store(results, run_of(tasks, "2-wanted"), agent={"kind": "nop"})
    store(results, run_of(tasks, "3-interrupted"), "interrupted")
    store(results, run_of(tasks, "4-edited", content="other"))
    store(results, run_of(numbered(*[[1]] * 6), "5-this"), agent={"kind": "oracle"})
    store(results, run_of(tasks, "6-later"))
    page = pages.render(results, "5-this")
    assert "<dt>A</dt><dd>2-wanted" in page
    assert "B is better than A" in page
    assert "agent.kind was" in page
    (results.path / "_runs/2-wanted/frozen.json").write_text("{")
    assert "Not compared with an earlier benchmark" in pages.render(results, "5-this")


def test_text_stays_text():
    crash = {"status": "agent-error", "error": MARKUP, "output": MARKUP}
    a, b = (
        run_of(
            {f"{MARKUP}/x": [{"rewards": {MARKUP: n, "b": 1}}, crash], "d/y": [n, n]},
            MARKUP,
            sealed={MARKUP: n},
        )
        for n in (0, 1)
    )
    scored, compared = score(a, against={MARKUP + "!": 0.5}), diff(a, b)
    for page in (pages.score_page(a, scored, diff=compared), pages.diff_page(compared)):
        assert "&lt;img src=x&gt;" in page
        assert "<img" not in page
        assert "\x1b" not in page
    for view in (tables.score(scored), tables.diff(compared)):
        assert r"\<img src=x\>\[a\](b)\|" in view.markdown()
        assert "[a](b)" not in view.markdown()


def test_many_tasks_give_a_small_page_that_keeps_rare_errors():
    wrong = {"rewards": {"reward": 0}, "output": "x" * 4000}
    run = run_of(numbered(*[[wrong], [1]] * 150) | {"z/last": [{"status": "agent-timeout", "output": "zzz"}]})
    page = pages.score_page(run, score(run))
    assert 'class="spread"' in page
    assert "zzz" in page
    assert "101 more failures" in page
    assert len(page) < 400_000


def test_a_run_that_has_not_begun_has_a_page(results):
    store(results, run_of(numbered(*[["unfinished"]] * 50)), "interrupted")
    assert "no score" in pages.render(results, "run")
