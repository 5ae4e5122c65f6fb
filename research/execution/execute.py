"""Executes a run spec: its set-up once, and then its procedure."""

import json
import os
import random
import re
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pkgutil import resolve_name

from research import limits
from research._util.base_model import digest
from research._util.files import try_lock, write_atomically
from research._util.home import cache_lock, cache_note, state_dir
from research._util.masker import Masker
from research._util.text import brief, printable, some
from research.errors import TransportError
from research.execution import access, installed
from research.execution.procedures import Done, RunContext, either, run_in
from research.execution.run import TRANSPORT_EXIT, RunSpec, SandboxResult
from research.metrics import readers
from research.sandbox import machine
from research.sandbox.backends import backend
from research.sandbox.contract import Limits, Outcome, SandboxSpec
from research.spec.hypothesis import HARNESS_METRICS, Setup


def execute(spec: RunSpec, box: SandboxSpec) -> SandboxResult:
    """Execute one run. Raise `TransportError` if the sandbox fails, or the command reports a transport failure."""
    machine.require_disk()
    secrets = {name: os.environ.get(name, "") for name in spec.secrets}
    if unset := [name for name, value in secrets.items() if not value]:
        raise TransportError(f"The secret {unset[0]} is not set on {machine.name()}.")
    mask = Masker(secrets)
    env = spec.env | secrets
    with _gpus(spec.resources.gpus) as gpus:
        box = box.model_copy(update={"gpus": gpus, "replaced": installed.stubs(box)})
        read: tuple[str, ...] | None = ()
        if spec.setup:
            inputs = [box.runtime, box.workspace, box.mounts, box.replaced, spec.data, spec.watched]
            # What a set-up downloads can change, so all arms fetch it in the same study.
            fetched_in = spec.slot.series if spec.setup.network or spec.network else None
            key = digest([*inputs, spec.setup, spec.env, spec.secrets, fetched_in])
            prepared = _set_up(box, spec.setup, spec.watched, env, key, mask)
            if isinstance(prepared, SandboxResult):
                return prepared
            box, read = box.model_copy(update={"checkpoint": key}), prepared
        # What the set-up has read needs no second look.
        watched = [] if read is None or not spec.watch_command else [p for p in spec.watched if p not in read]
        started_at, began = time.time(), time.monotonic()
        env |= {"RESEARCH_SEED": str(spec.slot.seed)}
        if spec.varies_surroundings:
            box, env = _varied(spec, box, env)
        context = RunContext(spec, box, env, mask, watched)
        done: Done = resolve_name(spec.procedure)(context)
    result = _result(done.outcome, mask, box.limits, spec.scenario.timeout, started_at)
    cost_usd, tokens = done.spent or (readers.cost(spec.scenario, done.found, done.outcome.stdout), None)
    more = {
        "cost_usd": cost_usd,
        "tokens": tokens,
        "files": {path: mask.raw(content) for path, content in done.files.items()},
        "notes": mask.data(dict(done.notes)),
        "outputs": dict(done.outputs),
        "elapsed_s": time.monotonic() - began,
    }
    if read is not None and spec.watched and spec.watch_command and (done.read is not None or not watched):
        more["read"] = (*read, *(done.read or ()))
    if done.transport_error:
        more |= {"status": "transport-error", "error": mask.text(done.transport_error)}
    return result.model_copy(update=dict(done.found) | more)


def _varied(spec: RunSpec, box: SandboxSpec, env: dict[str, str]) -> tuple[SandboxSpec, dict[str, str]]:
    """Vary by round what should not matter, since it moves the stack and the heap, and one arm could gain by that.

    A set-up may have written the workspace's path into what it built, and then the path stays.
    """
    chance = random.Random(spec.slot.seed)
    padding = {"RESEARCH_PADDING": "x" * chance.randrange(4096)}
    suffix = "" if spec.setup else "-" + "x" * chance.randrange(64)
    return box.model_copy(update={"workdir_suffix": suffix}), env | padding


