"""A Prefect worker for a pool, and the server that it needs."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

from prefect.settings import get_current_settings

from research import server
from research._util.home import home, state_dir
from research.errors import ResearchError
from research.flows.runtime.connection import connected

_CHECK_SECONDS = 5
# Prefect's own interval of 10 s is a long wait for a run started by hand.
_WORKER_DEFAULTS = {"PREFECT_WORKER_QUERY_SECONDS": "3"}


def work(pool: str) -> None:
    """Run a worker until it is interrupted. The local server is started again if it dies."""
    with connected():
        api = get_current_settings().api
        login = {"PREFECT_API_AUTH_STRING": api.auth_string.get_secret_value()} if api.auth_string else {}
    # A shell's background job ignores SIGINT. The worker would inherit that, and it stops by sending itself one.
    previous = {s: signal.signal(s, signal.default_int_handler) for s in (signal.SIGINT, signal.SIGTERM)}
    # Not in the project's folder, whose modules would shadow those that the worker imports.
    worker = subprocess.Popen(
        [
            sys.executable,
            "-P",
            "-m",
            "prefect",
            "worker",
            "start",
            "--pool",
            pool,
            "--install-policy",
            "never",
        ],
        cwd=state_dir("worker"),
        env=_WORKER_DEFAULTS
        | os.environ
        | {"PREFECT_API_URL": str(api.url), "RESEARCH_HOME": str(home())}
        | login,
        stdout=sys.stderr,
        start_new_session=True,
    )
    try:
        while worker.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                worker.wait(_CHECK_SECONDS)
            if server.is_local(str(api.url)):
                server.launch()
        raise ResearchError(f"The Prefect worker exited with {worker.returncode}. Its log is above.")
    except KeyboardInterrupt:
        worker.terminate()
        worker.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        worker.kill()
