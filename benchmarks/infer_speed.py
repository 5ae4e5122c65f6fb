"""`infer` on 100 candidates, beside a bare loop that compiles and checks each monitor and canary in turn.

The loop has no sandbox, gate, record or report, and its files are written before the clock starts. Ours is the whole
flow without mutants, called in this process, with the Prefect server up. The argument is the number of repeats.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench_kit import RESEARCH, figure, medians, private_home, run

from research import flows
from research.cli import scaffold
from research.infer import templates
from research.infer.candidates import CandidateInvariant
from research.infer.language import canaries
from research.infer.language.monitors import Monitor
from research.infer.sources import Sources

SNAPPEA = Path(sys.executable).with_name("snappea")
CANDIDATES = 100


class Loop:
    def __init__(self, project: Path, candidates: Sequence[CandidateInvariant], folder: Path) -> None:
        self._folder, self._system = folder, sorted(project.glob("*.p"))
        self._files: dict[str, list[Path]] = {}
        (test,) = Sources.read(project).program.tests
        for each in candidates:
            codes = [each.spec_code, *(canary.code for canary in canaries.derive(Monitor(each.spec_code)))]
            self._files[each.name] = [folder / f"{each.name}-{number}.p" for number in range(len(codes))]
            for file, code in zip(self._files[each.name], codes, strict=True):
                file.write_text(f"{code}\n{test.wired('tcOne', [each.name])}")

    def _fails(self, file: Path, schedules: int) -> bool:
        """One call both compiles and checks."""
        flags = f"tcOne -n {schedules} --seed 0 -j 1 --fail-on-max-steps -o out".split()
        command = [SNAPPEA, "check", *self._system, file, *flags]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, check=False)
        assert done.returncode in (0, 1), done.stderr
        return done.returncode == 1

    def verdicts(self, schedules: int) -> dict[str, str]:
        found = {}
        for name, (monitor, *its_canaries) in self._files.items():
            if self._fails(monitor, schedules):
                found[name] = "FAILS"
            else:
                trips = all(self._fails(canary, schedules) for canary in its_canaries)
                found[name] = "HOLDS-BOUNDED" if trips else "VACUOUS"
        return found


def compare(project: Path, candidates: Sequence[CandidateInvariant], schedules: int, repeats: int) -> None:
    root = project.parent
    file, results = root / "candidates.json", root / "results"
    file.write_text(json.dumps([each.model_dump(mode="json") for each in candidates]))
    loop, answers = Loop(project, candidates, root), []

    def ours(jobs: int | None) -> None:
        bound = {"schedules": schedules, "mutants": 0}
        found = flows.infer(project, candidates=file, results_dir=results, fresh=True, jobs=jobs, **bound)
        answers.append({each.name: each.verdict for each in found})

    flags = ("--candidates", file, "--results-dir", results, "--schedules", str(schedules), "--mutants", "0")
    bare, default, one_job, command = medians(
        lambda: answers.append(loop.verdicts(schedules)),
        lambda: ours(None),
        lambda: ours(1),
        lambda: run(RESEARCH, "infer", project, *flags, "--fresh"),
        repeats=repeats,
    )
    assert all(answer == answers[0] for answer in answers), "The verdicts differ."
    holding = sum(verdict == "HOLDS-BOUNDED" for verdict in answers[0].values())
    figure(
        f"infer: {len(candidates)} candidates, {holding} hold, {schedules:,} schedules",
        f"{default:.1f} s, {bare / default:.1f}x; one job {bare / one_job:.1f}x; the command {bare / command:.1f}x",
        f"{bare:.1f} s, a bare loop",
        "2x" if schedules == 3000 else "",
    )


if __name__ == "__main__":
    with private_home() as home:
        scaffold.p_programs(home)
        project, repeats = home / "two-phase-commit", int(sys.argv[1]) if sys.argv[1:] else 3
        proposed = templates.propose(Sources.read(project).program).items
        # This also loads the libraries, as any earlier call in a process would have.
        screened = flows.infer(project, schedules=100, mutants=0, results_dir=home / "results")
        holds = {each.name for each in screened if each.holds}
        good, bad = ([c for c in proposed if (c.name in holds) is wanted] for wanted in (True, False))
        for mix, schedules in (
            (proposed[:CANDIDATES], 3000),
            (good[:50] + bad[:50], 3000),
            (good[:5] + bad[:95], 3000),
            (proposed[:CANDIDATES], 100),
        ):
            compare(project, mix, schedules, repeats)
