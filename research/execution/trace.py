"""The procedure of an untimed run that records what a Python or Node project returns to its benchmark."""

from importlib.resources import files

from research._util.text import printable
from research.execution.procedures import Done, RunContext

_FOLDER = "/tmp/research-trace"
_INSTALL = f"""mkdir -p {_FOLDER} && cd {_FOLDER} &&
printf %s "$1" >sitecustomize.py && printf %s "$2" >preload.cjs && printf %s "$3" >benchmark"""
_TRACED = f"""export RESEARCH_TRACED="$(pwd -P)" PYTHONPATH="{_FOLDER}${{PYTHONPATH:+:$PYTHONPATH}}"
export NODE_OPTIONS="--require {_FOLDER}/preload.cjs $NODE_OPTIONS"
exec "$@"
"""
_MOST_BYTES = 2**18


def record_returns(run: RunContext) -> Done:
    scripts = files("research.execution").joinpath("scripts")
    sources = [scripts.joinpath(f"record_returns.{suffix}").read_text() for suffix in ("py", "js")]
    with run.open() as sandbox:
        sandbox.run(["sh", "-c", _INSTALL, "sh", *sources, run.spec.arguments["benchmark"]], timeout=60)
        outcome = run.run(sandbox, ["sh", "-c", _TRACED, "sh", *run.spec.scenario.command])
        if not outcome.ok:
            return Done(outcome)
        lines = sandbox.run(["head", "-c", str(_MOST_BYTES), f"{_FOLDER}/returns"], timeout=60).stdout
    return Done(outcome, outputs={"returns": printable(run.mask(lines).rpartition("\n")[0])})
