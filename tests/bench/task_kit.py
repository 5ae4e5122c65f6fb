"""What the tests of tasks, attempts and agents share."""

import json
import os
from pathlib import Path

import pytest

from research.bench import runner
from research.bench.spec import Spec
from research.execution.execute import execute
from research.execution.run import Slot
from research.sandbox import machine
from research.sandbox.contract import SandboxSpec

IMAGE = os.environ.get("RESEARCH_TEST_IMAGE")
SLOT = Slot(series="attempts", round=0, position=0, seed=7)
CHECK = "if [ -f /app/done ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt"
either = pytest.mark.parametrize("sandbox", ["bubblewrap", pytest.param("docker", marks=pytest.mark.docker)])


def write(folder, toml="", test=CHECK, solve="touch /app/done", files=None):
    given = {
        "task.toml": toml,
        "instruction.md": "Make /app/done.\n",
        "tests/test.sh": test and f"#!/bin/sh\n{test}\n",
        "solution/solve.sh": solve and f"#!/bin/sh\n{solve}\n",
    }
    for path, content in (given | (files or {})).items():
        if content is not None:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def load(folder):
    return runner.load(folder, id="set/one", dataset="set")


def pin(folder, sandbox="bubblewrap", **more):
    return runner.pin(load(folder), sandbox, folder.parent, image=IMAGE, **more)


def sh(script, **more):
    return {"command": ["sh", "-c", script], **more}


def resolved(agent, base=Path(), prices=None, **more):
    return runner.prepare(Spec.model_validate({"agent": agent, "tasks": "x", **more}), base, prices or {})


def attempt(folder, agent="oracle", sandbox="bubblewrap", **more):
    spec = runner.run_spec(pin(folder, sandbox), resolved(agent, folder.parent, **more), SLOT, "one")
    box = SandboxSpec(
        runtime=spec.runtime, workspace=spec.workspace, limits=machine.limits_for(spec.resources)
    )
    return runner.read(execute(spec, box), "set/one", 1)


def verdict(made):
    return made.status, made.rewards.get("reward")


def trace(made):
    if keep := os.environ.get("KEEP_ATIF"):
        Path(keep, f"{abs(hash(made.trajectory))}.json").write_text(made.trajectory)
    return json.loads(made.trajectory)
