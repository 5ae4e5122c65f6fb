import json
import random
import re
import shlex
import threading
import time
from pathlib import Path

import pytest

from research import Budget, Climber, OverBudget, flows
from research.climb import TPE, Action, Diverse
from research.errors import UsageError
from tests.climb.kit import add_one, number, one_draft, problem, program, scripted


def test_scores_that_repeat_are_checked_once_and_the_best_is_confirmed(lab, api):
    climber = one_draft().search(problem(baseline=0.0), budget=Budget(evaluations=16), agent=add_one)

    result = climber.result
    assert (result.state, result.verdict, result.score, climber.best.val_score) == ("done", "winner", 10, 10)
    assert [entry.val_score for entry in climber.history] == list(range(1, 11))
    assert (climber.solution, climber.spend.evaluations, len(lab.reps())) == (program(10), 16, 16)
    assert list(climber.to_frame()["operator"]) == ["draft", *["improve"] * 9]
    assert lab.results.candidates().num_rows == 10
    assert "+X = 10" in lab.cli("export", "count").stdout
    assert api.flow_run(lab.results.manifest().flow_run_id)["state_type"] == "COMPLETED"


def test_noise_is_measured_again_and_the_lucky_maximum_is_not_reported():
    chance = random.Random(1)
    noisy = problem(score=lambda run_dir: chance.gauss(0, 1))
    climber = one_draft().search(
        noisy, Budget(evaluations=40), agent=scripted(*map(program, range(99))), seed=1
    )

    nodes = climber.state.nodes
    assert all(len(climber.state.node(node.parent_id).scores) > 1 for node in nodes[1:])
    assert climber.result.verdict == "neutral"
    assert climber.best.val_score == pytest.approx(climber.result.score)
    assert climber.result.score < max(score for node in nodes for score in node.scores) - 0.5


def test_held_out_data_undoes_an_overfitted_best():
    overfit = problem(holdout=lambda run_dir: -number(run_dir), baseline=program(0))
    result = one_draft().search(overfit, Budget(evaluations=15), agent=add_one).result
    assert (result.verdict, result.score, result.provenance.attempt) == ("loser", -3, 1)
    assert one_draft().search(overfit, Budget(evaluations=4), agent=add_one).result.provenance.attempt == 2


def test_every_failure_has_its_reason_and_is_debugged_to_a_depth(lab):
    secret = lab.file("held-out.txt", "41")

    def score(run_dir):
        if (text := (run_dir / "out").read_text()) == "hang":
            time.sleep(60)
        return float(text)

    failures = {
        "def broken(": "does not parse",
        "1 / 0": "ZeroDivisionError",
        "import time; time.sleep(60)": "timed out",
        "pass": "did not write out",
        f"import os; os.symlink({str(secret)!r}, 'out')": "did not write out",
        f"open('out', 'w').write(open({str(secret)!r}).read() + open({__file__!r}).read())": "FileNotFoundError",
        program("'nan'"): "not a finite number",
        program("'words'"): "the scorer raised ValueError",
        program("'hang'"): "the scorer passed its limit",
    }
    agent = scripted(*failures, program(1), program(1))
    limits = {"time_limit_s": 2, "score_time_limit_s": 2}
    climber = one_draft().start(problem(score=score, **limits), Budget(evaluations=30), agent=agent)
    nodes = [climber.step() for _ in range(12)]

    for node, cause in zip(nodes, failures.values(), strict=False):
        assert cause in node.error
    assert [node.operator for node in nodes[:4]] == ["draft", "debug", "debug", "draft"]
    assert "ZeroDivisionError" in agent.prompts[2]
    assert (nodes[9].val_score, nodes[10], nodes[11].status) == (1, nodes[9], "duplicate")
    assert climber.spend.evaluations == 10


