"""Which cap holds for a search, and what a continued one is charged."""

from contextlib import closing

import pytest

from research import ResearchError, flows
from research.budget.ledger import Ledger
from research.climb.identity import identity
from research.climb.options import ClimbOptions
from research.climb.request import from_options
from research.climb.search import Search
from research.flows.runtime.study import Study
from research.spec.project import Project

PROBLEM = """
from research import Problem
from tests.climb.kit import add_one, number, program
problem = Problem("count", score=number, output="out", description="Count up.", baseline=program(1))
"""


@pytest.mark.parametrize(
    ("tables", "flag", "cap"),
    [
        ("[sweep]\nmaxUsd = 50\n[climb]\nmaxUsd = 1", None, 1),
        ("[sweep]\nmaxUsd = 1\n[climb]\nmaxUsd = 50", None, 50),
        ("[sweep]\nmaxUsd = 50\n[climb]\nmaxUsd = 1", 7, 7),
        ("[sweep]\nmaxUsd = 50", None, 50),
    ],
)
def test_a_flag_comes_before_the_climb_table_and_that_before_the_sweeps(lab, tables, flag, cap):
    lab.file("research.toml", tables.replace("[sweep]", "[sweep]\nseed = 1\nfresh = true\ndask = 'absent'"))
    request = from_options(ClimbOptions.parse({"problem": "pack-circles", "max_usd": flag}))
    options = request.project.options
    assert (options.seed, options.fresh, options.dask) == (None, False, None)
    with Study("climb", request.project, request.cap, watch=False) as study:
        assert study.account.left().usd == cap
        assert request.budget.cost_usd in (None, cap)


@pytest.mark.parametrize("stopped_at", ["baseline", "improve"])
def test_a_run_from_the_task_cache_is_not_charged_again(lab, monkeypatch, stopped_at):
    lab.file("problem.py", PROBLEM)
    run = Search.run

    def run_and_stop(search, node, *arguments):
        results = run(search, node, *arguments)
        if node.operator == stopped_at:
            raise ResearchError("Stopped before the run was stored.")
        return results

    with monkeypatch.context() as broken:
        broken.setattr(Search, "run", run_and_stop)
        with pytest.raises(ResearchError, match="Stopped before"):
            flows.climb("problem.py", agent="problem.py:add_one", evaluations=4)
    flows.climb("problem.py", agent="problem.py:add_one", evaluations=4)
    project = Project.locate()
    with closing(Ledger(project.ledger, project.budget)) as ledger:
        assert ledger.totals()[0].runs == len(lab.reps()) > 0
    assert len(lab.results.run_ids()) == 1


def test_the_gate_of_a_program_seen_before_is_a_cache_hit(lab, api, wait_until):
    lab.file("problem.py", PROBLEM)
    for _ in range(2):
        flows.climb("problem.py", agent="problem.py:add_one", evaluations=2)
    only = {"flow_runs": {"id": {"any_": [lab.results.manifest().flow_run_id]}}}
    wait_until(lambda: any(run["name"].startswith("judge") for run in api.find("task_runs", **only)))
    gates = [run for run in api.find("task_runs", **only) if run["name"].startswith("static-gate")]
    assert {run["state_name"] for run in gates} == {"Cached"}


@pytest.mark.parametrize(
    "value", ["[1, N]", "{'a': (N,)}", "{0, N}", "b'N'", "array('d', [N])", "'x' * 20_000 + 'N'"]
)
def test_a_scorer_is_another_if_a_value_that_it_uses_is(value):
    def scorer(number):
        names = {"__name__": "problem"}
        exec(f"from array import array\nV = {value.replace('N', number)}\ndef score(_): return V", names)
        return identity(names["score"])

    assert scorer("1") == scorer("1") != scorer("2")
