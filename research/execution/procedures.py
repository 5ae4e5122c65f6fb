"""A procedure is the function, named in a run spec, that does a run's work in its sandbox. `measure` is the default."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from research import limits
from research._util.base_model import digest
from research._util.masker import Masker
from research._util.text import printable
from research.execution import access
from research.execution.run import RunSpec
from research.metrics import readers
from research.metrics.outputs import condensed
from research.metrics.readings import Readings
from research.sandbox import machine
from research.sandbox.backends import backend
from research.sandbox.contract import WORKDIR, Outcome, Sandbox, SandboxSpec
from research.spec.hypothesis import Check


@dataclass(frozen=True)
class RunContext:
    spec: RunSpec
    box: SandboxSpec
    """The sandbox's spec. It starts from the set-up's checkpoint, if there is a set-up."""
    env: Mapping[str, str]
    """The command's variables, including the secrets and `RESEARCH_SEED`."""
    mask: Masker
    watched: Sequence[str] = ()
    """The files whose reads the procedure should watch for."""

    def open(self, **changes: object) -> AbstractContextManager[Sandbox]:
        return backend(self.box.runtime.backend).open(self.box.model_copy(update=changes))

    def command(self, sandbox: Sandbox) -> Outcome:
        """Run the scenario's command."""
        return self.run(sandbox, self.spec.scenario.command)

    def run(self, sandbox: Sandbox, command: Sequence[str]) -> Outcome:
        """Run a command. Its output names the workspace by its usual path, so that rounds read alike."""
        outcome = run_in(sandbox, command, self.spec.scenario.timeout, self.env)
        if not (suffix := self.box.workdir_suffix):
            return outcome
        own, usual = (WORKDIR + suffix).encode(), WORKDIR.encode()
        streams = {"stdout": outcome.stdout.replace(own, usual), "stderr": outcome.stderr.replace(own, usual)}
        return outcome.model_copy(update=streams)


@dataclass(frozen=True)
class Done:
    outcome: Outcome
    """The outcome of the command that decides whether the run failed."""
    found: Readings = field(default_factory=Readings)
    files: Mapping[str, bytes] = field(default_factory=dict)
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Any further results, as JSON. Secrets in them and in the files are masked later."""
    spent: tuple[float | None, int | None] | None = None
    """The dollars and tokens spent, each `None` if unknown. If absent, the command's `cost_usd` counts."""
    read: tuple[str, ...] | None = None
    """The watched files that the command read, if that is known."""
    outputs: Mapping[str, str] = field(default_factory=dict)
    transport_error: str | None = None
    """A transport failure that has had its one retry inside the run."""


def either(one: bool | tuple[str, ...], other: bool | tuple[str, ...]) -> bool | tuple[str, ...]:
    """Return the network access that satisfies both requests."""
    if isinstance(one, tuple) and isinstance(other, tuple):
        return tuple(sorted({*one, *other}))
    return one is True or other is True or one or other


def run_in(sandbox: Sandbox, command: Sequence[str], timeout: float, env: Mapping[str, str]) -> Outcome:
    outcome = sandbox.run(command, timeout=timeout, env=env)
    if not outcome.ok:
        machine.require_disk()  # Now, before closing the sandbox frees some.
    return outcome


def measure(run: RunContext) -> Done:
    """Run the scenario's command in a fresh sandbox, and read its metrics."""
    path = run.spec.scenario.metrics_file
    with run.open() as sandbox:
        # A copy left in the workspace must not pass for this run's.
        if written := [*filter(None, [path]), *run.spec.output_files]:
            sandbox.run(["rm", "-f", "--", *written], timeout=60)
        was_read = access.watch(sandbox, run.box.workspace, run.watched)
        outcome = run.command(sandbox)
        read = was_read() if outcome.ok else None
        file = next(iter(sandbox.export(path).values()), None) if path and outcome.ok else None
        outputs = _outputs(run, sandbox, outcome) if run.spec.keeps_output and outcome.ok else {}
    found = _readings(run.spec, outcome, file, run.mask) if outcome.ok else Readings()
    return Done(outcome, found, read=read, outputs=outputs)


def check(run: RunContext) -> Done:
    """Run a check's commands in turn, until one fails."""
    asked, outcomes = Check.model_validate(run.spec.arguments), []
    with run.open(network=either(asked.network, run.box.network)) as sandbox:
        for command in asked.commands:
            outcomes.append(outcome := run.run(sandbox, command))
            if not outcome.ok:
                return Done(outcome)
    return Done(outcome, outputs=_streams(run, outcomes))


def _streams(run: RunContext, outcomes: Sequence[Outcome]) -> dict[str, str]:
    def text(data: bytes) -> str:
        return condensed(run.mask.raw(data), is_cut=len(data) >= limits.KEPT_OUTPUT_BYTES)

    return {name: "\n".join(text(getattr(each, name)) for each in outcomes) for name in ("stdout", "stderr")}


def _outputs(run: RunContext, sandbox: Sandbox, outcome: Outcome) -> dict[str, str]:
    files = sandbox.export(*run.spec.output_files) if run.spec.output_files else {}
    if len(files) > limits.COMPARED_OUTPUT_FILES:
        listing = (f"{name}: {digest(condensed(files[name]))[:16]}" for name in sorted(files))
        files = {"*": "\n".join(listing).encode(errors="replace")}
    named = {f"file {printable(run.mask.text(name))}": run.mask.raw(data) for name, data in files.items()}
    return _streams(run, [outcome]) | {name: condensed(data) for name, data in named.items()}


def _readings(spec: RunSpec, outcome: Outcome, file: bytes | None, mask: Masker) -> Readings:
    def read(decode: Masker) -> Readings:
        text = None if file is None else decode(file)
        stdout, stderr = decode(outcome.stdout), decode(outcome.stderr)
        return readers.read(spec.scenario, spec.metrics, stdout=stdout, stderr=stderr, file=text)

    found = read(mask)
    if not (found.unreadable and spec.secrets):
        return found
    # A short secret can occur in a number by chance. Only the wanted numbers are taken from the bare output.
    bare = read(Masker({}))
    numbers = {name: value for name, value in bare.metrics.items() if name.partition(" [")[0] in spec.metrics}
    unreadable = {name: reason for name, reason in found.unreadable.items() if name not in numbers}
    return found.model_copy(update={"metrics": found.metrics | numbers, "unreadable": unreadable})
