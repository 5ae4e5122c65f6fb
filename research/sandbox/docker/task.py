"""The container of a benchmark's task."""

import base64
import json
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from docker import APIClient

from research.errors import TransportError
from research.sandbox.contract import Limit, Outcome, SandboxSpec, TaskSandbox
from research.sandbox.docker import counters
from research.sandbox.docker.container import Container
from research.sandbox.docker.engine import doing
from research.sandbox.supervisor import SCRIPT, Report, supervise

if TYPE_CHECKING:
    from research.sandbox.proxy.gateway import Gateway

CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID")
"""The capabilities that apt, chown and su need. They reach only the container's own files and processes."""
_ROOT = (None, "", "0", "0:0", "root", "root:root")
_KILLED = 137


class TaskContainer(Container, TaskSandbox):
    def __init__(
        self,
        api: APIClient,
        container: str,
        stream: Any,
        spec: SandboxSpec,
        gateway: "Gateway | None",
        workdir: str,
    ) -> None:
        super().__init__(api, container, stream, spec, gateway)
        self.key = secrets.token_hex(16)
        self._workdir = workdir
        self._next_poll = time.monotonic() + 1
        self.act_as()

    def act_as(self, user: str | None = None, hosts: Sequence[str] = ()) -> None:
        self._user = None if user in _ROOT else user
        if self._gateway:
            self._gateway.allow(hosts)

    def exceeded(self) -> Limit | None:
        """Check the limits only every few seconds, since the engine sums all the files that an agent installed."""
        if (began := time.monotonic()) < self._next_poll:
            return None
        limit = super().exceeded()
        self._next_poll = began + min(max(1, 3 * (time.monotonic() - began)), 10)
        return limit

    def feed(self, command: Sequence[str], data: bytes) -> Outcome:
        return super()._supervise(command, 600, {}, 4096, data).outcome

    def status_of(self, path: str) -> str | None:
        own = self._status(path)
        target = json.loads(base64.b64decode(own)).get("linkTarget") if own else None
        return own + self._status(target) if target else own

    def _status(self, path: str) -> str:
        with doing("look at a file"):
            # docker-py has no call for this, only one that also packs the file.
            url = f"{self._api.base_url}/v{self._api.api_version}/containers/{self._id}/archive"
            return self._api.head(url, params={"path": path}).headers.get("X-Docker-Container-Path-Stat", "")

    def _supervise(
        self, command: Sequence[str], timeout: float, env: Mapping[str, str], keep: int, stdin: bytes = b""
    ) -> Report:
        env = {**env, "_r_folder": self._workdir}
        if self._user:
            report = self._as_user(self._user, command, timeout, env, keep)
        else:
            report = super()._supervise(command, timeout, env, keep, stdin)
        # A command may well survive a child that ran out of memory.
        return replace(report, before={}) if report.outcome.ok else report

    def _as_user(
        self, user: str, command: Sequence[str], timeout: float, env: Mapping[str, str], keep: int
    ) -> Report:
        """Run one command under a second supervisor that the engine starts, since a shell cannot change its user."""
        began = time.monotonic()
        with doing(f"run a command as {user}"):
            words = ["sh", "-c", SCRIPT, "sh", *counters.FILES]
            made = self._api.exec_create(self._id, words, stdin=True, user=user, workdir="/")
            stream: Any = self._api.exec_start(made["Id"], socket=True)
        try:
            with stream, closing(_ExecChannel(self._api, self._id, stream, self._spec, None)) as channel:
                report = supervise(
                    channel, command, env=env, timeout=timeout, limits=self._spec.limits, keep=keep
                )
        except TransportError as error:  # A command can kill a supervisor that is not process 1.
            ended = Outcome(exit_code=_KILLED, stderr=str(error).encode(), wall_s=time.monotonic() - began)
            report = Report(ended, {}, {})
        super()._supervise(["sh", "-c", ":"], 60, {}, 1)  # After which process 1 kills all that is left.
        left = max(0, report.outcome.left_running - 1)
        return replace(report, outcome=report.outcome.model_copy(update={"left_running": left}))


class _ExecChannel(Container):
    def kill(self) -> None:
        self.close()
