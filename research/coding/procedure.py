"""The procedure that runs a coding agent in a sandbox, and the reader of its result."""

import os
from collections.abc import Mapping
from uuid import uuid4

from research import limits
from research._util.masker import Masker
from research._util.text import brief, sentence, some
from research.agent import Usage
from research.agent.endpoint import SECRET_CHARS
from research.coding import changes
from research.coding.agent import CodingAgent
from research.coding.events import events
from research.coding.locator import PROGRAMS
from research.coding.transcript import Transcript
from research.errors import Rejected, TransportError
from research.execution.procedures import Done, RunContext
from research.execution.run import TRANSPORT_EXIT, SandboxResult
from research.sandbox import machine
from research.sandbox.contract import Outcome, Sandbox
from research.workspace import trees
from research.workspace.layers import File

_APPEND = 'file=$1; shift; mkdir -p /tmp && printf %b "$@" >>"$file"'
_START = 'exec <"$1" && rm "$1" && shift && exec "$@"'
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\0": "\\0000"})
_WORD_CHARS, _WORDS = 16_000, 8
"""The size and number of arguments in one command. Linux takes 128 KiB in each, and a character up to 5 bytes."""
_UNSPENT = {"usage": Usage(), "cost_usd": 0.0}


def masker(agent: CodingAgent, env: Mapping[str, str]) -> Masker:
    """Return a masker of the agent's credential. `drive` masks its own results."""
    return Masker({name: key for name, key in _credential(agent, env).items() if len(key) >= SECRET_CHARS})


def drive(
    agent: CodingAgent,
    sandbox: Sandbox,
    prompt: str,
    *,
    timeout: float,
    env: Mapping[str, str],
    max_usd: float | None = None,
) -> tuple[Outcome, Transcript]:
    """Run the agent in a sandbox with its `mounts` and `network`. After `outcome.exceeded`, close the sandbox.

    The agent sees all of `env`, and its credential, which comes from this process if `env` lacks it.
    The outcome is `ok` only if the transcript has no error.
    """
    program, mask = PROGRAMS[agent.name], masker(agent, env)
    env = {**env, **agent.env, **_credential(agent, env)}
    command = ["sh", "-c", _START, "sh", _put(sandbox, program.stdin(prompt))]
    command += [*agent.command, *program.arguments(agent, max_usd)]
    outcome = sandbox.run(command, timeout=timeout, env=env, keep=limits.STREAM_BYTES)
    is_cut = len(outcome.stdout) >= limits.STREAM_BYTES
    outcome = outcome.model_copy(
        update={
            "stdout": mask.raw(outcome.stdout),
            "stderr": mask.raw(outcome.stderr[-limits.KEPT_OUTPUT_BYTES :]),
            "refused": tuple(map(mask.text, outcome.refused)),
        }
    )
    records = b""
    if program.records and not outcome.exceeded:
        found = sandbox.run(["sh", "-c", program.records], timeout=120, env=env, keep=limits.STREAM_BYTES)
        outcome = outcome.model_copy(update={"exceeded": found.exceeded})
        records = mask.raw(found.stdout) if found.ok and len(found.stdout) < limits.STREAM_BYTES else b""
    transcript = program.transcript(agent, list(events(outcome.stdout)), list(events(records)))
    # Both agents print a line before their first request.
    never_began = not outcome.stdout and 0 < (outcome.exit_code or 0) < 128
    error = _error(agent, outcome, transcript, timeout, is_cut=is_cut)
    more = {"error": error, "is_complete": transcript.is_complete and not is_cut}
    return _failing(outcome, error), transcript.model_copy(update=more | (_UNSPENT if never_began else {}))


