import os

import pytest

from research.limits import MIB
from research.sandbox.backends import backend as named
from research.sandbox.bubblewrap.backend import Bubblewrap
from research.sandbox.contract import Limits, RuntimeRequest, SandboxSpec
from research.workspace.layers import lay
from research.workspace.snapshot import snapshot

LIMITS = Limits(memory=200 * MIB, shared_memory=8 * MIB, disk=20 * MIB, output=16 * MIB, processes=64)


@pytest.fixture(params=["bubblewrap", "bubblewrap-copy", pytest.param("docker", marks=pytest.mark.docker)])
def backend(request):
    return Bubblewrap(overlay=False) if request.param == "bubblewrap-copy" else named(request.param)


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "prøject dir"
    (root / "sub").mkdir(parents=True)
    (root / "sub" / "data.txt").write_text("original\n")
    (root / "old.txt").write_text("old\n")
    (root / "run.sh").write_text("#!/bin/sh\necho ran\n")
    (root / "run.sh").chmod(0o755)
    return root


@pytest.fixture
def spec(backend, project):
    tree = snapshot(project).tree
    image = os.environ.get("RESEARCH_TEST_IMAGE")
    runtime = backend.pin(RuntimeRequest(image=image, project=project, workspace=project, tree=tree))
    return SandboxSpec(runtime=runtime, workspace=lay(tree, files={}), limits=LIMITS)


@pytest.fixture
def sh(backend, spec):
    def run(script, timeout=30, env=None, **changes):
        with backend.open(spec.model_copy(update=changes)) as sandbox:
            return sandbox.run(["sh", "-c", script], timeout=timeout, env=env)

    return run
