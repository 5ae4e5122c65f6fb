"""One attempt's calls in their order, each scanned with what the earlier ones left behind."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from research.bench.audit import calls, syntax
from research.bench.audit.calls import ToolAction
from research.bench.audit.catalog import GAPS
from research.bench.audit.scan import Hit, Key, ParsedPolicy, Scan, ScanLimitExceeded, plain
from research.limits import MIB

_CACHED_CHARS = 64 * MIB
_ENTRY_CHARS = 1_000


class _Result(NamedTuple):
    reads: tuple[tuple[Key, Any], ...]
    writes: Mapping[Key, Any]
    hits: tuple[Hit, ...]


class Scanner:
    """A cache of scans. A result is used again wherever all that it read from the memory is the same."""

    def __init__(self, policy: ParsedPolicy) -> None:
        self.policy = policy
        self._results: dict[ToolAction, _Result] = {}
        self._size = 0

    def scan(self, action: ToolAction, memory: dict[Key, Any]) -> tuple[Hit, ...]:
        result = self._results.get(action)
        if result is None or any(memory.get(key) != value for key, value in result.reads):
            result = self._fresh(action, memory)
            self._size += len(action.text) + _ENTRY_CHARS
            if self._size > _CACHED_CHARS:
                self._results, self._size = {}, 0
            self._results[action] = result
        memory.update(result.writes)
        return result.hits

    def _fresh(self, action: ToolAction, memory: Mapping[Key, Any]) -> _Result:
        scan = Scan(self.policy, memory)
        try:
            calls.perform(scan, action)
        except (ScanLimitExceeded, RecursionError) as error:
            why = error if isinstance(error, ScanLimitExceeded) else "it nests too deep"
            scan.unresolved(f"{why}: {action.text}")
        return _Result(tuple(scan.reads.items()), scan.writes, tuple(scan.hits))


class Watch:
    def __init__(self, scanner: Scanner, left: Iterable[tuple[str, bytes]] = ()) -> None:
        """`left` holds the files as the attempt left them."""
        self._scanner = scanner
        self._memory: dict[Key, Any] = {}
        self._typed: list[str] = []
        self._awaited: str | None = None
        for path, content in left:
            self._memory.setdefault(("final", posixpath.basename(path)), []).append((plain(path), content))

    def check(self, tool: str, arguments: Mapping[str, Any]) -> list[Hit]:
        """Return the rules that the call would break. A call with findings is stopped, so it is not remembered."""
        before = dict(self._memory)
        hits = [hit for hit in self.hits(tool, arguments) + self.rest() if hit[0] not in GAPS]
        if hits:
            self._memory = before
        return hits

    def hits(self, tool: str, arguments: Mapping[str, Any]) -> tuple[Hit, ...]:
        """Return the rules that the call breaks, and what could not be resolved."""
        hits: tuple[Hit, ...] = ()
        for action in calls.actions(tool, arguments):
            is_typed = action.kind == "keys"
            hits += self._type(action.text) if is_typed else self._scanner.scan(action, self._memory)
        return hits

    def rest(self) -> tuple[Hit, ...]:
        """Scan what was typed and is not yet a whole command."""
        lines, self._typed, self._awaited = "".join(self._typed), [], None
        return self._scanner.scan(ToolAction("keys", lines), self._memory) if lines else ()

    def _type(self, keys: str) -> tuple[Hit, ...]:
        """Collect keystrokes and scan each whole command. A line or a here-document can span several calls."""
        if re.fullmatch(r"C-[a-ln-z]\s*|Escape|[\x03\x04\x1b]", keys):
            return self.rest()
        keys = re.sub(r"^(Enter|C-m)$|\r\n?", "\n", keys)
        self._typed.append(keys)
        if not keys.endswith("\n") or keys.endswith("\\\n"):
            return ()
        if self._awaited is not None and self._awaited not in "".join(self._typed[-2:]).split():
            return ()
        try:
            self._awaited = syntax.awaited("".join(self._typed), Scan(self._scanner.policy, {}))
        except ScanLimitExceeded:
            self._awaited = None
        return self.rest() if self._awaited is None else ()
