"""One call of the checker as a run spec: the project, some monitors, and test cases that wire them in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias
from xml.sax.saxutils import escape

from research.errors import OverBudget, TransportError
from research.frozen import digest
from research.infer.checkers import PROJECT, Answer, Bound
from research.infer.language.declarations import Test
from research.runs.model import RunResult, RunSpec, Slot
from research.sandbox.contract import Runtime
from research.spec.hypothesis import Scenario
from research.text import count
from research.workspace import layers, trees

_SLACK_SECONDS = 120
Send: TypeAlias = Callable[[Sequence[RunSpec]], Sequence[RunResult | None]]


class Probe(NamedTuple):
    """A monitor or a canary, with its names made unique by the prefix."""

    prefix: str
    name: str
    code: str

    @property
    def file(self) -> str:
        return f"{self.prefix}{self.name}.p"


class Case(NamedTuple):
    """A test case. A declaration with parameters has several, whose names add a suffix to its own."""

    test: Test
    suffix: str

    @property
    def name(self) -> str:
        return self.test.name + self.suffix


Group: TypeAlias = Sequence[Probe]


@dataclass(frozen=True)
class Call:
    groups: Sequence[Group]
    """Each is wired into its own copy of the case. Without a case, they are only compiled."""
    case: Case | None = None
    schedules: int = 1
    traces: bool = False

    @property
    def tests(self) -> list[str]:
        """None is the start of another, since `p` matches by prefix."""
        return [f"Rt{number}x{self.case.suffix}" for number in range(len(self.groups))] if self.case else []


@dataclass(frozen=True)
class Caller:
    send: Send
    series: str
    checker: str
    runtime: Runtime
    mounts: Mapping[str, Path]
    bound: Bound
    tree: str
    mutation: Mapping[str, str] | None = None
    label: str = ""

    def mutated(self, files: Mapping[str, str], label: str, bound: Bound) -> "Caller":
        return replace(
            self, mutation={f"project/{name}": text for name, text in files.items()}, label=label, bound=bound
        )

    def _spec(self, call: Call) -> RunSpec:
        probes = [probe for group in call.groups for probe in group]
        files = {f"monitors/{probe.file}": probe.code for probe in probes}
        if call.case:
            wired = (
                call.case.test.wired(f"Rt{n}x", (p.prefix + p.name for p in g))
                for n, g in enumerate(call.groups)
            )
            files["monitors/wiring.p"] = "\n".join(wired)
        listed = "".join(f"<PFile>{escape(name)}</PFile>" for name in (*trees.listing(self.tree), *files))
        files[PROJECT] = (
            f"<Project><ProjectName>Research</ProjectName><InputFiles>{listed}</InputFiles></Project>"
        )
        workspace = layers.lay(self.tree, files=files | dict(self.mutation or {}))
        bound = self.bound.model_copy(update={"schedules": call.schedules})
        arguments = {
            "checker": self.checker,
            "tests": call.tests,
            "bound": bound.model_dump(),
            "traces": call.traces,
        }
        what = (
            f"{probes[0].name}"
            if len(probes) == 1
            else count(len(probes), "monitor")
            if probes
            else "the project"
        )
        task = f"{call.case.name}, {count(call.schedules, 'schedule')}" if call.case else "compile"
        return RunSpec(
            name=f"{self.label}{what}: {task}",
            subject=digest([workspace, arguments]),
            slot=Slot(series=self.series, round=0, position=0, seed=bound.seed),
            runtime=self.runtime,
            workspace=workspace,
            scenario=Scenario(
                id=self.checker, command=(self.checker,), timeout=bound.seconds + _SLACK_SECONDS
            ),
            metrics=(),
            mounts=dict(self.mounts),
            procedure="research.infer.checkers:ask",
            arguments=arguments,
        )

    def __call__(self, calls: Sequence[Call]) -> list[Answer]:
        return [_answer(result) for result in self.send([self._spec(call) for call in calls])]


def _answer(result: RunResult | None) -> Answer:
    if result is None:
        raise OverBudget("The budget allows no further run of the checker.")
    if result.status == "transport-error":
        raise TransportError(f"The sandbox failed twice. {result.error}")
    return (
        Answer.model_validate(result.notes)
        if result.status == "ok"
        else Answer(trouble=f"The checker {result.error}")
    )
