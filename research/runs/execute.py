"""Carrying out a run spec: set-up once, then a fresh sandbox, the command, and its metrics."""

import base64
import json
import os
import re
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

from filelock import FileLock

from research import limits
from research.errors import TransportError
from research.files import try_lock
from research.frozen import digest
from research.home import state_dir
from research.runs import readings
from research.runs.model import TRANSPORT_EXIT, Readings, RunResult, RunSpec
from research.sandbox import machine
from research.sandbox.backends import backend
from research.sandbox.contract import Limits, Outcome, Sandbox, SandboxSpec
from research.spec.hypothesis import Setup
from research.text import brief, printable


class _Masker:
    """Replaces secrets, as they are and in the encodings that logs commonly show them in."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        forms = {
            form: f"[secret {name}]".encode()
            for name, value in secrets.items()
            for part in {value, value.strip(), *(line for line in value.splitlines() if len(line) > 7)}
            for raw in [os.fsencode(part)]
            for form in (
                raw,
                json.dumps(part)[1:-1].encode(),
                quote(raw, safe="").encode(),
                base64.b64encode(raw).rstrip(b"="),
            )
            if form
        }
        self._forms = sorted(forms.items(), key=lambda item: -len(item[0]))

    def __call__(self, output: bytes) -> str:
        for form, mask in self._forms:
            output = output.replace(form, mask)
        return output.decode(errors="replace")


def execute(spec: RunSpec, box: SandboxSpec) -> RunResult:
    """Raises `TransportError` if the sandbox fails, or if the command says that its own transport did."""
    machine.require_disk()
    secrets = {name: os.environ.get(name, "") for name in spec.secrets}
    if unset := [name for name, value in secrets.items() if not value]:
        raise TransportError(f"The secret {unset[0]} is not set on {machine.name()}.")
    mask = _Masker(secrets)
    env = spec.env | secrets
    with _gpus(spec.resources.gpus) as gpus:
        box = box.model_copy(update={"gpus": gpus})
        if spec.setup:
            key = digest(
                [box.runtime, box.workspace, box.mounts, spec.data, spec.setup, spec.env, spec.secrets]
            )
            if failure := _set_up(box, spec.setup, env, key, mask):
                return failure
            box = box.model_copy(update={"checkpoint": key})
        started_at, began = time.time(), time.monotonic()
        with backend(box.runtime.backend).open(box) as sandbox:
            outcome, file = _measure(sandbox, spec, env | {"RESEARCH_SEED": str(spec.slot.seed)})
    result = _result(outcome, mask, box.limits, spec.scenario.timeout, started_at)
    found = _readings(spec, outcome, file, mask) if outcome.ok else Readings()
    return result.model_copy(update={**dict(found), "elapsed_s": time.monotonic() - began})


def _readings(spec: RunSpec, outcome: Outcome, file: bytes | None, mask: _Masker) -> Readings:
    def read(decode: _Masker) -> Readings:
        text = None if file is None else decode(file)
        return readings.read(
            spec.scenario,
            spec.metrics,
            stdout=decode(outcome.stdout),
            stderr=decode(outcome.stderr),
            file=text,
        )

    found = read(mask)
    if not (found.unreadable and spec.secrets):
        return found
    # A short secret can occur in a number by chance. Only the wanted numbers are taken from the bare output.
    numbers = {name: value for name, value in read(_Masker({})).metrics.items() if name in spec.metrics}
    unreadable = {name: reason for name, reason in found.unreadable.items() if name not in numbers}
    return found.model_copy(update={"metrics": found.metrics | numbers, "unreadable": unreadable})


def _run(sandbox: Sandbox, command: Sequence[str], timeout: float, env: Mapping[str, str]) -> Outcome:
    outcome = sandbox.run(command, timeout=timeout, env=env)
    if not outcome.ok:
        machine.require_disk()  # Now, before closing the sandbox frees some.
    return outcome


def _measure(sandbox: Sandbox, spec: RunSpec, env: Mapping[str, str]) -> tuple[Outcome, bytes | None]:
    path = spec.scenario.metrics_file
    if path:  # A copy left in the workspace must not pass for this run's.
        sandbox.run(["rm", "-f", "--", path], timeout=60)
    outcome = _run(sandbox, spec.scenario.command, spec.scenario.timeout, env)
    return outcome, next(iter(sandbox.export(path).values()), None) if path and outcome.ok else None


def _set_up(
    box: SandboxSpec, setup: Setup, env: Mapping[str, str], key: str, mask: _Masker
) -> RunResult | None:
    """Make the checkpoint unless it exists. A failure is returned, and not kept."""
    maker = backend(box.runtime.backend)
    with FileLock(state_dir("cache", "locks") / key):
        if maker.has_checkpoint(key):
            return None
        started_at = time.time()
        with maker.open(
            box.model_copy(update={"network": setup.network or box.network, "for_setup": True})
        ) as sandbox:
            for command in setup.commands:
                outcome = _run(sandbox, command, setup.timeout, env)
                if not outcome.ok:
                    result = _result(outcome, mask, box.limits, setup.timeout, started_at)
                    error = f"failed in set-up, where `{brief(' '.join(command), 60)}` {result.error}"
                    return result.model_copy(
                        update={"error": error, "wall_s": None, "cpu_s": None, "max_rss_mb": None}
                    )
            sandbox.checkpoint(key)
    return None


def _result(outcome: Outcome, mask: _Masker, allowed: Limits, timeout: float, started_at: float) -> RunResult:
    stdout, stderr = (
        printable(mask(stream)[-limits.STORED_TAIL_CHARS :]) for stream in (outcome.stdout, outcome.stderr)
    )
    last_words = _last_words(f"{stdout}\n{stderr}")
    if outcome.exit_code == TRANSPORT_EXIT and not outcome.exceeded:
        raise TransportError(
            f"The command exited with {TRANSPORT_EXIT} to report a transport failure. {last_words}".strip()
        )
    return RunResult(
        status="ok" if outcome.ok else "failed",
        error=None if outcome.ok else _describe(outcome, allowed, timeout, last_words),
        exit_code=outcome.exit_code,
        started_at=started_at,
        wall_s=outcome.wall_s,
        cpu_s=outcome.cpu_s,
        max_rss_mb=outcome.max_rss_mb,
        stdout_tail=stdout,
        stderr_tail=stderr,
    )


def _last_words(output: str) -> str:
    """The last line that names an error, since tools often end on a hint or a warning."""
    lines = [line for line in reversed(output.split("\n")) if line.strip()]
    errors = (line for line in lines if re.search(r"(?i:error|exception|fatal)\b.*:|^FAILED ", line))
    return brief(next(errors, lines[0] if lines else ""))


def _describe(outcome: Outcome, allowed: Limits, timeout: float, last_words: str) -> str:
    if outcome.exceeded == "time":
        return f"timed out after {timeout:g} s (the `timeout`)"
    if outcome.exceeded == "processes":
        return f"passed its limit of {allowed.processes:,} processes and threads (`resources.processes`)"
    if outcome.exceeded:
        size = getattr(allowed, outcome.exceeded) / limits.MIB
        return f"passed its {outcome.exceeded} limit of {size:,.0f} MiB (`resources.{outcome.exceeded}`)"
    code = outcome.exit_code or 0
    names = {128 + number: number.name for number in signal.Signals}
    return (
        f"exited with {code}"
        + (f" ({names[code]})" if code in names else "")
        + (f": {last_words}" if last_words else "")
    )


@contextmanager
def _gpus(count: int) -> Iterator[tuple[int, ...]]:
    """Wait for this many GPUs. Locks keep each to one run, across all of this user's sweeps."""
    if count > len(machine.gpus() if count else ()):
        raise TransportError(
            f"The run needs {count} NVIDIA GPU(s), and this machine has {len(machine.gpus())}."
        )
    while True:
        with ExitStack() as stack:
            held: list[int] = []
            for number in machine.gpus() if count else ():
                if len(held) < count and (lock := try_lock(state_dir("gpus") / str(number))):
                    stack.callback(lock.release)
                    held.append(number)
            if len(held) == count:
                yield tuple(held)
                return
        time.sleep(0.1)
