"""The client that sends requests to the checker's sandbox, as run specs."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from research import __version__
from research._util.base_model import digest
from research._util.files import scratch
from research._util.text import count, some
from research.errors import ResearchError, TransportError
from research.execution.run import RunSpec, SandboxResult, Slot
from research.infer import checkers
from research.infer.findings import ExplorationResult
from research.infer.inputs import InferenceInputs
from research.infer.probes import SYSTEM, Case, Group, Probe, split
from research.infer.procedure import CheckerAnswer, CheckerRequest
from research.infer.sources import tree_of
from research.sandbox import backends
from research.sandbox.contract import RuntimeRequest
from research.spec.hypothesis import Resources, Scenario
from research.workspace import layers

MOST_TOGETHER = 200
UNPAID = ExplorationResult(kind="unpaid", why="the budget ended first. The same command continues")
_FEWEST_APART = 20
"""The fewest monitors that are worth a run of their own, since each run explores the system again."""
_SLACK_SECONDS = 120
Send: TypeAlias = Callable[[Sequence[RunSpec]], Sequence[SandboxResult | None]]
"""A function that runs specs. A result is `None` where the budget refused the run."""


def shares(probes: Group, least: int = 1) -> list[Group]:
    """Split the monitors into at least this many groups, each small enough for one request."""
    return split(probes, max(least, -(-len(probes) // MOST_TOGETHER)))


class CheckerClient:
    def __init__(self, inputs: InferenceInputs, send: Send) -> None:
        settings, options = inputs.settings, inputs.project.options
        self.sources, self.at_once, self._send = inputs.sources, options.jobs, send
        self._checker = checkers.named(settings.checker)
        self._mounts, version = self._checker.install()
        with scratch() as empty:
            private = (self.sources.folder,)
            request = RuntimeRequest(
                image=settings.image, project=empty, workspace=empty, tree="", private=private
            )
            self.runtime = backends.pin(options.sandbox, request)
        sealed = settings.model_dump(exclude={"proposers", "image"})
        self.bound = checkers.Bound(**sealed, seconds=settings.timeout)
        self.seal = digest([__version__, self.sources.tree, version or self.runtime.fingerprint, sealed])
        """The seal of everything but the candidates."""
        self.series = f"infer-{digest([self.seal, self.runtime.fingerprint])[:16]}"
        self._answers: dict[str, CheckerAnswer] = {}
        """The answers so far, by the request's digest, so that this inference pays for none twice."""

    def ask(self, requests: Sequence[CheckerRequest]) -> list[CheckerAnswer | None]:
        """Return the checker's answer to each request, or `None` where the budget ended."""
        keys = [digest(request) for request in requests]
        new = {key: each for key, each in zip(keys, requests, strict=True) if key not in self._answers}
        specs = [self._spec(each, key) for key, each in new.items()]
        for spec, result in zip(specs, self._send(specs) if specs else (), strict=True):
            if result:
                self._answers[spec.subject] = _answer(result)
        return [self._answers.get(key) for key in keys]

    def compile(self, probes: Group) -> dict[Probe, str]:
        """Return the errors of the monitors that do not compile."""
        answers = self.ask(
            [CheckerRequest(bound=self.bound, probes=tuple(share)) for share in shares(probes)]
        )
        errors = {prefix: error for answer in answers if answer for prefix, error in answer.errors.items()}
        return {probe: errors[probe.prefix] for probe in probes if probe.prefix in errors}

    def explore(
        self, system: Mapping[Case, ExplorationResult], probes: Group, *, steps: bool
    ) -> dict[Probe, dict[Case, ExplorationResult]]:
        """Check each monitor in each case, up to the first in which it fails. Most fail in the very first."""
        found: dict[Probe, dict[Case, ExplorationResult]] = {probe: {} for probe in probes}
        cases, failed = list(system), set[Probe]()
        later = [cases[at : at + self.at_once] for at in range(1, len(cases), self.at_once)]
        for wave in (cases[:1], *later):
            left = [probe for probe in probes if probe not in failed]
            least = min(self.at_once // max(1, len(wave)), len(left) // _FEWEST_APART)
            parts = [(case, share) for case in wave for share in shares(left, least)]
            requests = [
                CheckerRequest(
                    bound=self.bound,
                    probes=tuple(share),
                    cases=(case,),
                    system={case.name: system[case]},
                    steps=steps,
                    most_fail=case == cases[0],
                )
                for case, share in parts
            ]
            for (case, share), answer in zip(parts, self.ask(requests), strict=True):
                for probe in (probe for probe in share if probe not in failed):
                    found[probe][case] = finding = answer.findings[probe.prefix] if answer else UNPAID
                    if finding.kind == "failed":
                        failed.add(probe)
        return found

    def _spec(self, request: CheckerRequest, subject: str) -> RunSpec:
        base = tree_of(_in_system(self.sources.files) | {probe.file: probe.code for probe in request.probes})
        bare = request.model_copy(
            update={"probes": tuple(p._replace(code="") for p in request.probes), "mutation": {}}
        )
        return RunSpec(
            name=_title(request),
            subject=subject,
            slot=Slot(series=self.series, round=0, position=0, seed=request.bound.seed),
            runtime=self.runtime,
            workspace=layers.lay(base, files=_in_system(request.mutation)),
            scenario=Scenario(
                id=self._checker.name,
                command=(self._checker.name,),
                timeout=request.bound.seconds + _SLACK_SECONDS,
            ),
            metrics=(),
            resources=Resources.model_validate({"memory": self._checker.memory}),
            mounts=self._mounts,
            procedure="research.infer.procedure:answer_request",
            arguments=bare.model_dump(mode="json"),
        )


def _in_system(files: Mapping[str, str]) -> dict[str, str]:
    return {f"{SYSTEM}/{name}": text for name, text in files.items()}


def _title(request: CheckerRequest) -> str:
    what = count(len(request.probes), "monitor") if request.probes else "the project"
    if request.mutation:
        return f"{what} on a mutant of {some(request.mutation)}"
    return f"{what} in {some(case.name for case in request.cases)}" if request.cases else f"compile {what}"


def _answer(result: SandboxResult) -> CheckerAnswer:
    if result.status == "transport-error":
        raise TransportError(f"The sandbox failed twice. {result.error}")
    if result.status != "ok":
        raise ResearchError(f"The checker {result.error}")
    return CheckerAnswer.model_validate(result.notes)
