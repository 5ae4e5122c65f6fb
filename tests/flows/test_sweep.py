"""Whole sweeps, with real sandboxes and a real Prefect server."""

import json

import pyarrow.parquet as pq
import pytest

from research import ResearchError, Verdict
from research._util.base_model import digest
from research.flows import sweep
from research.store import records

NOISY = 'echo "{\\"score\\": $((${SCORE:-100} * 100 + $(od -An -N1 -tu1 /dev/urandom)))}"'


def verdicts(found):
    return {name: verdict.verdict for name, verdict in found.items()}


def test_every_entry_gets_its_verdict_best_first(lab, either_sandbox):
    lab.write(
        lab.entry("slower", 50),
        lab.entry("better", 150),
        lab.entry("best", 300),
        lab.entry("crash", "${oops"),
        lab.entry("twin", 300),
        lab.entry("nothing", treatment={}),
        {"id": "broken", "descripton": "A typo in a key."},
        lab.entry("same", 100),
    )
    found = sweep(lab.queue)

    assert all(isinstance(verdict, Verdict) and verdict.reason and verdict.action for verdict in found)
    assert [(v.hypothesis_id, v.verdict) for v in found if v.hypothesis_id != "same"] == [
        ("best", "winner"),
        ("better", "winner"),
        ("slower", "loser"),
        ("crash", "failed"),
        ("twin", "duplicate"),
        ("nothing", "rejected"),
        ("broken", "malformed"),
    ]
    by_id = {verdict.hypothesis_id: verdict for verdict in found}
    assert by_id["same"].verdict in ("neutral", "screened-out")
    assert by_id["twin"].duplicate_of == "best"
    assert "entry 7" in by_id["broken"].reason
    assert "did you mean 'description'" in by_id["broken"].reason
    best = by_id["best"]
    assert (best.mean_baseline, best.mean_treatment, best.mean_diff) == (100, 300, 200)
    assert best.n_reps >= 5
    assert best.provenance.sandbox == either_sandbox
    assert (best.provenance.image_digest is not None) == (either_sandbox == "docker")
    assert {row["hypothesis_id"] for row in lab.reps()} == {None, "slower", "better", "best", "crash", "same"}


