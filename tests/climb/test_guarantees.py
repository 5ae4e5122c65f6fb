"""Roads by which luck, held-out data or a slow program could get through."""

import runpy
import threading
import time

import pytest

from research import Budget, Climber, Problem
from research.climb import Action, Node, State
from research.climb.hidden_scorers import without_scorers
from research.climb.identity import identity
from research.climb.repeats import is_doubtful
from research.climb.scorer import Scorer
from research.errors import Cancelled, UsageError
from research.stats.series import score_in
from tests.climb.kit import add_one, number, one_draft, problem, program, scripted


def test_the_cases_that_chose_the_best_do_not_confirm_it():
    cases = [str(case) for case in range(90)]
    seen = {case for case in cases if score_in({c: float(c == case) for c in cases}, "screen")}
    memorised = problem(score=lambda run: {c: number(run) * (c in seen) for c in cases}, baseline=program(0))
    climber = one_draft().search(memorised, Budget(evaluations=15), agent=add_one)
    assert (climber.best.val_score, climber.result.score, climber.result.verdict) == (3, 0, "neutral")


def journal(*nodes):
    state = State()
    for parent, scores in nodes:
        status = "ok" if scores else "failed"
        state.add(Node(f"n{len(state.nodes) + 1}", "improve", parent, status=status, scores=scores))
    state.estimate()
    return state


def test_a_repaired_programs_luck_is_discounted_too():
    state = journal((None, (-1, 1, -1, 1)), ("n1", (3,)), ("n1", ()), ("n3", (3,)))
    assert state.node("n4").val_score == pytest.approx(state.node("n2").val_score)


def test_a_best_that_is_long_unbeaten_or_coarse_is_checked():
    late = [(None, (0, 0)), ("n1", (99,)), *(("n2", (score,)) for score in range(16))]
    assert [is_doubtful(s, s.ranked[0]) for s in (journal(*late[:-1]), journal(*late))] == [False, True]
    coarse = [journal((None, (1,) * runs), *[("n1", (0,))] * 30) for runs in (2, 5)]
    assert [is_doubtful(s, s.ranked[0]) for s in coarse] == [True, False]


def repository(lab, score="$(cat value)", direction="higher-is-better", **more):
    lab.commit(
        **{
            "bench.sh": f'echo "{{\\"score\\": $(({score}))}}"',
            "value": "0",
            "data/dev": "1",
            "data/test": "2",
        }
    )
    scenario = {"id": "main", "command": ["sh", "bench.sh"], "direction": direction}
    return Problem("repo", workspace=".", scenarios=[scenario], metrics=["score"], mutable=["value"], **more)


def raise_value(prompt, workdir):
    (workdir / "value").write_text(str(int((workdir / "value").read_text()) + 1))


def test_held_out_data_cannot_lie_in_the_searchs_data(lab):
    with pytest.raises(UsageError, match="holds the held-out"):
        Climber().start(repository(lab, data=["data"], holdout={"data": ["data/test"]}), agent=raise_value)


def test_held_out_data_adds_to_the_searchs_data(lab):
    score = "$(cat value) + $(cat data/dev) + $(cat data/test || echo 0)"
    both = repository(lab, score, data=["data/dev"], holdout={"data": ["data/test"]})
    climber = Climber().search(both, Budget(evaluations=15), agent=raise_value)
    assert (climber.best.val_score, climber.result.score, climber.result.verdict) == (4, 6, "winner")


def test_a_metric_that_may_be_negated_names_no_winner(lab):
    negated = repository(lab, "-1 - $(cat value)", "lower-is-better")
    result = Climber().search(negated, Budget(evaluations=15), agent=raise_value).result
    assert (result.verdict, "negated" in result.reason) == ("insufficient-data", True)


def test_several_scenarios_are_scored_on_the_searchs_scale(lab):
    both = repository(lab, "10 + $(cat value)")
    both.keys["scenarios"].append(both.keys["scenarios"][0] | {"id": "other"})
    climber = Climber().search(both, Budget(evaluations=15), agent=raise_value)
    assert climber.result.score == pytest.approx(1.3) == climber.history[-1].val_score


def test_the_baseline_comes_before_an_action_of_ones_own():
    climber = Climber().start(problem(baseline=program(0)), agent=add_one)
    assert climber.run(Action("draft")).id == "n2"
    assert climber.state.nodes[0].operator == "baseline"


def test_an_installed_scorer_is_hidden_with_its_whole_package(lab):
    for name in ("__init__.py", "scoring/__init__.py"):
        path = lab.file(f"packages/mine/{name}", "def score(run_dir): return 0")
    pinned = Climber().start(problem(), agent=add_one)._last.pinned_problem.for_search
    runtime = pinned.runtime.model_copy(update={"site_packages": (str(lab.root / "packages"),)})
    installed = problem(score=runpy.run_path(str(path))["score"])
    hidden = without_scorers(pinned.model_copy(update={"runtime": runtime}), installed).mounts
    assert list(hidden) == [str(lab.root / "packages" / "mine")]


def test_the_wall_clock_ends_a_hanging_agent_and_a_slow_program():
    over = threading.Event()
    node = Climber().start(problem(), Budget("1.5s"), agent=lambda *_: over.wait(600)).step()
    over.set()
    assert "did not finish" in node.error
    slow = scripted("import time; time.sleep(600)")
    node = Climber().start(problem(time_limit_s=600), Budget("1.5s"), agent=slow).step()
    assert "the search's time ended" in node.error


def test_transport_errors_do_not_use_up_the_budget():
    climber = Climber().start(problem(), agent=scripted(*(f"exit(75) # {n}" for n in range(9))))
    assert [node.status for node in iter(climber.step, None)] == ["transport-error"] * 3


def test_closing_a_scorer_blames_no_solution(tmp_path):
    scorer = Scorer(lambda folder: ((folder / "began").touch(), time.sleep(600)), 600)

    def interrupt():
        while not (tmp_path / "began").exists():
            time.sleep(0.01)
        scorer.close()

    threading.Thread(target=interrupt, daemon=True).start()
    for _ in range(2):
        with pytest.raises(Cancelled):
            scorer(tmp_path)


def test_a_scorer_is_another_once_its_constant_or_helper_is():
    def scorer(target, power):
        exec(
            f"T = {target}\ndef loss(x): return (x - T) ** {power}\nscore = lambda run: loss(run)",
            names := {},
        )
        return identity(names["score"])

    assert scorer(7, 2) == scorer(7, 2)
    assert scorer(8, 2) != scorer(7, 2) != scorer(7, 4)
