"""A sandbox over a private copy of a folder, for an agent that is used alone."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydantic import ValidationError

from research.agent.toolbox.commands import CommandQueue, command_tools
from research.errors import UsageError
from research.execution import caches
from research.sandbox import backends, machine
from research.sandbox.contract import RuntimeRequest, Sandbox, SandboxSpec
from research.spec.hypothesis import Resources
from research.workspace.layers import lay
from research.workspace.snapshot import snapshot

_AFRESH = "The next command gets a new sandbox, with the files as they were at the start."


class FolderSandbox:
    """The sandbox that `open_sandbox` yields, with `tools` for an agent and `export` for the files it made."""

    def __init__(self, spec: SandboxSpec, timeout: float, env: Mapping[str, str] | None) -> None:
        self._spec, self._timeout, self._env = spec, timeout, env
        self._queue = CommandQueue()
        self._stack = ExitStack()
        self._sandbox: Sandbox | None = None
        self._closed = False
        self.tools = command_tools(self._run, self._queue, timeout)
        self.restarts = 0
        """How often a command was stopped, and the sandbox's files were lost with it."""

    def _current(self) -> Sandbox:
        if self._closed:
            raise UsageError("The sandbox is closed. Use it inside its `with` block.")
        if self._sandbox is None:
            self._sandbox = self._stack.enter_context(
                backends.backend(self._spec.runtime.backend).open(self._spec)
            )
        return self._sandbox

    def _run(self, command: Sequence[str]) -> str:
        try:
            return self._queue.run(self._current(), command, self._timeout, self._env, _AFRESH)
        finally:
            if self._queue.stopped:
                self._queue.stopped = self._sandbox = None
                self.restarts += 1
                self._stack.close()

    def export(self, *paths: str) -> dict[str, bytes]:
        """Return the regular files at or below these paths, by default all of the workspace."""
        files = self._queue.thread.submit(lambda: self._current().export(*paths or ".")).result()
        return {name.removeprefix("./"): content for name, content in files.items()}

    @contextmanager
    def _opened(self) -> Iterator["FolderSandbox"]:
        try:
            self._queue.thread.submit(self._current).result()
            yield self
        finally:
            self._closed = True
            self._queue.thread.submit(self._stack.close).result()


@contextmanager
def open_sandbox(
    folder: str | os.PathLike[str],
    *,
    image: str | None = None,
    sandbox: str | None = None,
    network: bool = False,
    resources: Mapping[str, int | str] | None = None,
    timeout: float = 60,
    env: Mapping[str, str] | None = None,
) -> Iterator[FolderSandbox]:
    """Open a sandbox on a copy of a folder. The backend and `resources` work as they do for a sweep."""
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise UsageError(f"{folder} is not a folder. A sandbox starts from a copy of one.")
    try:
        wanted = Resources.model_validate(resources or {})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, ('resources', *first['loc'])))}: {first['msg']}") from None
    with caches.in_use():
        tree = snapshot(root).tree
        request = RuntimeRequest(
            image=image, project=root, workspace=root, tree=tree, gpus=wanted.gpus, private=(root,)
        )
        spec = SandboxSpec(
            runtime=backends.pin(sandbox, request),
            workspace=lay(tree, files={}),
            limits=machine.limits_for(wanted),
            network=network,
            cpus=machine.cpus()[: wanted.cores or 0],
            gpus=tuple(machine.gpus())[: wanted.gpus],
        )
        with FolderSandbox(spec, timeout, env)._opened() as opened:
            yield opened