def work(run: RunContext) -> Done:
    """The procedure of `CodingAgent.run_spec`."""
    spec = run.spec
    agent = CodingAgent.model_validate(spec.arguments["agent"])
    env = {name: value for name, value in run.env.items() if name not in spec.secrets}
    env |= _credential(agent, {})
    found: dict[str, File | None] = {}
    with run.open(network=agent.network, mounts=run.box.mounts | agent.mounts) as sandbox:
        before = changes.mark(sandbox, leave_out=spec.mounts)
        prompt, max_usd = spec.arguments["prompt"], spec.arguments["max_usd"]
        outcome, transcript = drive(
            agent, sandbox, prompt, timeout=spec.scenario.timeout, env=env, max_usd=max_usd
        )
        try:
            found = {} if outcome.exceeded else changes.since(sandbox, before)
        except (Rejected, TransportError) as error:  # Trying again would pay the agent twice.
            transcript = transcript.model_copy(update={"error": transcript.error or sentence(str(error))})
    entries = {path: trees.describe(*file) if file else trees.DELETED for path, file in found.items()}
    found = {path: file for path, file in found.items() if entries[path] != spec.workspace.entry(path)}
    mask = masker(agent, env)
    kinds = {path: file and file.kind for path, file in found.items()}
    # The run's own error quotes the last line that names one.
    stderr = outcome.stderr + (f"\nError: {transcript.error}".encode() if transcript.error else b"")
    return Done(
        _failing(outcome, transcript.error).model_copy(update={"stdout": b"", "stderr": stderr}),
        files={
            run.mask.text(mask.text(path)): mask.raw(file.content) for path, file in found.items() if file
        },
        notes=mask.data({"transcript": transcript.model_dump(mode="json"), "kinds": kinds}),
    )


def read(result: SandboxResult) -> tuple[Transcript, dict[str, File | None]]:
    """Return the transcript and the changed files of a run of `CodingAgent.run_spec`."""
    more: dict[str, object] = {"retried": result.retried}
    if "transcript" in result.notes:
        kinds = result.notes["kinds"].items()
        files = {path: File(kind, result.files[path]) if kind else None for path, kind in kinds}
        return Transcript.model_validate(result.notes["transcript"] | more), files
    if result.status == "transport-error":
        return Transcript(error=result.error, transport_failure=True), {}
    return Transcript.model_validate({"error": sentence(f"The run {result.error}")} | _UNSPENT), {}


def _credential(agent: CodingAgent, env: Mapping[str, str]) -> dict[str, str]:
    (name,) = agent.secrets
    if key := (env.get(name) or os.environ.get(name, "")).strip():
        return {name: key}
    raise TransportError(f"The secret {name} is not set on {machine.name()}.")


def _put(sandbox: Sandbox, content: str) -> str:
    """Write a new file outside the workspace, through arguments, and return its path."""
    path = f"/tmp/.prompt-{uuid4().hex}"
    content = content.encode(errors="replace").decode()
    words = [
        content[i : i + _WORD_CHARS].translate(_ESCAPES) for i in range(0, len(content) or 1, _WORD_CHARS)
    ]
    for start in range(0, len(words), _WORDS):
        outcome = sandbox.run(["sh", "-c", _APPEND, "sh", path, *words[start : start + _WORDS]], timeout=120)
        if not outcome.ok:
            reason = outcome.exceeded or brief(outcome.stderr.decode(errors="replace"))
            raise TransportError(f"Cannot write the prompt to /tmp in the sandbox: {reason}.")
    return path


def _error(
    agent: CodingAgent, outcome: Outcome, seen: Transcript, timeout: float, *, is_cut: bool
) -> str | None:
    stderr_end = brief(outcome.stderr[-600:].decode(errors="replace"), 600)
    if outcome.exceeded == "time":
        error = f"{agent.name} timed out after {timeout:g} s."
    elif outcome.exceeded:
        error = f"{agent.name} passed the sandbox's limit on {outcome.exceeded}."
    elif seen.error:
        error = f"{agent.name}: {brief(seen.error, 600)}"
    elif outcome.exit_code in (126, 127) and not outcome.stdout:
        error = (
            f"{agent.name} cannot start in this sandbox ({stderr_end}). Use an image with the libraries that it "
            "needs, such as ubuntu, and give the program itself as `executable` if the PATH has a wrapper."
        )
    elif not outcome.ok:
        error = f"{agent.name} exited with {outcome.exit_code}" + (f": {stderr_end}" if stderr_end else ".")
    elif not (seen.is_complete or is_cut):
        error = f"{agent.name} ended without a whole stream of events."
    else:
        return None
    return error + (f" It was refused {some(outcome.refused)}." if outcome.refused else "")


def _failing(outcome: Outcome, error: str | None) -> Outcome:
    """Give a failed agent the exit code 1, in place of success or of the code that would repeat a paid run."""
    if error and outcome.exit_code in (0, TRANSPORT_EXIT):
        return outcome.model_copy(update={"exit_code": 1})
    return outcome