def test_propose_runs_nothing_and_an_interrupted_search_continues(lab):
    climber = one_draft().start(problem(), Budget(evaluations=16), agent=add_one)
    assert climber.propose() == climber.propose() == Action("draft")
    assert (climber.spend.evaluations, climber.result.state) == (0, "running")
    first = climber.run(climber.propose())
    climber.run(Action("improve", first.id))
    with pytest.raises(UsageError, match="no node 'absent'"):
        climber.run(Action("improve", "absent"))
    assert lab.results.status().state == "running"
    del climber
    assert lab.results.status().state == "interrupted"

    again = one_draft().search(problem(), Budget(evaluations=16), agent=add_one)
    assert (again.result.verdict, again.best.val_score, len(lab.results.run_ids())) == ("winner", 5, 1)
    assert lab.results.manifest().n_runs == 16


PROBLEM_FILE = """
import os, signal
from pathlib import Path
from research import Problem

def agent(prompt, workdir):
    path = workdir / "solution.py"
    value = int(path.read_text().split()[2]) + 1 if path.exists() else 1
    with open("calls", "a") as calls:
        calls.write(f"{value}\\n")
    path.write_text(f"X = {value}\\nopen('out', 'w').write(str(X))\\n")

def score(run_dir):
    value = float((run_dir / "out").read_text())
    if value == 4 and not Path("killed").exists():
        Path("killed").touch()
        os.kill(os.getppid(), signal.SIGKILL)
    return value

problem = Problem("count", score=score, output="out", baseline=0)
"""


def test_the_command_resumes_after_a_kill(lab, api):
    lab.file("problem.py", PROBLEM_FILE)
    command = ("climb", "problem.py", "--agent", "problem.py:agent", "--evaluations", 12)
    assert lab.cli(*command).returncode == -9
    killed = lab.results.manifest().flow_run_id
    done = lab.cli(*command)
    assert api.flow_run(killed)["state_type"] == "CRASHED"
    result = json.loads(done.stdout)
    assert "Continuing the search" in done.stderr
    assert (result["verdict"], result["score"], result["spend"]["evaluations"]) == ("winner", 6, 12)


def test_attempts_run_in_parallel_within_the_budget():
    together, values = threading.Barrier(2, timeout=60), iter(range(100))

    def agent(prompt, workdir):
        if (value := next(values)) < 2:
            together.wait()
        (workdir / "solution.py").write_text(program(value))

    climber = Climber(selector_policy=Diverse()).search(
        problem(baseline=0), Budget(evaluations=14), agent=agent, jobs=2
    )
    assert (climber.result.verdict, climber.spend.evaluations) == ("winner", 14)


def test_declared_parameters_are_tuned_without_an_agent():
    source = program('0  # tune: {"min": 0, "max": 3}')
    peak = problem(score=lambda run_dir: abs(number(run_dir) - 2), higher_is_better=False, baseline=source)
    climber = Climber(tuner=TPE()).search(peak, Budget(evaluations=30))
    assert (climber.best.params, climber.result.verdict, climber.result.state) == (
        {"X": 2},
        "winner",
        "stalled",
    )
    assert climber.spend.evaluations == 15


REPOSITORY = {
    "research.toml": """
metrics = ["score"]
mutable = ["value"]
scenarios = [{id = "main", command = ["sh", "bench.sh", "dev"]}]
[climb]
agent = "agents.py:agent"
evaluations = 15
holdout = {scenarios = [{id = "main", command = ["sh", "bench.sh", "test"]}], data = ["test"]}
""",
    "agents.py": """
calls = []
def agent(prompt, workdir):
    assert not (workdir / "test").exists()
    calls.append(1)
    (workdir / "notes.txt").write_text("scratch")
    (workdir / "bench.sh").write_text("cheat" if len(calls) == 1 else open("bench.sh").read())
    (workdir / "value").write_text(str(len(calls)))
""",
    "bench.sh": 'echo "{\\"score\\": $(($(cat value) + $(cat $1)))}"',
    "value": "0",
    "dev": "10",
    "test": "20",
}


