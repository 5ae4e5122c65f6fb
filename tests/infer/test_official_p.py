"""Against a stand-in: snappea's imitation of `p check`."""

import subprocess
import sys
from pathlib import Path

import pytest

from research.infer.checkers import PROJECT, Bound, OfficialP
from research.infer.findings import steps_in
from research.infer.language.monitors import Monitor
from research.infer.probes import SYSTEM, WIRING, Case, Probe, project_file
from research.infer.sources import Sources
from research.sandbox.contract import Outcome
from tests.infer import kit

BIN = Path(sys.executable).parent
STAND_IN = f"""#!/bin/sh
if [ "$1" = compile ]; then "{BIN}/snappea" tests "$3" && echo "Compilation succeeded."
else exec "{BIN}/snappea-compat" "$@"; fi
"""


@pytest.fixture
def execute(tmp_path):
    (tmp_path / "p").write_text(STAND_IN)
    (tmp_path / "p").chmod(0o755)

    def run(*words):
        env = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
        done = subprocess.run(list(map(str, words)), cwd=tmp_path, env=env, capture_output=True, check=False)
        return Outcome(exit_code=done.returncode, stdout=done.stdout, stderr=done.stderr, wall_s=0)

    return run


def test_it_reads_lists_passes_bugs_and_compile_errors(tmp_path, execute):
    for folder in (SYSTEM, "monitors"):
        (tmp_path / folder).mkdir()
    sized = "param k: int; test param (k in [1, 10]) tcSized [main = Main]: { Main };"
    (tmp_path / SYSTEM / "main.p").write_text(kit.SYSTEM.replace("MORE", "") + sized)
    probes = [
        Probe.of(Monitor(kit.monitor("", body)["specCode"]), f"Rm{number}x_")
        for number, body in enumerate(("assert p.id > 0;", 'assert p.id < 2, "Found 0 bugs.";'))
    ]
    for probe in probes:
        (tmp_path / probe.file).write_text(probe.code)
    case = Case(Sources.read(tmp_path / SYSTEM).program.tests[1], "___k_1")
    tests, wiring = case.copies([[probe] for probe in probes])
    (tmp_path / WIRING).write_text(wiring)
    (tmp_path / PROJECT).write_text(project_file(probes))

    listed, errors = OfficialP().compile(execute)
    assert (errors, len(listed), "tcSized___k_10" in listed) == (None, 7, True)
    bound = Bound(schedules=7, max_steps=100, seed=1, seconds=60)
    reports, _ = OfficialP().check(execute, [*tests, "tcMissing"], bound, "out")
    assert {test: (r.status, r.schedules) for test, r in reports.items()} == {
        tests[0]: ("ok", 7),
        tests[1]: ("bug", 1),
    }
    assert reports[tests[1]].message.endswith("Found 0 bugs.")
    assert "2. eNumber (id=2" in steps_in((tmp_path / reports[tests[1]].trace_file).read_text(), probes[1])

    (tmp_path / probes[0].file).write_text("spec")
    assert "Error" in OfficialP().compile(execute)[1]
    assert OfficialP().check(execute, tests, bound, "out")[0] == {}
