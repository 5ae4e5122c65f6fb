"""A sweep that is stopped leaves no sandbox, and goes on where it was."""

import json
import os
import signal

import psutil
import pytest


def sleeping(seconds):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_sweep_resumes(lab, either_sandbox, wait_until, how):
    pause = f"0.3{os.getpid()}{how}"
    lab.write(lab.entry("idea", 150, script=f'sleep {pause}; echo "{{\\"score\\": ${{SCORE:-100}}}}"'))
    with lab.start("sweep") as process:
        wait_until(lambda: lab.results.run_ids() and len(lab.reps()) >= 4)
        wait_until(lambda: sleeping(pause))
        os.killpg(process.pid, how)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    wait_until(lambda: not sleeping(pause))
    kept = len(lab.reps())
    if how != signal.SIGKILL:
        assert lab.results.manifest(lab.results.run_ids()[0]).state == "interrupted"

    verdict = lab.run()["idea"]
    assert (verdict.verdict, verdict.provenance.attempt) == ("winner", 1)
    assert len(verdict.provenance.measured_in) == 2
    assert kept + len(lab.reps()) <= 2 * verdict.n_reps + 1


def test_a_long_run_ends_with_a_killed_sweep(lab, either_sandbox, wait_until, research_home):
    pause = f"9{os.getpid()}"
    lab.write(lab.entry("idea", script=f"sleep {pause}"))
    with lab.start("sweep") as process:
        wait_until(lambda: sleeping(pause))
        os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: not sleeping(pause), seconds=20)


def test_two_sweeps_of_one_project_measure_once(lab):
    lab.write(lab.entry("idea", 150))
    with lab.start("sweep") as first, lab.start("sweep") as second:
        outputs = [json.loads(process.communicate()[0]) for process in (first, second)]
    assert outputs[0] == outputs[1]
    assert sorted(lab.results.manifest(run_id).n_runs > 0 for run_id in lab.results.run_ids()) == [
        False,
        True,
    ]
