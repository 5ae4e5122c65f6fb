"""As a sandbox's `sitecustomize`, records what the project's functions return to its benchmark.

Each line has a call, the number of parts that could not be opened, and the result with the arguments after the call.
"""

from __future__ import annotations

import hashlib
import os
import sys
import time
from collections.abc import Mapping, Sequence, Set
from types import FrameType
from typing import Any

_FOLDER = os.path.dirname(__file__)
_MOST_CALLS, _MOST_PARTS, _SECONDS, _SHOWN = 500, 10**6, 5, 200
_RESUMABLE = 0x20 | 0x80 | 0x200  # The flags of generators and coroutines.


class _Description:
    def __init__(self) -> None:
        self.left, self.closed = _MOST_PARTS, 0

    def of(self, value: Any, depth: int = 0) -> str:
        self.left -= 1
        if isinstance(value, float):  # Another order of additions changes the last digits.
            return "%d" % value if value.is_integer() else "%.6g" % (round(value, 12) + 0)
        if value is None or isinstance(value, (int, str)):
            return ascii(value)
        if isinstance(value, (bytes, bytearray)):
            return ascii(bytes(value))
        if self.left > 0 and depth < 50:
            if hasattr(type(value), "tolist") and getattr(value, "nbytes", 0) < 8 * self.left:
                return self.of(value.tolist(), depth + 1)
            if hasattr(type(value), "__dataclass_fields__"):
                fields = value.__dataclass_fields__.values()
                value = [getattr(value, f.name) for f in fields if f.compare and f.name[0] != "_"]
            if isinstance(value, Mapping):
                pairs = (self.of(k, depth + 1) + ": " + self.of(v, depth + 1) for k, v in value.items())
                return "{" + ", ".join(sorted(pairs)) + "}"
            if isinstance(value, (Sequence, Set)) and len(value) < self.left:
                parts = [self.of(part, depth + 1) for part in value]
                return "[" + ", ".join(sorted(parts) if isinstance(value, Set) else parts) + "]"
        self.closed += 1  # An object's insides are what an optimisation changes.
        return "..."


def _short(text: str) -> str:
    """Cut a text before an ellipsis, which tells the harness to look for a part of a secret."""
    return (
        text
        if len(text) <= _SHOWN
        else text[:_SHOWN] + "\u2026 " + hashlib.sha256(text.encode()).hexdigest()[:12]
    )


def _start() -> None:
    root = os.environ["RESEARCH_TRACED"] + "/"
    with open(_FOLDER + "/benchmark", encoding="utf-8") as names:
        benchmark = {root + name for name in names.read().split("\n")}
    seen: set[str] = set()
    is_own: dict[str, bool] = {}
    inside: list[tuple[str, list[Any], str] | None] = []
    deadline: list[float] = []

    def on_call(frame: FrameType, _event: str, _argument: Any) -> Any:
        if inside:
            return None
        code = frame.f_code
        if code.co_filename not in is_own:
            path = os.path.realpath(code.co_filename)
            is_source = path.startswith(root) and path.endswith(".py") and "/site-packages/" not in path
            is_own[code.co_filename] = is_source and path not in benchmark
        if not is_own[code.co_filename]:
            return None
        inside.append(None)
        frame.f_trace_lines = False
        if code.co_name[0] != "<" and not code.co_flags & _RESUMABLE:
            deadline[:] = deadline or [time.monotonic() + _SECONDS]
            try:
                count = code.co_argcount + code.co_kwonlyargcount + bin(code.co_flags & 0xC).count("1")
                names = [name for name in code.co_varnames[:count] if name not in ("self", "cls")]
                arguments = [frame.f_locals[name] for name in names]
                given = _Description().of(arguments)
                inside[0] = code.co_name + _short("(" + given[1:-1] + ")"), arguments, given
            except Exception:  # noqa: BLE001  The program's own objects can raise anything.
                pass
        return on_return

    def on_return(_frame: FrameType, event: str, value: Any) -> Any:
        if event == "return":
            call = inside.pop()
            if call and call[0] not in seen:
                seen.add(call[0])
                _record(value, *call)
            if len(seen) >= _MOST_CALLS or (deadline and time.monotonic() > deadline[0]):
                sys.settrace(None)
        return on_return

    sys.settrace(on_call)


def _record(value: Any, call: str, arguments: list[Any], given: str) -> None:
    description = _Description()
    try:
        result, after = description.of(value), description.of(arguments)
    except Exception:  # noqa: BLE001
        return
    text = result if after == given else result + ", leaving its arguments as " + after
    with open(_FOLDER + "/returns", "a", encoding="utf-8") as file:
        file.write("%s\t%d\t%s\n" % (call, description.closed, _short(text)))


_start()