def _set_up(
    box: SandboxSpec, setup: Setup, watched: Sequence[str], env: Mapping[str, str], key: str, mask: Masker
) -> SandboxResult | tuple[str, ...] | None:
    """Make the checkpoint unless it exists, and return the watched files that its commands read, if known.

    A failed set-up is returned as a result, and is not cached.
    """
    sandboxes, note = backend(box.runtime.backend), cache_note(["read", key])
    with cache_lock(key):
        if sandboxes.has_checkpoint(key):
            with suppress(FileNotFoundError):
                os.utime(note)
                return tuple(json.loads(note.read_bytes()))
            return None
        started_at = time.time()
        changes = {"network": either(setup.network, box.network), "for_setup": True}
        with sandboxes.open(box.model_copy(update=changes)) as sandbox:
            was_read = access.watch(sandbox, box.workspace, watched)
            for command in setup.commands:
                outcome = run_in(sandbox, command, setup.timeout, env)
                if not outcome.ok:
                    result = _result(outcome, mask, box.limits, setup.timeout, started_at)
                    error = f"failed in set-up, where `{brief(' '.join(command), 60)}` {result.error}"
                    untimed = dict.fromkeys(HARNESS_METRICS)
                    return result.model_copy(update={"error": error, "timed_out": False, **untimed})
            if (read := was_read()) is not None:
                write_atomically(note, json.dumps(read).encode())
            sandbox.checkpoint(key)
    return read


def _result(
    outcome: Outcome, mask: Masker, allowed: Limits, timeout: float, started_at: float
) -> SandboxResult:
    stdout, stderr = (
        printable(mask(stream)[-limits.STORED_TAIL_CHARS :]) for stream in (outcome.stdout, outcome.stderr)
    )
    error_line = _error_line(f"{stdout}\n{stderr}")
    if outcome.exit_code == TRANSPORT_EXIT and not outcome.exceeded:
        raise TransportError(
            f"The command exited with {TRANSPORT_EXIT} to report a transport failure. {error_line}".strip()
        )
    refused = tuple(map(mask.text, outcome.refused))
    blocked = f", after it was refused {some(refused)}, which `network` does not list" if refused else ""
    return SandboxResult(
        status="ok" if outcome.ok else "failed",
        error=None if outcome.ok else _describe(outcome, allowed, timeout, error_line) + blocked,
        refused=refused,
        left_running=outcome.left_running,
        exit_code=outcome.exit_code,
        timed_out=outcome.exceeded == "time",
        started_at=started_at,
        wall_s=outcome.wall_s,
        cpu_s=outcome.cpu_s,
        max_rss_mb=outcome.max_rss_mb,
        stdout_tail=stdout,
        stderr_tail=stderr,
    )


def _error_line(output: str) -> str:
    """Return the last line that names an error, since tools often end on a hint or a warning."""
    lines = [line for line in reversed(output.split("\n")) if line.strip()]
    errors = (line for line in lines if re.search(r"(?i:error|exception|fatal)\b.*:|^FAILED ", line))
    return brief(next(errors, lines[0] if lines else ""))


def _describe(outcome: Outcome, allowed: Limits, timeout: float, error_line: str) -> str:
    if outcome.exceeded == "time":
        return f"timed out after {timeout:g} s (the `timeout`)"
    if outcome.exceeded == "processes":
        return f"passed its limit of {allowed.processes:,} processes and threads (`resources.processes`)"
    if outcome.exceeded:
        size = getattr(allowed, outcome.exceeded) / limits.MIB
        return f"passed its {outcome.exceeded} limit of {size:,.0f} MiB (`resources.{outcome.exceeded}`)"
    code = outcome.exit_code or 0
    names = {128 + number: number.name for number in signal.Signals}
    ending = f"exited with {code} ({names[code]})" if code in names else f"exited with {code}"
    return f"{ending}: {error_line}" if error_line else ending


@contextmanager
def _gpus(count: int) -> Iterator[tuple[int, ...]]:
    """Wait for this many GPUs. Locks keep each to one run, across all of this user's studies."""
    present = machine.gpus() if count else {}
    if count > len(present):
        raise TransportError(f"The run needs {count} NVIDIA GPU(s), and this machine has {len(present)}.")
    while True:
        with ExitStack() as stack:
            held: list[int] = []
            for number in present:
                if len(held) < count and (lock := try_lock(state_dir("gpus") / str(number))):
                    stack.callback(lock.release)
                    held.append(number)
            if len(held) == count:
                yield tuple(held)
                return
        time.sleep(0.1)