def test_results_are_stored_as_designed(lab):
    lab.write(lab.entry("better", 150, script=NOISY))
    (verdict,) = sweep(lab.queue)
    run_id = verdict.provenance.run_id
    folder = lab.root / "research-results"

    assert Verdict.model_validate_json((folder / "better" / f"{run_id}.json").read_text()) == verdict
    manifest = json.loads((folder / "_runs" / run_id / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["state"], manifest["n_runs"]) == (
        records.FORMAT,
        "complete",
        len(lab.reps()),
    )
    assert pq.read_table(folder / "_runs" / run_id / "reps").schema.names == records.REPS.names
    (row,) = pq.read_table(folder / "_runs" / run_id / "verdicts.parquet").to_pylist()
    assert Verdict.model_validate(row) == verdict
    (question,) = pq.read_table(folder / "_runs" / run_id / "questions.parquet").to_pylist()
    assert digest(json.loads(question["sealed"])) == verdict.provenance.seal
    assert "better" in (folder / "_runs" / run_id / "report.html").read_text()


def test_rounds_share_a_baseline_and_a_seed_and_confirm_afresh(lab):
    script = 'echo "{\\"score\\": ${SCORE:-100}, \\"seed\\": $RESEARCH_SEED}"'
    lab.write(
        *(lab.entry(f"idle-{i}", script=script) for i in range(8)), lab.entry("better", 150, script=script)
    )
    found = lab.run()
    reps = lab.reps()

    assert all(dict(row["metrics"])["seed"] == row["seed"] for row in reps)
    assert len({row["seed"] for row in reps}) == len({(row["round"], row["seed"]) for row in reps})
    assert {row["round"] for row in reps} == {row["round"] for row in reps if row["arm"] == "baseline"}
    assert sum(row["arm"] == "baseline" for row in reps) < sum(row["arm"] == "treatment" for row in reps)
    stages = [row["stage"] for row in reps if row["hypothesis_id"] == "better"]
    assert stages[0] == "screen"
    assert stages.count("confirm") == found["better"].n_reps >= 5


def test_a_seed_repeats_the_order_of_runs(lab, tmp_path):
    lab.write(*(lab.entry(f"change-{i}", 100 + i) for i in range(6)))
    orders = []
    for name, seed in (("a", 7), ("b", 7), ("c", 8)):
        lab.run(seed=seed, results_dir=lab.root / name)
        table = pq.read_table(next((lab.root / name / "_runs").glob("*/reps")))
        orders.append(table.select(["hypothesis_id", "seed"]).to_pylist())
    assert orders[0] == orders[1] != orders[2]


def test_directions(lab):
    def lower(name, score, baseline, **more):
        entry = lab.entry(name, score, baseline={"env": {"SCORE": baseline}}, **more)
        entry["scenarios"][0]["direction"] = "lower-is-better"
        return entry

    own = [{"name": "score", "direction": "higher-is-better"}]
    lab.write(
        lower("less", 5, 10),
        lower("more", 20, 10),
        lower("negated", -20, -10),
        lower("stated", -5, -10, metrics=own),
    )
    found = lab.run()
    assert verdicts(found) == {
        "less": "winner",
        "more": "loser",
        "negated": "insufficient-data",
        "stated": "winner",
    }
    assert found["less"].mean_diff == -5
    assert "direction" in found["negated"].action


def test_a_guardrail_and_a_worse_scenario_stop_a_win(lab):
    script = 'echo "{\\"score\\": ${SCORE:-100}, \\"errors\\": ${ERRORS:-10}}"'
    guarded = ["score", {"name": "errors", "direction": "lower-is-better", "guardrail": "5%"}]
    two = [
        {"id": name, "command": ["sh", "-c", f'echo "{{\\"score\\": ${{{name}:-100}}}}"']} for name in "AB"
    ]
    lab.write(
        lab.entry("safe", 150, script=script, metrics=guarded),
        lab.entry(
            "reckless", script=script, metrics=guarded, treatment={"env": {"SCORE": 200, "ERRORS": 20}}
        ),
        lab.entry(
            "unclear",
            script=script,
            metrics=["score", {"name": "errors", "guardrail": "5%"}],
            treatment={"env": {"SCORE": 200, "ERRORS": 20}},
        ),
        lab.entry("both", scenarios=two, treatment={"env": {"A": 150, "B": 110}}),
        lab.entry("trade", scenarios=two, treatment={"env": {"A": 400, "B": 80}}),
    )
    found = lab.run()
    assert (found["safe"].verdict, found["reckless"].verdict, found["both"].verdict) == (
        "winner",
        "loser",
        "winner",
    )
    assert found["trade"].verdict != "winner"
    assert (found["unclear"].verdict, "own direction" in found["unclear"].action) == (
        "insufficient-data",
        True,
    )
    assert {(effect.scenario, effect.mean_diff) for effect in found["both"].metrics} == {("A", 50), ("B", 10)}


def test_scores_by_case(lab):
    lab.file(
        "cases.py",
        "import json, os\n"
        "gain, skip = float(os.environ.get('SCORE', 0)), int(os.environ.get('SKIP', 0))\n"
        "print(json.dumps({'score': {f'case-{i}': i + gain * (1 + i % 3) for i in range(skip, 60)}}))",
    )
    run = "python3 -S cases.py"
    lab.write(
        lab.entry("better", 2, script=run),
        lab.entry("drops-hard-cases", script=run, treatment={"env": {"SKIP": 30}}),
    )
    found = lab.run()
    assert verdicts(found) == {"better": "winner", "drops-hard-cases": "failed"}
    assert "other cases" in found["drops-hard-cases"].reason


def test_validate_continues_from_screen(lab):
    lab.write(*(lab.entry(f"idle-{i}") for i in range(6)), lab.entry("better", 150), lab.entry("worse", 90))
    ranking = lab.run("screen")
    assert [*ranking][::7] == ["better", "worse"]
    assert (ranking["better"].mean_delta, ranking["better"].n_scenarios, ranking["better"].n_errors) == (
        50,
        1,
        0,
    )
    assert {row["stage"] for row in lab.reps()} == {"screen"}
    assert lab.run("screen") == ranking
    assert not lab.reps()

    found = lab.run("validate", reps=6, top_k=1)
    assert {(row["stage"], row["hypothesis_id"]) for row in lab.reps()} == {
        ("confirm", None),
        ("confirm", "better"),
    }
    assert (found["better"].verdict, found["better"].n_reps, found["better"].provenance.attempt) == (
        "winner",
        6,
        1,
    )
    assert found["idle-0"].verdict == "screened-out"

    # Going back to the screen for another try is not free.
    assert lab.run("validate", reps=7, top_k=1)["better"].provenance.attempt == 2


def test_a_budget_ends_a_sweep_and_the_next_continues(lab):
    lab.write(*(lab.entry(f"idle-{i}") for i in range(40)), lab.entry("better", 150))
    nights = []
    while not nights or "insufficient-data" in verdicts(nights[-1]).values():
        nights.append(lab.run(max_runs=40))
        assert 0 < len(lab.reps()) <= 40
    assert len(nights) > 1
    assert nights[-1]["better"].verdict == "winner"
    assert {verdict.provenance.attempt for verdict in nights[-1].values()} == {1}


def test_a_time_limit_ends_a_sweep(lab):
    lab.write(*(lab.entry(f"idle-{i}", script='sleep 0.3; echo "{\\"score\\": 1}"') for i in range(60)))
    found = lab.run(max_time="3s")
    assert len(lab.reps()) <= 10
    assert "insufficient-data" in verdicts(found).values()


def test_parallel_runs_keep_to_their_own_cores(lab):
    script = 'sleep 0.05; echo "{\\"score\\": ${SCORE:-1}, \\"cores\\": $(nproc)}"'
    lab.write(*(lab.entry(f"change-{i}", i + 2, script=script) for i in range(4)))
    from research.sandbox import machine

    assert set(verdicts(lab.run(jobs=2)).values()) == {"winner"}
    assert {dict(row["metrics"])["cores"] for row in lab.reps()} == {max(len(machine.cpus()) // 2, 1)}


def test_a_space_is_swept_without_touching_the_queue(lab):
    lab.write(lab.entry("size", treatment={}, space={"SCORE": [50, 200]}))
    before = lab.queue.read_bytes()
    assert verdicts(lab.run()) == {"size-score-200": "winner", "size-score-50": "loser"}
    assert lab.queue.read_bytes() == before


def test_an_empty_queue_is_an_error(lab):
    lab.write()
    with pytest.raises(ResearchError, match="Nothing to judge"):
        lab.run()
