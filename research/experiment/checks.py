"""The untimed commands that tell a correct arm from an incorrect one."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from research import limits
from research._util.base_model import digest
from research._util.text import sentence
from research.errors import Rejected
from research.execution.run import RunSpec, Slot
from research.experiment import gate
from research.experiment.questions import PinnedArm, PinnedBaseline
from research.spec.hypothesis import Scenario
from research.verdicts import VerdictName
from research.workspace import layers

STAGE = "check"
SCENARIO = "(check)"
_INPUTS = ("harness", "sandbox", "baseline", "setup", "resources", "network", "secrets", "data")


def subject(pinned: PinnedBaseline, arm: PinnedArm) -> str:
    """Return a hash of all that an arm's check depends on. Its stored result stands for any later study's."""
    inputs = [pinned.sealed[key] for key in _INPUTS]
    return digest([inputs, arm.content, pinned.design.check, pinned.design.protected])


def spec(
    pinned: PinnedBaseline, arm: PinnedArm, *, name: str, subject: str, series: str, repeat: int = 0
) -> RunSpec:
    """Return the run that checks an arm. All have one seed, so that their outputs can be compared."""
    check = pinned.design.check
    assert check
    return pinned.run_spec(
        _with_the_baselines_tests(pinned, arm),
        name=f"{name}, check",
        subject=subject,
        slot=Slot(series=series, round=repeat, position=0, seed=0),
        scenario=Scenario(id=SCENARIO, command=check.commands[0], timeout=check.timeout),
        metrics=(),
        watch_command=False,
        procedure="research.execution.procedures:check",
        arguments=check.model_dump(mode="json"),
    )


def _with_the_baselines_tests(pinned: PinnedBaseline, arm: PinnedArm) -> PinnedArm:
    original, workspace = pinned.baseline.workspace, arm.workspace
    files = {
        p: original.file(p) for p in gate.matching(pinned.design.protected, workspace.differences(original))
    }
    try:
        workspace = layers.with_files(workspace, files)
    except Rejected:  # The treatment has a folder where the baseline has a file, or the reverse.
        for path, file in files.items():
            with suppress(Rejected):
                workspace = layers.with_files(workspace, {path: file})
    return arm.model_copy(update={"workspace": workspace})


def fault(run: Mapping[str, Any], *, is_baseline: bool) -> tuple[VerdictName, str] | None:
    """Return the verdict and the reason that a stored check gives, unless it passed."""
    if run["status"] == "ok":
        return None
    if run["status"] == "transport-error":
        return "transport-error", f"The sandbox failed twice. {run['error']}"
    arm = "The baseline" if is_baseline else "The treatment"
    if run["wall_s"] is None:  # It never came past the set-up.
        return "baseline-broken" if is_baseline else "failed", sentence(f"{arm} {run['error']}")
    if is_baseline:
        return "baseline-broken", sentence(f"{arm} fails the check, which {run['error']}")
    return "incorrect", sentence(f"{arm} fails a check that the baseline passes. It {run['error']}")


def output(run: Mapping[str, Any]) -> str:
    return f"{run['stdout_tail']}\n{run['stderr_tail']}".strip()[-limits.STORED_TAIL_CHARS :]
