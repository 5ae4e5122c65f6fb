import json
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from research import OverBudget, ResearchError, flows, freeze
from research.bench import stored
from research.bench.audit import audit
from research.bench.baselines import constraints, promotion
from research.bench.benchmark import Benchmark
from research.bench.dry_run import explain
from research.bench.scores.score import score
from research.bench.spec import Spec
from research.cli import cli
from research.errors import ConstraintBroken, Drifted, MalformedInput, Tainted
from research.spec import yamlfile
from research.spec.project import Project

VERIFIER = '[ "$(cat /app/answer)" = yes ] && reward=1 || reward=0; echo $reward >/logs/verifier/reward.txt\n'


@pytest.fixture
def bench(lab, monkeypatch):
    """Writes a spec over two tasks, and gives its frozen file."""
    monkeypatch.chdir(lab.root)
    lab.file("research.toml", "")
    for name in ("one", "two"):
        lab.file(f"tasks/{name}/instruction.md", "Write yes to /app/answer.")
        lab.file(f"tasks/{name}/task.toml", "")
        lab.file(f"tasks/{name}/tests/test.sh", f"#!/bin/sh\n{VERIFIER}")
        lab.file(f"tasks/{name}/solution/solve.sh", "#!/bin/sh\necho yes >/app/answer\n")

    def frozen(more="", agent="oracle"):
        return freeze(lab.file("bench.yaml", f"agent: {agent}\ntasks: tasks\n{more}")).frozen

    return frozen


def statuses(lab):
    return [attempt.status for attempt in stored.load(lab.results).attempts]


def test_a_new_user_from_init_to_a_baseline(lab):
    assert "research freeze && research run" in lab.cli("init", "--bench").stdout
    assert lab.cli("run", "bench.yaml").returncode == 2
    seal = json.loads(lab.cli("freeze").stdout)["seal"]
    plan = json.loads(lab.cli("run", "--explain").stdout)
    assert (plan["seal"], plan["attempts_left"]) == (seal, 2 * len(plan["tasks"]))
    assert not lab.results.run_ids()

    done = lab.cli("run")
    assert done.returncode == 0
    assert set(statuses(lab)) == {"scored"}
    assert {reward for a in stored.load(lab.results).attempts for reward in a.rewards.values()} == {1}
    assert lab.cli("baseline", "promote", "--name", "main").returncode == 0
    assert lab.cli("runs", "unpack", "out", "--run", "@main").returncode == 0
    assert len(list(lab.root.glob("out/*/*/*/trajectory.json"))) == plan["attempts"]

    lab.file("rules.yaml", "mayDiffer: attempts\n")
    lab.file("bench.yaml", (lab.root / "bench.yaml").read_text().replace("agent: oracle", "agent: nop"))
    checked = lab.cli(
        "constraints", "check", "bench.yaml", "--constraints", "rules.yaml", "--baseline", "@main"
    )
    assert (checked.returncode, 'agent.kind was \\"oracle\\"' in checked.stdout) == (12, True)


def test_a_finished_run_keeps_its_time_and_says_that_a_solution_fails(lab, bench):
    lab.file("tasks/two/solution/solve.sh", "#!/bin/sh\necho no compiler >&2; exit 3\n")
    frozen = bench()
    (warning,) = flows.bench(frozen).warnings
    assert warning.endswith("/two. The solution exited with 3: no compiler.")
    finished_at = lab.results.manifest().finished_at
    flows.bench(frozen)
    assert lab.results.manifest().finished_at == finished_at

    code = "import research; print(research.audit.audit().clean, research.flows.bench.name)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2 bench\n"


def test_a_spec_that_was_edited_after_freezing_is_noticed(lab, bench):
    frozen = bench()
    assert Benchmark.open(frozen, None).unfrozen_edits() is None
    lab.file("bench.yaml", "agent: oracle\ntasks: tasks\nbudget: {usd: 1}\n")
    assert "in budget.usd." in Benchmark.open(frozen, None).unfrozen_edits()
    assert cli(["run", "--explain"], standalone_mode=False) == 0
    lab.file("bench.yaml", "agent: nop\ntasks: tasks\n")
    with pytest.raises(Drifted, match=r"in agent\.kind\. .*research freeze bench\.yaml"):
        cli(["run"], standalone_mode=False)
    assert cli(["run", frozen.name, "--explain"], standalone_mode=False) == 0


