"""A new flow needs one registration, and gets its parameters, resume, budget, cancel and a report from the runtime."""

import threading
from typing import Annotated

import pytest

from research import OverBudget, flows, registry
from research.errors import Cancelled, UsageError
from research.execution.run import RunSpec, Slot
from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.sandbox.contract import RuntimeRequest
from research.spec.flow_options import FlowOptions
from research.spec.hypothesis import Count, Scenario
from research.spec.option import Option
from research.store import manifests
from research.store.writer import write_manifest
from research.workspace import layers, trees


class SquaresOptions(FlowOptions):
    up_to: Annotated[Count, Option("The last number to square.")] = 3
    pause: Annotated[str, Option("The seconds that each run takes.")] = "0"


def squares(options: SquaresOptions) -> list[float]:
    """Square some numbers, each in a sandbox."""
    with Study("squares", options.locate()) as study:
        root = study.project.root
        runtime = study.hosts.pin(None, RuntimeRequest(image=None, project=root, workspace=root, tree=""))
        new = manifests.new_manifest(
            study.results, "squares", seed=0, seal="one", settings={}, git_commit=None
        )
        with study.recording(new, manifests.unfinished(study.results, new)) as writer:
            script = f'sleep {options.pause}; echo "{{\\"square\\": $((RESEARCH_SEED * RESEARCH_SEED))}}"'
            specs = [
                RunSpec(
                    name=f"square of {number}",
                    subject="square",
                    slot=Slot(series=writer.manifest.series, round=number, position=0, seed=number),
                    runtime=runtime,
                    workspace=layers.lay(trees.store({}, print), files={}),
                    scenario=Scenario(id="square", command=("sh", "-c", script)),
                    metrics=("square",),
                )
                for number in range(1, options.up_to + 1)
            ]
            found = [result.metrics["square"] for result in study.run(specs, "square") if result]
        study.publish(f"{len(found)} squares.", "")
        return study.account.conclude(found)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    registry.register("squares", "research.flows:toy", "research.flows:toy_options")
    monkeypatch.setattr(flows, "toy_options", SquaresOptions, raising=False)
    monkeypatch.setattr(flows, "toy", flow("squares")(squares), raising=False)
    yield
    del registry.FLOWS["squares"]


def test_its_options_are_its_parameters_and_its_form(lab):
    assert flows.squares.parameters.properties["up_to"]["description"] == "The last number to square."
    with pytest.raises(UsageError, match="up_to"):
        flows.squares(lab.queue, up_to=0)


def test_the_budget_stops_it_and_it_resumes_without_paying_twice(lab):
    lab.file("research.toml", "[budget]\nruns = 2\n")
    with pytest.raises(OverBudget) as stopped:
        flows.squares(lab.queue, up_to=4)
    assert (stopped.value.results, lab.results.manifest().state) == ([1, 4], "interrupted")

    lab.file("research.toml", "[budget]\nruns = 4\n")
    assert flows.squares(lab.queue, up_to=4) == [1, 4, 9, 16]
    (run_id,) = lab.results.run_ids()
    assert (lab.results.manifest().state, len(lab.reps())) == ("complete", 4)
    assert "square of 4" in (lab.results.path / "_runs" / run_id / "report.html").read_text()


def test_it_can_be_cancelled_in_prefect(lab, api, wait_until, sleeping):
    def cancel():
        wait_until(lambda: sleeping("987.6"))
        api.post(f"flow_runs/{lab.results.manifest().flow_run_id}/set_state", state={"type": "CANCELLING"})

    threading.Thread(target=cancel, daemon=True).start()
    with pytest.raises(Cancelled):
        flows.squares(lab.queue, pause="987.6")
    assert (lab.results.manifest().state, sleeping("987.6")) == ("interrupted", [])


@pytest.mark.parametrize("killed", ["sweep", "bench", "infer", "climb"])
def test_any_study_tells_the_store_and_prefect_of_a_killed_one(lab, api, killed):
    run = api.post("flow_runs/", flow_id=api.post("flows/", name=killed)["id"], state={"type": "RUNNING"})
    own = {"seal": "", "settings": {}, "git_commit": None, "flow_run_id": run["id"]}
    write_manifest(lab.results.folder, manifest := manifests.new_manifest(lab.results, killed, seed=0, **own))
    flows.squares(lab.queue, up_to=1)
    assert lab.results.manifest(manifest.run_id).state == "interrupted"
    assert api.flow_run(run["id"])["state_type"] == "CRASHED"
