"""A process that carries out runs, one at a time, for the harness that started it.

Runs are timed here because the harness's own threads would hold up the clock by milliseconds. And since this
process sees its stdin close when the harness dies, it can still remove the sandbox after a `kill -9`.
"""

import os
import queue
import signal
import sys
import threading

from research.errors import ResearchError
from research.frozen import Frozen
from research.runs.execute import execute
from research.runs.model import RunResult, RunSpec
from research.sandbox.contract import SandboxSpec


class Order(Frozen):
    spec: RunSpec
    sandbox: SandboxSpec


class Reply(Frozen):
    result: RunResult | None = None
    transport_error: str | None = None


def _stop(_signal: int, _frame: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A second signal must not interrupt the clean-up.
    sys.exit()


def _listen(requests: queue.SimpleQueue[bytes]) -> None:
    # Not sys.stdin, whose lock would stall the interpreter's exit.
    for line in os.fdopen(os.dup(0), "rb"):
        requests.put(line)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def main() -> None:
    signal.signal(signal.SIGTERM, _stop)
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Whatever a backend prints must not pass for a reply.
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        order = Order.model_validate_json(requests.get())
        try:
            reply = Reply(result=execute(order.spec, order.sandbox))
        except (ResearchError, OSError) as error:
            reply = Reply(transport_error=str(error))
        try:
            replies.writelines([reply.model_dump_json().encode(), b"\n"])
        except BrokenPipeError:
            return


if __name__ == "__main__":
    main()
