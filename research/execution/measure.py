"""The default procedure, which runs one command in a fresh sandbox and reads its metrics."""

from research._util.masker import Masker
from research.execution import access
from research.execution.procedures import Done, RunContext
from research.execution.run import RunSpec
from research.metrics import readers
from research.metrics.readings import Readings
from research.sandbox.contract import Outcome


def measure(run: RunContext) -> Done:
    path = run.spec.scenario.metrics_file
    with run.open() as sandbox:
        if path:  # A copy left in the workspace must not pass for this run's.
            sandbox.run(["rm", "-f", "--", path], timeout=60)
        was_read = access.watch(sandbox, run.box.workspace, run.watched)
        outcome = run.command(sandbox)
        read = was_read() if outcome.ok else None
        file = next(iter(sandbox.export(path).values()), None) if path and outcome.ok else None
    found = _readings(run.spec, outcome, file, run.mask) if outcome.ok else Readings()
    return Done(outcome, found, read=read)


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
