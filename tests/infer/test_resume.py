"""What the task cache saves an inference: its pure stages, and the checker's runs before a kill."""

import json
import os
import signal

from research import flows
from research.budget.ledger import Ledger
from research.spec.project import Project
from tests.infer.kit import SYSTEM, monitor


def task_runs(api, manifest, name):
    found = api.find("task_runs", flow_runs={"id": {"any_": [manifest.flow_run_id]}})
    return [each["state_name"] for each in found if name(each["name"])]


def test_every_stage_that_asks_no_model_is_a_cache_hit(infer, lab, api, wait_until):
    odd = monitor("holds", "assert p.id > 0;", formula={"guards": [1.5, {"é": None}]})
    elements = odd, monitor("holds", "assert p.id < 2;"), monitor("slip", "assert p.no;"), {"name": "no-code"}
    first, second = (infer(*elements, proposers=["templates"], schedules=9, fresh=True) for _ in range(2))
    assert (second, list(second)) == (first, list(first))
    assert {"holds", "holds_2"} < second.keys()
    stages = ("propose:", "static-gate:", "aggregate:", "rank:", "judge:")
    manifest = lab.results.manifest()
    wait_until(lambda: task_runs(api, manifest, lambda name: name.startswith(stages)) == ["Cached"] * 5)


def test_a_killed_inference_continues_without_paying_twice(lab, api, wait_until, monkeypatch, research_home):
    monkeypatch.chdir(lab.root)
    lab.file("research.toml", "[budget]\nruns = 100\n")
    lab.file("system/main.p", SYSTEM.replace("MORE", ""))
    slow = monitor("slow", "var i: int; while (i < 20000) { i = i + 1; } assert p.id > 0;")
    lab.file("candidates.json", json.dumps([slow]))
    project = Project.locate()

    def paid():
        ledger = Ledger(project.ledger, project.budget)
        left = ledger.left().runs
        ledger.close()
        return 100 - left

    def cached():
        return set(research_home.glob("cache/tasks/infer-*/*"))

    others = cached()
    flags = ("--candidates", "candidates.json", "--schedules", 1000, "--mutants", 0, "--jobs", 1)
    with lab.start("infer", "system", *flags) as process:
        # The project is compiled and explored, and the monitor compiled. The fourth run explores the monitor.
        wait_until(lambda: len(cached() - others) == 3 and paid() == 4)
        os.kill(process.pid, signal.SIGKILL)
        process.communicate()
    (killed,) = lab.results.manifests("infer")
    assert (killed.state, len(cached() - others)) == ("running", 3)

    (found,) = flows.infer("system", candidates="candidates.json", schedules=1000, mutants=0, jobs=1)
    assert found.holds
    assert paid() == 4 + 2  # The run that was killed is made again, and then the canary's.
    stored = [lab.results.reps(run_id).num_rows for run_id in lab.results.run_ids()]
    assert sum(stored) == 5
    assert api.flow_run(killed.flow_run_id)["state_type"] == "CRASHED"
    resumed = lab.results.manifest()
    wait_until(lambda: task_runs(api, resumed, lambda name: ":" not in name).count("Cached") == 3)
