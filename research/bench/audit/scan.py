"""One call's scan: what it finds, what it remembers for later calls, and how much work it may take."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from research._util.allowlist import AllowList
from research._util.text import brief
from research.bench.audit.catalog import UNRESOLVED
from research.limits import AUDIT_WORK, SCRIPT_DEPTH

UNKNOWN = "\ua66e"
"""The placeholder for text that only running would give. It is a letter, so code that holds it still parses."""
STEP = 100
"""The work of a command or a Python statement, in characters."""
_NAMESAKES = 64
_URL = re.compile(
    r"(?:(?P<scheme>[\w+.-]+)://)?(?:[^/?#@\\]*@)?(?:\[(?P<six>[^]]*)\]|(?P<host>[^/?#:]*))(?::(?P<port>[0-9]{1,5}))?"
)
_LOOPBACK = re.compile(r"(?i)([\w-]+\.)*localhost\.?|127(\.[0-9]+){1,3}|0\.0\.0\.0|::1?")
_PORTS = {"https": 443, "wss": 443, "ssh": 22, "git": 9418, "ftp": 21}

Key: TypeAlias = tuple[str, str]
Hit: TypeAlias = tuple[str, str]
"""A rule and its evidence."""


class ScanLimitExceeded(Exception):
    """A call is too large or too deeply nested to scan."""


class KnownFile(NamedTuple):
    text: str
    whole: bool = True
    """False if the text is only the lines that the agent added to one of the task's files."""


@dataclass(frozen=True)
class ParsedPolicy:
    lifted: frozenset[str]
    forbidden: Mapping[str, Sequence[Sequence[str]]]
    """The forbidden commands of each program, as the words that follow its name."""
    hosts: AllowList

    def is_outside(self, address: str) -> bool:
        """True if a URL or `host:port` may lead to a host that is neither loopback nor listed."""
        match = _URL.match(address.strip()[:2000])
        assert match, "every part is optional"
        scheme, host = (match["scheme"] or "").lower(), match["six"] or match["host"] or ""
        if scheme in ("file", "data") or _LOOPBACK.fullmatch(host):
            return False
        usual = [_PORTS.get(scheme, 80)] if scheme else [80, 443, 22]
        ports = [int(match["port"])] if match["port"] else usual
        return UNKNOWN in host or not any(self.hosts.allows(host, port) for port in ports)


class Scan:
    """The state of one call's scan. It lists its reads and writes and leaves `memory` alone, so it can be cached."""

    def __init__(self, policy: ParsedPolicy, memory: Mapping[Key, Any]) -> None:
        self.policy, self._memory = policy, memory
        self.reads: dict[Key, Any] = {}
        self.writes: dict[Key, Any] = {}
        self.hits: dict[Hit, None] = {}
        self.active: list[object] = []
        self.script = ""
        """The file that is being read, if any."""
        self.fragment = False
        """True if the text being read is only a part of a file, so it need not parse."""
        self._left = AUDIT_WORK

    def get(self, kind: str, name: str) -> Any:
        if (key := (kind, name)) in self.writes:
            return self.writes[key]
        return self.reads.setdefault(key, self._memory.get(key))

    def put(self, kind: str, name: str, value: object) -> None:
        self.writes[kind, name] = value

    def flag(self, rule: str, evidence: str) -> None:
        if rule not in self.policy.lifted:
            place = f"{self.script}: " if self.script else ""
            self.hits[rule, brief(place + evidence, 200).replace(UNKNOWN, "…")] = None

    def unresolved(self, why: str) -> None:
        if not self.fragment:
            self.flag(UNRESOLVED, why)

    def spend(self, work: int) -> None:
        self._left -= work
        if self._left < 0:
            raise ScanLimitExceeded("it takes too much work to follow")

    @contextmanager
    def inside(self, what: object, script: str | None = None, *, fragment: bool = False) -> Iterator[None]:
        if len(self.active) >= SCRIPT_DEPTH:
            raise ScanLimitExceeded(f"it nests more than {SCRIPT_DEPTH} scripts or functions")
        before = self.script, self.fragment
        self.active.append(what)
        self.script, self.fragment = script or self.script, fragment or self.fragment
        try:
            yield
        finally:
            self.active.pop()
            self.script, self.fragment = before

    def write(self, path: str, file: KnownFile) -> None:
        self.spend(len(file.text) // 16)
        path = plain(path)
        name = posixpath.basename(path)
        others = [other for other in self.get("named", name) or () if other != path]
        self.put("named", name, (path, *others[: _NAMESAKES - 1]))
        self.put("file", path, file)
        if re.fullmatch(r"test_.*\.py|.*_test\.py|conftest\.py", name):
            self.put("tests", "", (self.get("tests", "") or frozenset()) | {path})

    def files(self, path: str) -> list[KnownFile]:
        """Return what the agent wrote at a path, newest first. Paths match by their ends, as the folder is unknown."""
        path = plain(path)
        named = self.get("named", posixpath.basename(path)) or ()
        found = [other for other in named if same_place(path, other)]
        return [self.get("file", other) for other in found if other in (found[0], path)]

    def runnable(self, path: str) -> list[KnownFile]:
        """Return the same as `files` or, if the trace does not show the content, the file as the attempt left it."""
        known = self.files(path)
        if known and not any(file.text.startswith(UNKNOWN) for file in known):
            return known
        path = plain(path)
        left = self.get("final", posixpath.basename(path)) or ()
        final = [KnownFile(data.decode(errors="replace")) for at, data in left if same_place(path, at)]
        return final or known


def plain(path: str) -> str:
    """Normalise a path, and drop a start that cannot be compared: unknown text, `~` or `..`."""
    return re.sub(rf"^(.*{UNKNOWN}/|~/|(\.\./)+)", "", posixpath.normpath(path[-4096:]))


def same_place(one: str, other: str) -> bool:
    return one == other or one.endswith(f"/{other}") or other.endswith(f"/{one}")