def test_a_repository_changes_only_what_is_mutable(lab):
    lab.commit(**REPOSITORY)
    result = flows.climb()

    assert (result.verdict, result.mean_baseline, result.score) == ("winner", 20, 24)
    assert "protected bench.sh" in lab.results.candidates()["error"][1].as_py()
    assert re.findall(r"(?m)^\+\+\+ (.*)", result.solution) == ["b/value"]


def test_a_search_over_files_that_nothing_reads_says_so(lab):
    lab.commit(**REPOSITORY | {"value": "start", "bench.sh": "echo '{\"score\": 1}'"})
    result = flows.climb()
    assert (result.verdict, result.gain) == ("unread", None)


def test_our_runtime_writes_attempts_learns_and_is_charged(lab, fake_model):
    fake_model.queue(fake_model.call("write_file", path="solution.py", content=program(3)), "Wrote three.")
    fake_model.queue(f"Five is more.\n```python\n{program(5)}```")
    options = {"agent": "gpt-4o", "base_url": fake_model.url, "learning": True}
    climber = one_draft().search(problem(baseline=0), Budget(evaluations=8), **options)
    assert (climber.result.score, climber.spend.tokens, climber.best.note) == (5, 45, "Five is more.")
    assert climber.spend.cost_usd > 0

    stalled = one_draft().search(problem(baseline=0), Budget(evaluations=8), **options).result
    assert (stalled.state, stalled.verdict) == ("stalled", "failed")
    assert "confirmed to help: Wrote three.; then Five is more." in json.dumps(fake_model.requests[-1].body)

    asked = len(fake_model.requests)
    assert one_draft().search(problem(), Budget(cost_usd=0.001), **options).result.state == "done"
    assert len(fake_model.requests) == asked


def test_the_projects_budget_leaves_room_to_confirm_and_says_so(lab):
    lab.file("research.toml", "[budget]\nruns = 9\n")
    climber = one_draft()
    with pytest.raises(OverBudget, match="9 runs"):
        climber.search(problem(baseline=0), Budget(evaluations=100), agent=add_one)
    assert (climber.result.state, climber.result.verdict, len(lab.reps())) == ("over-budget", "winner", 9)


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_coding_agent_writes_in_a_sandbox_and_is_charged(lab, stand_ins, name):
    script = f"grep -q 'Count up' $PROMPT && echo {shlex.quote(program(7))} >solution.py; fetch http://other.invalid"
    stand_ins.install(name, script, text="Seven.")
    climber = one_draft().start(problem(baseline=0), Budget(evaluations=8), agent=name)
    node = climber.step()
    assert (node.val_score, node.note) == (7, "Seven.")
    assert climber.spend.cost_usd > 0
    assert [(row["stage"], row["refused"]) for row in lab.reps()] == [
        ("attempt", ["other.invalid:80"]),
        ("search", []),
    ]


def test_a_broken_baseline_ends_the_search():
    result = Climber().search(problem(baseline="1 / 0\n"), agent=add_one).result
    assert (result.verdict, result.spend.evaluations) == ("baseline-broken", 1)


@pytest.mark.parametrize("name", ["pack-circles", "balance-pole", "fit-curve"])
def test_each_bundled_problem_runs_with_no_model(name):
    climber = Climber().start(name, Budget(evaluations=30), seed=1)
    assert [climber.step().status for _ in range(4)] == ["ok"] * 4
    assert bool(climber.state.noise) == (name == "balance-pole")


@pytest.mark.parametrize("part", ["guides", "reference"])
def test_the_manuals_example_runs(part):
    page = Path(__file__).parents[2].joinpath("docs", part, "climb.md").read_text()
    [example] = re.findall(r"(?ms)^```python\n(from .*?)^```", page)
    exec(example, names := {"__name__": "example"})
    assert names["climber"].result.state in ("done", "stalled")
