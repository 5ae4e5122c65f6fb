"""Detects whether root in a container has changed the programs that the harness starts the verifier with."""

from research.sandbox.contract import TaskSandbox

_NAMES = ("sh", "bash", "cat", "chmod", "find", "head", "mkdir", "rm", "stat", "tar")
_PRELOAD = "/etc/ld.so.preload"


class Programs:
    """A snapshot of the programs' change times, which no command can set back.

    No shell stands between process 1 and `stat`, and the engine checks `stat` itself from outside.
    """

    def __init__(self, sandbox: TaskSandbox, stat: str, search_path: str) -> None:
        self._sandbox, self._stat = sandbox, stat
        folders = dict.fromkeys([*search_path.split(":"), "/bin", "/usr/bin"])
        self._paths = [*(f"{folder or '.'}/{name}" for folder in folders for name in _NAMES), "/usr/bin/env"]
        self._before = self._now()

    def _now(self) -> set[tuple[str, object]]:
        self._sandbox.act_as()
        rows = self._sandbox.run([self._stat, "-L", "-c", "%i %s %z //%n", *self._paths], timeout=60).stdout
        inside = {(row.partition(" //")[2], row) for row in rows.decode(errors="replace").splitlines()}
        return {*inside, *((path, self._sandbox.status_of(path)) for path in (self._stat, _PRELOAD))}

    def changed(self) -> list[str]:
        return sorted({path for path, _ in self._now() ^ self._before})
