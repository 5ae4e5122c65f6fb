"""A task's sandbox between the turns of agent and verifier: putting files in, clearing up, and checking programs."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files

from research import limits
from research._util.text import brief, some
from research.bench.runner import contents, host_access
from research.bench.runner.config import Healthcheck
from research.bench.runner.programs import Programs
from research.bench.runner.task import Site
from research.bench.runner.task_runtime import IDLE, LOGS, PRIVATE, TaskRuntime
from research.execution.procedures import RunContext
from research.sandbox import machine
from research.sandbox.backends import backend
from research.sandbox.contract import Outcome, TaskSandbox

_SCRIPT = files("research.bench.runner").joinpath("stage.sh").read_text()
_SECONDS = 600


class Broken(Exception):
    """The sandbox works, but what is in it does not."""


def last_words(outcome: Outcome) -> str:
    if outcome.exceeded:
        return f"it passed the limit on {outcome.exceeded}"
    said = (outcome.stderr.strip() or outcome.stdout.strip())[-400:].decode(errors="replace")
    return brief(said, 400) or f"it exited with {outcome.exit_code}"


class Stage:
    def __init__(
        self, sandbox: TaskSandbox, tree: str, site: Site, pinned: TaskRuntime, env: Mapping[str, str]
    ) -> None:
        self.sandbox, self.tree, self.site, self.pinned, self.env = sandbox, tree, site, pinned, env
        self.workdir = pinned.layout.workdir
        self._hidden: dict[str, bytes] = {}
        self._programs: Programs | None = None
        self._stat = self._search_path = ""
        self.shell = "sh"
        """Tasks are written for bash, and some images have only sh."""

    def act_as(self, user: str | None, hosts: Sequence[str] = ()) -> None:
        self.sandbox.act_as(user or self.pinned.user, hosts)

    def _own(self, *words: str, keep: int = limits.EXPORT_BYTES) -> bytes:
        self.sandbox.act_as()
        outcome = self.sandbox.run(["sh", "-c", _SCRIPT, "sh", *words], timeout=_SECONDS, keep=keep + 1)
        if not outcome.ok or len(outcome.stdout) > keep:
            reason = f"it is over {keep:,} bytes" if outcome.ok else last_words(outcome)
            raise Broken(f"cannot {words[0]} {some(words[1:]) or 'stat'}: {reason}")
        return outcome.stdout

    def unpack(self, archive: bytes, *, emptying: Sequence[str] = ()) -> None:
        outcome = self.sandbox.feed(["sh", "-c", _SCRIPT, "sh", "unpack", self.workdir, *emptying], archive)
        if not outcome.ok:
            raise Broken(
                f"cannot put files in place (that needs sh, head, tar, rm and mkdir): {last_words(outcome)}"
            )

    def put(self, folders: Sequence[str], place: str, *, emptying: Sequence[str] = ()) -> None:
        """The task's folders, over what the image had there."""
        if place in self._hidden:
            self.unpack(self._hidden[place], emptying=emptying)
            emptying = ()
        places = contents.placed(self.tree, folders, place, filtered=place in PRIVATE)
        if places or emptying:
            self.unpack(contents.pack(self.tree, places), emptying=emptying)

    def read(self, *paths: str, most: int) -> tuple[str, bytes] | None:
        """The first of these that is a file."""
        path, found, content = self._own("read", *paths, keep=most).partition(b"\n")
        return (path.decode(errors="replace"), content) if found else None

    def archive(self, path: str, exclude: Sequence[str] = ()) -> bytes:
        return self._own("pack", path, *(f"--exclude={pattern}" for pattern in exclude))

    def set_up(self) -> None:
        """Raises `Broken`."""
        found = self._own("prepare", *LOGS).decode(errors="replace").splitlines()
        self._stat, self.shell, self._search_path, *filled = found
        if self.pinned.entrypoint:
            self.act_as(None)
            self.require([*self.pinned.entrypoint, *IDLE], "the image's ENTRYPOINT")
        if self.site.is_copied:
            self.put([self.site.folder], self.workdir)
        self.await_health(self.site.settings.healthcheck, None)
        if filled and not self.site.has_tests:
            self._hidden = {place: self.archive(place) for place in PRIVATE if place in filled}
            self.unpack(contents.pack(self.tree, {}), emptying=list(self._hidden))

    def require(self, command: Sequence[str], what: str) -> None:
        outcome = self.sandbox.run(command, timeout=_SECONDS, env=self.env)
        if not outcome.ok:
            raise Broken(f"{what} failed: {last_words(outcome)}")
        if outcome.left_running:
            raise Broken(f"{what} starts a background service, which the harness does not support")

    def await_health(self, check: Healthcheck | None, user: str | None) -> None:
        began, failures = time.monotonic(), 0
        while check:
            is_early = time.monotonic() - began < check.start_period_sec
            self.act_as(user)
            outcome = self.sandbox.run(
                [self.shell, "-c", check.command], timeout=check.timeout_sec, env=self.env
            )
            if outcome.ok:
                return
            failures += not is_early
            if not is_early and failures >= check.retries:
                raise Broken(f"the healthcheck `{brief(check.command)}` failed: {last_words(outcome)}")
            time.sleep(check.start_interval_sec if is_early else check.interval_sec)

    def note_programs(self) -> None:
        if self.pinned.runtime.backend != "bubblewrap":  # There they are read-only.
            self._programs = Programs(self.sandbox, self._stat, self._search_path)

    def check_programs(self) -> None:
        if self._programs and (changed := self._programs.changed()):
            raise Broken(f"it changed {some(changed)}, on which the verdict depends")


@contextmanager
def opened(
    run: RunContext, tree: str, site: Site, pinned: TaskRuntime, secrets: Mapping[str, str], **changes: object
) -> Iterator[Stage]:
    """With no cores of its own: an agent mostly waits for its model, and the task states its share."""
    own = {"runtime": pinned.runtime, "limits": machine.limits_for(pinned.resources), "cpus": ()}
    box = run.box.model_copy(update=own | {"gpus": run.box.gpus[: pinned.resources.gpus]} | changes)
    with backend(pinned.runtime.backend).open_task(box, pinned.layout) as sandbox:
        yield Stage(sandbox, tree, site, pinned, host_access.filled(site.settings.env, secrets))
