"""The procedure of a solution's run: the script, then the files that its scorer is to see."""

import os

from research.execution.procedures import Done, RunContext


def produce(run: RunContext) -> Done:
    with run.open() as sandbox:
        outcome = run.command(sandbox)
        if not outcome.ok:
            return Done(outcome)
        paths = run.spec.arguments["outputs"]
        if not paths:
            mounted = {place.partition("/")[0] for place in run.box.mounts}
            names = sandbox.run(["ls", "-A"], timeout=60).stdout.splitlines()
            paths = [name for name in map(os.fsdecode, names) if name not in mounted and name.isprintable()]
        return Done(outcome, files=sandbox.export(*paths) if paths else {})
