"""The executor process, which executes runs one at a time for the harness that started it.

Runs are timed here because the harness's own threads would hold up the clock by milliseconds. And since this
process sees its stdin close when the harness dies, it can still remove the sandbox after a `kill -9`.
"""

import os
import queue
import signal
import sys
import threading

from research._util.base_model import Frozen
from research.errors import ResearchError
from research.execution.execute import execute
from research.execution.run import RunSpec, SandboxResult
from research.sandbox.contract import SandboxSpec


class RunRequest(Frozen):
    spec: RunSpec
    sandbox: SandboxSpec


class RunReply(Frozen):
    result: SandboxResult | None = None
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
        request = RunRequest.model_validate_json(requests.get())
        try:
            reply = RunReply(result=execute(request.spec, request.sandbox))
        except (ResearchError, OSError) as error:
            reply = RunReply(transport_error=str(error))
        try:
            replies.writelines([reply.model_dump_json().encode(), b"\n"])
        except BrokenPipeError:
            return


if __name__ == "__main__":
    main()
