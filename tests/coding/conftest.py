import os

import pytest

from research.execution.execute import execute
from research.execution.run import RunSpec, Slot
from research.sandbox import machine
from research.sandbox.backends import backend
from research.sandbox.contract import RuntimeRequest, SandboxSpec
from research.spec.hypothesis import Scenario
from research.workspace.layers import lay
from research.workspace.snapshot import snapshot


def spec_on(name, root):
    (root / "sub").mkdir(parents=True)
    for path in ("keep.txt", "edit.txt", "gone.txt", "sub/one", "sub/two"):
        (root / path).write_text(path[-3:])
    tree = snapshot(root).tree
    request = RuntimeRequest(
        image=os.environ.get("RESEARCH_TEST_IMAGE"), project=root, workspace=root, tree=tree
    )
    return RunSpec(
        name="attempt",
        subject="subject",
        slot=Slot(series="coding", round=0, position=0, seed=7),
        runtime=backend(name).pin(request),
        workspace=lay(tree, files={"laid.txt": "old"}),
        scenario=Scenario(id="score", command=("true",)),
        metrics=("score",),
    )


def box_of(spec):
    limits = machine.limits_for(spec.resources)
    return SandboxSpec(
        runtime=spec.runtime,
        workspace=spec.workspace,
        limits=limits,
        network=spec.network,
        mounts=spec.mounts,
    )


@pytest.fixture(params=["bubblewrap", pytest.param("docker", marks=pytest.mark.docker)])
def base(request, tmp_path):
    return spec_on(request.param, tmp_path / "project")


@pytest.fixture
def quick_base(tmp_path):
    """The base spec for tests that do not depend on the kind of sandbox."""
    return spec_on("bubblewrap", tmp_path / "project")


@pytest.fixture
def carry_out():
    return lambda spec: execute(spec, box_of(spec))


@pytest.fixture
def opened():
    return lambda spec: backend(spec.runtime.backend).open(box_of(spec))
