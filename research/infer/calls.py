"""Sending jobs to the checker's sandbox, as run specs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from research._util.base_model import digest
from research._util.text import count, some
from research.errors import ResearchError, TransportError
from research.execution.run import RunSpec, SandboxResult, Slot
from research.infer.checkers import Bound, Checker
from research.infer.findings import ExplorationResult
from research.infer.jobs import CheckerAnswer, CheckerJob
from research.infer.probes import SYSTEM, Case, Group, Probe, dealt
from research.infer.sources import Sources, tree_of
from research.sandbox.contract import Runtime
from research.spec.hypothesis import Resources, Scenario
from research.workspace import layers

MOST_TOGETHER = 200
UNPAID = ExplorationResult(kind="limit", why="the budget ended first. The same command continues")
_FEWEST_APART = 20
"""Each share explores the system again, which few monitors are not worth."""
_SLACK_SECONDS = 120
Send: TypeAlias = Callable[[Sequence[RunSpec]], Sequence[SandboxResult | None]]
"""Runs the specs. A result is `None` where the budget refused the run."""


def shares(probes: Group, least: int = 1) -> list[Group]:
    """For one job each."""
    return dealt(probes, max(least, -(-len(probes) // MOST_TOGETHER)))


@dataclass
class CheckerClient:
    send: Send
    series: str
    checker: Checker
    runtime: Runtime
    mounts: Mapping[str, Path]
    bound: Bound
    sources: Sources
    at_once: int

    def __call__(self, jobs: Sequence[CheckerJob]) -> list[CheckerAnswer | None]:
        """Return the checker's answer to each job, or `None` where the budget ended."""
        return [
            _answer(result) if result else None for result in self.send([self._spec(job) for job in jobs])
        ]

    def compile(self, probes: Group) -> dict[Probe, str]:
        """The errors of those that do not compile."""
        answers = self([CheckerJob(bound=self.bound, probes=tuple(share)) for share in shares(probes)])
        errors = {prefix: error for answer in answers if answer for prefix, error in answer.errors.items()}
        return {probe: errors[probe.prefix] for probe in probes if probe.prefix in errors}

    def explore(
        self, system: Mapping[Case, ExplorationResult], probes: Group, *, steps: bool
    ) -> dict[Probe, dict[Case, ExplorationResult]]:
        """Each monitor in each case, up to the first in which it fails. Most do in the very first."""
        found: dict[Probe, dict[Case, ExplorationResult]] = {probe: {} for probe in probes}
        cases, failed = list(system), set[Probe]()
        for wave in (
            cases[:1],
            *(cases[at : at + self.at_once] for at in range(1, len(cases), self.at_once)),
        ):
            left = [probe for probe in probes if probe not in failed]
            hands = min(self.at_once // max(1, len(wave)), len(left) // _FEWEST_APART)
            parts = [(case, share) for case in wave for share in shares(left, hands)]
            jobs = [
                CheckerJob(
                    bound=self.bound,
                    probes=tuple(share),
                    cases=(case,),
                    system={case.name: system[case]},
                    steps=steps,
                    most_fail=case == cases[0],
                )
                for case, share in parts
            ]
            for (case, share), answer in zip(parts, self(jobs), strict=True):
                for probe in (probe for probe in share if probe not in failed):
                    found[probe][case] = finding = answer.findings[probe.prefix] if answer else UNPAID
                    if finding.kind == "failed":
                        failed.add(probe)
        return found

    def _spec(self, job: CheckerJob) -> RunSpec:
        base = tree_of(_in_system(self.sources.files) | {probe.file: probe.code for probe in job.probes})
        bare = job.model_copy(
            update={"probes": tuple(p._replace(code="") for p in job.probes), "mutation": {}}
        )
        return RunSpec(
            name=_title(job),
            subject=digest(job),
            slot=Slot(series=self.series, round=0, position=0, seed=job.bound.seed),
            runtime=self.runtime,
            workspace=layers.lay(base, files=_in_system(job.mutation)),
            scenario=Scenario(
                id=self.checker.name, command=(self.checker.name,), timeout=job.bound.seconds + _SLACK_SECONDS
            ),
            metrics=(),
            resources=Resources.model_validate({"memory": self.checker.memory}),
            mounts=dict(self.mounts),
            procedure="research.infer.jobs:carry_out",
            arguments=bare.model_dump(mode="json"),
        )


def _in_system(files: Mapping[str, str]) -> dict[str, str]:
    return {f"{SYSTEM}/{name}": text for name, text in files.items()}


def _title(job: CheckerJob) -> str:
    what = count(len(job.probes), "monitor") if job.probes else "the project"
    if job.mutation:
        return f"{what} on a mutant of {some(job.mutation)}"
    return f"{what} in {some(case.name for case in job.cases)}" if job.cases else f"compile {what}"


def _answer(result: SandboxResult) -> CheckerAnswer:
    if result.status == "transport-error":
        raise TransportError(f"The sandbox failed twice. {result.error}")
    if result.status != "ok":
        raise ResearchError(f"The checker {result.error}")
    return CheckerAnswer.model_validate(result.notes)