def test_equal_inputs_have_one_seal_on_any_path(lab, bench, tmp_path):
    seal = freeze(bench().with_name("bench.yaml")).seal
    moved = shutil.copytree(lab.root, tmp_path / "else where")
    (moved / "bench.yaml").write_text(
        "\ufeffconcurrency: 3\r\nagent: {kind: Oracle}\r\n\r\ntasks: [./tasks/]\r\n"
    )
    lab.commit()
    assert freeze(moved / "bench.yaml").seal == freeze("bench.yaml").seal == seal
    assert freeze(bench("attempts: 2").with_name("bench.yaml")).seal != seal


def test_drift_is_refused_by_name(lab, bench):
    frozen = bench()
    lab.file("tasks/one/tests/test.sh", "echo 1 >/logs/verifier/reward.txt")
    shutil.rmtree(lab.root / "tasks/two")
    with pytest.raises(Drifted, match=r"(?s)tasks/one: tests/test.sh.*tasks/two is gone"):
        flows.bench(frozen)
    assert not lab.results.run_ids()

    frozen.write_text(frozen.read_text().replace("attempts: 1", "attempts: 5"))
    with pytest.raises(Drifted, match="was edited"):
        flows.bench(frozen)


def test_the_models_version_is_pinned(lab, bench, fake_model):
    fake_model.script = lambda _: fake_model.text("OK", model=version)
    version = "gpt-4o-1"
    frozen = bench(agent=f"{{model: gpt-4o, base_url: '{fake_model.url}'}}")
    assert explain(Benchmark.open(frozen, None), None, None)[0]["model"] == "gpt-4o-1"
    assert len(fake_model.requests) == 1

    version = "gpt-4o-2"
    with pytest.raises(Drifted, match='was "gpt-4o-1" and is "gpt-4o-2"'):
        flows.bench(frozen)
    fake_model.queue(fake_model.text("OK", model="gpt-4o-1"))
    with pytest.raises(Drifted, match="is now gpt-4o-2"):
        flows.bench(frozen)
    assert statuses(lab) == ["transport-error", "unfinished"]

    version = "gpt-4o-1"
    flows.bench(frozen)
    assert (statuses(lab), stored.load(lab.results).lost) == (["scored", "scored"], 1)

    asked = len(fake_model.requests)
    with pytest.raises(OverBudget, match=r"2 attempts may take \$2.00"):
        flows.bench(frozen, fresh=True, max_usd=1.5)
    assert len(fake_model.requests) == asked


def test_a_run_resumes_by_task_and_attempt_within_its_budget(lab, bench):
    frozen = bench("attempts: 2\nbudget: {runs: 3}")
    with pytest.raises(OverBudget, match="Nothing ran"):
        flows.bench(frozen)
    with pytest.raises(OverBudget):
        flows.bench(frozen, partial=True)
    assert (statuses(lab), lab.results.status().state) == (["scored"] * 3 + ["unfinished"], "interrupted")
    with pytest.raises(OverBudget):
        flows.bench(frozen, partial=True)

    frozen.write_text(frozen.read_text().replace("runs: 3", "runs: 4"))
    assert flows.bench(frozen) == flows.bench(frozen)
    assert (statuses(lab), len(lab.reps()), len(lab.results.run_ids())) == (["scored"] * 4, 4, 1)
    flows.bench(frozen, fresh=True)
    assert stored.load(lab.results).repeat == 2


def test_what_follows_from_unchanged_attempts_is_a_cache_hit(lab, bench, api, wait_until):
    def cached_tasks():
        only = {"flow_runs": {"id": {"any_": [lab.results.manifest().flow_run_id]}}}

        def states():
            found = {
                run["name"].partition(":")[0]: run["state_name"] for run in api.find("task_runs", **only)
            }
            ended = {name: state for name, state in found.items() if state in ("Completed", "Cached")}
            return ended.keys() >= {"aggregate", "rank", "judge"} and ended

        return {name for name, state in wait_until(states).items() if state == "Cached"}

    flows.bench(bench())
    promotion.promote(Project.locate(), None, None, "main", None, force=False)
    frozen = bench("budget: {runs: 1}", agent="nop")
    with pytest.raises(OverBudget):
        flows.bench(frozen, baseline="@main", partial=True)

    frozen.write_text(frozen.read_text().replace("runs: 1", "runs: 2"))
    finished = flows.bench(frozen, baseline="@main")
    assert (finished.statuses, cached_tasks()) == ({"scored": 2}, set())
    assert flows.bench(frozen, baseline="@main") == finished
    assert cached_tasks() == {"aggregate", "rank", "judge"}


