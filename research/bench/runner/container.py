"""Manages a task's sandbox around the agent and the verifier: it puts files in, clears up and checks programs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files

from research import limits
from research._util.text import brief, some
from research.bench.runner import contents, host_access
from research.bench.runner.config import Env, Healthcheck
from research.bench.runner.programs import Programs
from research.bench.runner.task import ContainerSpec
from research.bench.runner.task_runtime import IDLE, LOGS, PRIVATE, PinnedContainer
from research.execution.procedures import RunContext
from research.sandbox import machine
from research.sandbox.backends import backend
from research.sandbox.contract import Outcome, TaskSandbox

_HELPER = ("sh", "-c", files("research.bench.runner").joinpath("container.sh").read_text(), "sh")
_SECONDS = 600


class ContainerFault(Exception):
    """The sandbox works, but something in it does not."""


def failure_text(outcome: Outcome) -> str:
    if outcome.exceeded:
        return f"it passed the limit on {outcome.exceeded}"
    said = (outcome.stderr.strip() or outcome.stdout.strip())[-400:].decode(errors="replace")
    return brief(said, 400) or f"it exited with {outcome.exit_code}"


class AttemptContainer:
    def __init__(
        self, sandbox: TaskSandbox, tree: str, spec: ContainerSpec, pinned: PinnedContainer, env: Env
    ) -> None:
        self.sandbox, self.tree, self.spec, self.pinned, self.env = sandbox, tree, spec, pinned, env
        self.workdir = pinned.layout.workdir
        self._hidden: dict[str, bytes] = {}
        self._programs: Programs | None = None
        self._stat = self._search_path = ""
        self.shell = "sh"
        """The shell for a task's scripts. They are written for bash, and some images have only sh."""

    def act_as(self, user: str | None, hosts: Sequence[str] = ()) -> None:
        self.sandbox.act_as(user or self.pinned.user, hosts)

    def _helper(self, *words: str, keep: int = limits.EXPORT_BYTES) -> bytes:
        self.sandbox.act_as()
        outcome = self.sandbox.run([*_HELPER, *words], timeout=_SECONDS, keep=keep + 1)
        if not outcome.ok or len(outcome.stdout) > keep:
            reason = f"it is over {keep:,} bytes" if outcome.ok else failure_text(outcome)
            raise ContainerFault(f"cannot {words[0]} {some(words[1:]) or 'stat'}: {reason}")
        return outcome.stdout

    def unpack(self, archive: bytes, *, emptying: Sequence[str] = ()) -> None:
        outcome = self.sandbox.feed([*_HELPER, "unpack", self.workdir, *emptying], archive)
        if not outcome.ok:
            raise ContainerFault(
                f"cannot put files in place (that needs sh, head, tar, rm and mkdir): {failure_text(outcome)}"
            )

    def put(self, folders: Sequence[str], place: str, *, emptying: Sequence[str] = ()) -> None:
        """Copy the task's folders to `place`, over what the image had there."""
        if place in self._hidden:
            self.unpack(self._hidden[place], emptying=emptying)
            emptying = ()
        places = contents.placed(self.tree, folders, place, filtered=place in PRIVATE)
        if places or emptying:
            self.unpack(contents.pack(self.tree, places), emptying=emptying)

    def read(self, *paths: str, most: int) -> tuple[str, bytes] | None:
        """Return the path and content of the first of these that is a file."""
        path, found, content = self._helper("read", *paths, keep=most).partition(b"\n")
        return (path.decode(errors="replace"), content) if found else None

    def archive(self, path: str, exclude: Sequence[str] = ()) -> bytes:
        return self._helper("pack", path, *(f"--exclude={pattern}" for pattern in exclude))

    def set_up(self) -> None:
        """Prepare the container for its first command, or raise `ContainerFault`."""
        found = self._helper("prepare", *LOGS).decode(errors="replace").splitlines()
        self._stat, self.shell, self._search_path, *filled = found
        if self.pinned.entrypoint:
            self.act_as(None)
            self.require([*self.pinned.entrypoint, *IDLE], "the image's ENTRYPOINT")
        if self.spec.is_copied:
            self.put([self.spec.folder], self.workdir)
        self.await_health(self.spec.settings.healthcheck, None)
        if filled and not self.spec.has_tests:
            self._hidden = {place: self.archive(place) for place in PRIVATE if place in filled}
            self.unpack(contents.pack(self.tree, {}), emptying=list(self._hidden))

    def run_script(self, script: str, timeout: float) -> Outcome:
        return self.sandbox.run([self.shell, "-c", script], timeout=timeout, env=self.env)

    def require(self, command: Sequence[str], what: str) -> None:
        outcome = self.sandbox.run(command, timeout=_SECONDS, env=self.env)
        if not outcome.ok:
            raise ContainerFault(f"{what} failed: {failure_text(outcome)}")
        if outcome.left_running:
            raise ContainerFault(f"{what} starts a background service, which the harness does not support")

    def await_health(self, check: Healthcheck | None, user: str | None) -> None:
        began, failures = time.monotonic(), 0
        while check:
            is_early = time.monotonic() - began < check.start_period_sec
            self.act_as(user)
            if (outcome := self.run_script(check.command, check.timeout_sec)).ok:
                return
            if not is_early and (failures := failures + 1) >= check.retries:
                cause = failure_text(outcome)
                raise ContainerFault(f"the healthcheck `{brief(check.command)}` failed: {cause}")
            time.sleep(check.start_interval_sec if is_early else check.interval_sec)

    def note_programs(self) -> None:
        if self.pinned.runtime.backend != "bubblewrap":  # Under bubblewrap, the programs are read-only.
            self._programs = Programs(self.sandbox, self._stat, self._search_path)

    def check_programs(self) -> None:
        if self._programs and (changed := self._programs.changed()):
            raise ContainerFault(f"it changed {some(changed)}, on which the verdict depends")


@contextmanager
def opened(
    run: RunContext, tree: str, spec: ContainerSpec, pinned: PinnedContainer, secrets: Env, **changes: object
) -> Iterator[AttemptContainer]:
    """Open a container. It has no cores of its own, since an agent mostly waits and the task states its share."""
    own = {"runtime": pinned.runtime, "limits": machine.limits_for(pinned.resources), "cpus": ()}
    box = run.box.model_copy(update=own | {"gpus": run.box.gpus[: pinned.resources.gpus]} | changes)
    with backend(pinned.runtime.backend).open_task(box, pinned.layout) as sandbox:
        yield AttemptContainer(sandbox, tree, spec, pinned, host_access.filled(spec.settings.env, secrets))
