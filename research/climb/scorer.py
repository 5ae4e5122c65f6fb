"""The user's scorer, in a process of its own, so that a solution's output cannot hang or crash the search."""

import inspect
import json
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from numbers import Real
from pathlib import Path
from typing import Any

import cloudpickle

from research.errors import Cancelled, Rejected, UsageError
from research.limits import MAGNITUDE

_START_SECONDS = 120


def source_file(function: Callable[..., Any]) -> Path | None:
    function = inspect.unwrap(getattr(function, "func", function))
    with suppress(TypeError, OSError):
        return Path(inspect.getfile(function if inspect.isroutine(function) else type(function))).resolve()
    return None


def _packed(function: Callable[..., Any]) -> bytes:
    """Pickle the function. A module that was loaded from a path cannot be imported, so its code goes along."""
    module = inspect.getmodule(getattr(function, "func", function))
    spec = PathFinder.find_spec(module.__name__.partition(".")[0]) if module else None
    by_value = module and not module.__name__.startswith("research.") and not (spec and spec.origin)
    try:
        if by_value:
            cloudpickle.register_pickle_by_value(module)
        return bytes(cloudpickle.dumps(function))
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(
            f"The scorer runs in a process of its own, and cannot be sent there ({error}). "
            "Open files, locks and connections inside it."
        ) from None
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)


class Scorer:
    """A scorer's process. It serves all calls in turn, so the function keeps what it caches or counts."""

    def __init__(self, function: Callable[[Path], Any], seconds: float) -> None:
        self._packed, self._seconds = _packed(function), seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()
        self._is_closed = False

    def _ask(self, message: object, seconds: float) -> Any:
        process, error = self._process, "the scorer's process died"
        if process and process.stdin and process.stdout and not self._is_closed:
            with suppress(OSError, ValueError):
                pickle.dump(message, process.stdin)
                process.stdin.flush()
                if select.select([process.stdout], [], [], seconds)[0]:
                    return json.loads(process.stdout.readline())
                error = f"the scorer passed its limit of {seconds:g} s (score_time_limit_s)"
        self._kill()
        if self._is_closed:  # The solution is not to blame.
            raise Cancelled("The search is over.")
        return {"error": error}

    def start(self) -> None:
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            if error := self._ask((sys.path, self._packed), _START_SECONDS).get("error"):
                raise UsageError(f"The scorer cannot be loaded in a process of its own: {error}.")

    def __call__(self, folder: Path) -> float | dict[str, float]:
        """Return the score of the outputs in this folder, or raise `Rejected` with the reason why they have none."""
        with self._turn:
            self.start()
            reply = self._ask(folder, self._seconds)
        if "error" in reply:
            raise Rejected(reply["error"])
        score: float | dict[str, float] = reply["score"]
        return score

    def close(self) -> None:
        self._is_closed = True
        self._kill()

    def _kill(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                os.killpg(process.pid, signal.SIGKILL)


def _number(value: object) -> float:
    value = value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value
    if not isinstance(value, Real) or not abs(float(value)) < MAGNITUDE:
        raise Rejected(f"the scorer returned {str(value)[:60]!r}, which is not a finite number")
    return float(value)


def _plain(score: object) -> float | dict[str, float]:
    if isinstance(score, Mapping) and "score" in score:
        score = score["score"]
    if isinstance(score, Mapping) and score:
        return {str(case): _number(value) for case, value in score.items()}
    return _number(score)


def _die_with_the_harness(requests: int) -> None:
    hang_up = select.poll()
    hang_up.register(requests, 0)
    hang_up.poll()
    os.killpg(0, signal.SIGKILL)


def _serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What the scorer prints must not pass for a reply.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_die_with_the_harness, args=(requests.fileno(),), daemon=True).start()
    function = None
    with suppress(EOFError):
        while message := pickle.load(requests):
            reply: dict[str, Any] = {}
            try:
                if function is None:
                    sys.path[:] = message[0]
                    function = pickle.loads(message[1])
                else:
                    reply["score"] = _plain(function(message))
            except Rejected as error:
                reply["error"] = str(error)
            except (Exception, SystemExit) as error:  # noqa: BLE001  Bad outputs can make it raise anything.
                reply["error"] = f"the scorer raised {type(error).__name__}: {str(error)[:1000]}"
                reply["error"] = reply["error"].replace(f"{message}/", "")
            replies.write(json.dumps(reply) + "\n")


if __name__ == "__main__":
    _serve()