@pytest.mark.parametrize("is_resumed", [True, False])
def test_a_killed_benchmark_ends_as_crashed(lab, bench, api, wait_until, sleeping, monkeypatch, is_resumed):
    monkeypatch.setenv("PAUSE", "0.001")
    frozen = bench(agent="{command: [sh, -c, 'sleep $PAUSE'], secrets: PAUSE}")
    with lab.start("run", PAUSE="987.31") as process:
        wait_until(lambda: sleeping("987.31"))
        process.kill()
    wait_until(lambda: not sleeping("987.31"))
    killed = lab.results.manifest()
    assert api.flow_run(killed.flow_run_id)["state_type"] == "RUNNING"

    assert flows.bench(frozen if is_resumed else bench(agent="nop")).statuses == {"scored": 2}
    assert api.flow_run(killed.flow_run_id)["state_type"] == "CRASHED"
    assert lab.results.manifest(killed.run_id).state == ("complete" if is_resumed else "interrupted")


def test_notes_explain_failures_only_in_files_that_lack_the_columns(lab, bench):
    def explanations():
        study = stored.load(lab.results)
        return score(study).warnings, audit(study).attempts[0].findings[0].evidence

    flows.bench(bench(agent="{command: ['true']}"))
    assert explanations() == ((), "There is no trace: the agent wrote no /logs/agent/trajectory.json.")

    (part,) = lab.results.path.glob("_runs/*/attempts/*")
    table = pq.read_table(part).drop_columns("notes")
    table = table.append_column("notes", [[["The solution exited with 3: no", "No trajectory."]] * 2])
    pq.write_table(table, part)
    assert explanations() == ((), "There is no trace: the agent wrote no /logs/agent/trajectory.json.")

    pq.write_table(table.drop_columns(["trace_error", "solution_error"]), part)
    (warning,), evidence = explanations()
    assert (warning.endswith("The solution exited with 3: no."), evidence) == (True, "No trajectory.")


@pytest.mark.parametrize("pinned", [{"agent.resolved_model": "m"}, {"agent": {"resolvedModel": "m"}}])
def test_a_pin_is_found_in_either_spelling(pinned):
    rules = constraints.Constraints(pinned=pinned)
    assert (rules.pins("agent.resolved_model"), rules.pins("agent.model")) == (True, False)


def test_a_generator_plugs_in_by_entry_point(lab, bench, monkeypatch):
    lab.file(
        "site/copies.py",
        "import shutil\nmake = lambda to, n: [shutil.copytree('tasks/one', to / f't{i}') for i in range(n)]",
    )
    lab.file("site/copies-1.2.dist-info/METADATA", "Name: copies\nVersion: 1.2\n")
    lab.file(
        "site/copies-1.2.dist-info/entry_points.txt", "[research.task_generators]\ncopies = copies:make\n"
    )
    monkeypatch.setattr(sys, "path", [*sys.path, str(lab.root / "site")])
    spec = lab.file("other.yaml", "agent: nop\ntasks: {generator: copies, options: {n: 3}, exclude: t1}")
    sealed = Benchmark.open(freeze(spec).frozen, None).frozen.sealed
    assert (list(sealed["tasks"]), sealed["plugins"]) == (
        ["copies/t0", "copies/t2"],
        {"copies": "copies 1.2"},
    )


def test_baselines_are_explicit_and_tamper_evident(lab, bench):
    def promote(name=None, rules=None):
        promotion.promote(Project.locate(), None, lab.root / "base", name, rules, force=False)

    flows.bench(bench(agent="{command: ['true']}"))
    with pytest.raises(Tainted):
        promote()

    flows.bench(bench())
    lab.file("rules.yaml", "pinned: {agent: {kind: oracle}}\nmayDiffer: [seed]")
    promote("@Main", "rules.yaml")
    with pytest.raises(ResearchError, match="never overwritten"):
        promote()
    flows.bench(bench("seed: 1"), baseline="@main")
    with pytest.raises(ConstraintBroken, match="attempts was 1 and is 2"):
        flows.bench(bench("attempts: 2"), baseline="@main")
    with pytest.raises(ConstraintBroken, match="pinned to 'oracle', and is 'nop'"):
        flows.bench(bench(agent="nop"), constraints="rules.yaml")

    next(lab.root.glob("base/_runs/*/attempts/*")).unlink()
    with pytest.raises(Drifted, match="was altered"):
        stored.find("@main", lab.results)


