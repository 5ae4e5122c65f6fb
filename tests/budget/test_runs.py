import json

import pytest

from research import OverBudget
from research.budget.ledger import Ledger
from research.spec.project import Project

PAID = 'echo "{\\"score\\": ${SCORE:-100}, \\"cost_usd\\": 0.1}"'


def spent(lab):
    project = Project.locate(lab.queue)
    total, reserved, _ = Ledger(project.ledger, project.budget).totals()
    assert not any(reserved)
    return total


def test_a_sweep_stops_within_the_runs_exits_22_and_continues_later(lab):
    lab.write(lab.entry("better", 150), lab.entry("worse", 50))
    lab.file("research.toml", "[budget]\nruns = 12\n")
    done = lab.cli("sweep")
    assert done.returncode == 22
    assert "The budget of 12 runs" in done.stderr
    assert "insufficient-data" in {verdict["verdict"] for verdict in json.loads(done.stdout)}
    assert spent(lab).runs == len(lab.reps()) <= 12

    lab.file("research.toml", "[budget]\nruns = 100\n")
    assert lab.run()["better"].provenance.attempt == 1
    lab.file("research.toml", "[budget]\nruns = 0\n")
    assert lab.run()["better"].verdict == "winner"  # Nothing is left to do, so nothing is refused.


def test_a_scenarios_own_cost_counts_and_is_never_passed(lab):
    lab.write(lab.entry("better", 150, script=PAID))
    lab.file("research.toml", "[budget]\nusd = 0.75\n")
    with pytest.raises(OverBudget, match=r"budget of \$0.75") as caught:
        lab.run(jobs=2)
    assert [verdict.verdict for verdict in caught.value.results] == ["insufficient-data"]
    assert 0.2 <= spent(lab).usd == pytest.approx(sum(row["cost_usd"] for row in lab.reps()))
    assert spent(lab).usd <= 0.75


def test_a_run_that_dies_before_it_reports_counts_as_the_estimate(lab):
    lab.write(lab.entry("crash", script=f'[ -z "$NAME" ] && {PAID}'))
    lab.file("research.toml", "[budget]\nrunUsd = 0.5\n")
    assert lab.run()["crash"].verdict == "failed"
    assert spent(lab).usd == pytest.approx(sum(row["cost_usd"] or 0.5 for row in lab.reps()))


def test_a_declared_cost_is_checked_before_the_first_run(lab):
    lab.write(lab.entry("better", 150, script=PAID))
    lab.file("research.toml", "[budget]\nrunUsd = 0.5\n")
    with pytest.raises(OverBudget, match=r"cap of \$0.40 for this sweep"):
        lab.run(max_usd=0.4)
    assert not lab.reps()


def test_max_runs_within_a_budget_is_no_refusal(lab):
    lab.write(lab.entry("better", 150))
    lab.file("research.toml", "[budget]\nruns = 100\n")
    assert lab.run(max_runs=4)["better"].verdict == "insufficient-data"


def test_a_cheap_first_run_does_not_hide_what_another_arm_cost_before(lab):
    script = 'echo "{\\"score\\": 1, \\"cost_usd\\": ${COST:-0.01}}"'
    lab.write(lab.entry("dear", script=script, treatment={"env": {"COST": 1}}))
    lab.run(max_runs=2)
    for seed in range(4):  # Some start with the baseline.
        with pytest.raises(OverBudget):
            lab.run(fresh=True, seed=seed, max_usd=1.5, jobs=2)
        assert sum(row["cost_usd"] for row in lab.reps()) <= 1.5
