"""What users get wrong, and what they are told."""

import itertools
import threading
from pathlib import Path

import numpy as np
import pytest

from research import Budget, Climber, Problem, ResearchError, flows
from research.climb import Action, Attempt, Best, Operator, OperatorPolicy, SelectorPolicy, Tuner
from research.errors import UsageError
from tests.climb.kit import add_one, one_draft, problem, program, scripted


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Problem("absent"), "no bundled problem"),
        (lambda: problem(output="../out"), "leaves the workspace"),
        (lambda: problem(baseline=float("nan")), "Give a score"),
        (lambda: Budget(wall_clock="soon"), "wall_clock: must be a time"),
        (lambda: Budget(evaluation=3), "did you mean 'evaluations'"),
        (lambda: Climber(tuner="best"), "subclass of research.climb.Tuner"),
        (lambda: Climber().start(problem()), "no agent"),
        (lambda: Climber().start(problem(time_limit=3), agent=add_one), "unknown key 'time_limit'"),
        (
            lambda: Climber().start(problem(data={"data": Path(__file__).parent}), agent=add_one),
            "holds the scorer",
        ),
        (lambda: Climber().step(), "no search yet"),
    ],
)
def test_mistakes_name_the_fix(mistake, message):
    with pytest.raises(ResearchError, match=message):
        mistake()


def part(base, method, function):
    return type("Mine", (base,), {method: lambda self, *arguments: function(*arguments)})()


def policy(function):
    return {
        "operator_policy": part(
            OperatorPolicy, "propose", lambda s, _: function() if s.nodes else Action("draft")
        )
    }


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (
            {"selector_policy": part(SelectorPolicy, "select", lambda state: state.ranked)},
            "Mine.select returned",
        ),
        (policy(lambda: "improve"), "Mine.propose returned"),
        (policy(lambda: Action("improve")), "needs a node"),
        (policy(lambda: Action("improve", "n1", "n1")), "a tuple of ids"),
        (policy(lambda: Action("baseline")), "no operator 'baseline'"),
        (policy(lambda: Action("measure", "n1")), "Only a node that works"),
        ({"operators": [part(Operator, "prepare", lambda ctx: Attempt(None))]}, "Attempt with a prompt"),
        ({"tuner": part(Tuner, "ask", lambda *_: None)}, "Mine.ask returned None"),
        ({"tuner": part(Tuner, "ask", lambda *_: {"Y": 1})}, "booleans for X"),
    ],
)
def test_a_part_that_returns_something_odd_is_named(parts, message):
    tunable = " # tune: [1, 2]" * ("tuner" in parts)
    agent = scripted("(", *(program(f"{n}{tunable}") for n in range(9)))
    climber = Climber(**parts).start(problem(), agent=agent)
    with pytest.raises(UsageError, match=message):
        [climber.step() for _ in range(9)]


def test_numpy_numbers_are_numbers():
    tuner = part(Tuner, "ask", lambda *_: {"X": np.int64(2)})
    arrays = problem(score=lambda run_dir: np.loadtxt(run_dir / "out"), baseline=np.int64(0))
    climber = one_draft(tuner=tuner).start(arrays, agent=scripted(program("1 # tune: [1, 2]")))
    assert [climber.step().val_score for _ in range(3)] == [1, 1, 2]


def test_the_error_of_one_job_is_not_hidden_by_the_others():
    calls, first = itertools.count(), []

    def select(state):
        first.append(threading.current_thread())
        if threading.current_thread() is max(first, key=lambda thread: thread.name) and next(calls) > 2:
            raise KeyError("mine")
        return state.ranked[0] if state.ranked else None

    selector = part(Best, "select", select)
    with pytest.raises(KeyError, match="mine"):
        Climber(selector).search(
            problem(), Budget(evaluations=99), agent=scripted(*map(program, range(99))), jobs=3
        )


def test_an_error_in_a_named_file_gives_its_line(lab):
    source = (
        "class Mine(Best):\n    def select(self, state):\n        return state.nodse\nmine = Climber(Mine)"
    )
    lab.file("mine.py", f"from research import Climber\nfrom research.climb import Best\n{source}")
    with pytest.raises(ResearchError, match=r"mine\.py, line 5: AttributeError"):
        flows.climb("pack-circles", climber="mine.py")