def test_a_frozen_queue_has_its_sweeps_seal(lab):
    lab.write(lab.entry("better", 150))
    lab.file("data.txt", "before")
    made = freeze(lab.queue, seed=3)
    assert flows.sweep(frozen=made.frozen)[0].verdict == "winner"
    assert (lab.results.manifest().seal, lab.results.manifest().seed) == (made.seal, 3)
    assert lab.cli("run", made.frozen, "--fail-on", "winner").returncode == 12
    plan = json.loads(lab.cli("run", made.frozen, "--explain").stdout)
    assert plan == {"seal": made.seal, "hypotheses": ["better"], "not_run": []}

    lab.file("data.txt", "after")
    done = lab.cli("run", made.frozen)
    assert (done.returncode, "the workspace (data.txt)" in done.stderr) == (11, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agent: oracle\ntasks: a\nattemps: 3", "did you mean 'attempts'"),
        ("agent: oracle\nagent: nop\ntasks: a", "line 2, column 1: a key is given twice"),
        (
            "agent: {kind: codex, model: m, sampling: {temperature: 0}}\ntasks: a",
            "codex cannot honour `sampling`",
        ),
        ("agent: runtime\ntasks: a", "needs `model`"),
        ("agent: nop\ntasks: a\nnetwork: true", "must list the hosts"),
        ("agent: &a nop\ntasks: *a", "an alias"),
        ("agent:\n\tkind: nop", "a tab"),
        ("name:\xa0mine\nagent: nop", "Line 1 has a no-break space"),
        ("agent: !!python/name:os.system", "line 1"),
        ("agent: nop\ntasks: a\nattempts: 1.5", "attempts: must be a valid integer"),
        ("tasks: " + "[" * 5000, "nests too deeply"),
        ("", "must hold keys and values"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_spec_names_its_place(lab, text, message):
    with pytest.raises(MalformedInput, match=message):
        yamlfile.read(lab.file("bench.yaml", text), Spec)


def test_yaml_comes_back_as_it_was_written(tmp_path):
    values = [
        "no",
        "1e3",
        "1_0",
        "007",
        "0x1",
        "~",
        "",
        "2027-01-01",
        "1:30",
        "é\n\x85",
        1e-7,
        1e22,
        900.0,
        3,
        None,
        True,
    ]
    data = {"values": values, "on": {str(value): value for value in values}}
    assert yamlfile.parse(yamlfile.dump(data), tmp_path) == data


@pytest.mark.parametrize(
    ("path", "holds"),
    [
        *((path, True) for path in ("agent.model", "agent.maxTurns", "agent.sampling.topP", "agent.env.A")),
        *((path, False) for path in ("agent.modle", "agent.sampling.temp", "atempts", "agent.executable")),
    ],
)
def test_only_a_real_setting_can_be_pinned_to_null(path, holds):
    rules = constraints.Constraints(pinned={path: None})
    assert constraints.check(rules, {"agent": {"kind": "nop"}, "attempts": 1}, None).ok == holds


def test_a_run_does_not_outlive_the_hosts_software_or_a_week_on_the_network(lab, bench):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", lab.root / ".venv"], check=True)
    frozen = bench("network: ['localhost:9']")
    flows.bench(frozen)
    assert not Benchmark.open(frozen, None).left()
    lab.file(".venv/bin/tool", "new")
    assert Benchmark.open(frozen, None).repeat == 2

    (lab.root / ".venv/bin/tool").unlink()
    (manifest,) = lab.results.path.glob("_runs/*/manifest.json")
    manifest.write_text(
        json.dumps(json.loads(manifest.read_text()) | {"finished_at": "2020-01-01T00:00:00Z"})
    )
    assert Benchmark.open(frozen, None).repeat == 2

    next(lab.results.path.glob("_runs/*/attempts/*")).unlink()
    assert Benchmark.open(frozen, None).repeat == 1
    lab.file(".venv/bin/tool", "new")
    with pytest.raises(Drifted, match="a change to the Python environment's programs"):
        Benchmark.open(frozen, None)
