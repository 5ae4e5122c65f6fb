"""The local Prefect server: one per `RESEARCH_HOME`, on loopback, behind a generated password."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil
from filelock import FileLock

from research._util.files import write_atomically
from research._util.home import state_dir
from research._util.progress import say
from research.errors import ResearchError

HOST = "127.0.0.1"
IDLE_VARIABLE = "RESEARCH_SERVER_IDLE_SECONDS"
IDLE_SECONDS = 1800
_START_SECONDS = 240
_STOP_SECONDS = 120


@dataclass(frozen=True)
class Address:
    port: int
    login: str
    """`user:password`, as Prefect and its UI take it."""

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def api_url(self) -> str:
        return f"{self.url}/api"


def _file(name: str) -> Path:
    return state_dir("server") / name


def login_file() -> Path:
    return _file("login")


def _last() -> dict[str, float]:
    with suppress(FileNotFoundError):
        state: dict[str, float] = json.loads(_file("state.json").read_bytes())
        return state
    return {}


def _process() -> psutil.Process | None:
    """Return the server's process if it still runs. Its id alone could by now be another program's."""
    with suppress(psutil.Error, KeyError):
        process = psutil.Process(int(_last()["pid"]))
        if str(state_dir("server")) in process.cmdline() and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def _address() -> Address:
    return Address(int(_last()["port"]), login_file().read_text().strip())


def is_local(api_url: str) -> bool:
    """True if this is the address that `research server env` printed."""
    return bool(_last()) and api_url.rstrip("/") == _address().api_url


def running() -> Address | None:
    return _address() if _process() else None


def _answers(address: Address) -> bool:
    """True if the server answers. Asking also tells it that it is in use."""
    connection = HTTPConnection(HOST, address.port, timeout=30)
    try:
        connection.request("GET", "/api/health")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def launch() -> None:
    """Start the server unless it runs, without waiting for it."""
    with FileLock(_file("start.lock")):
        if _process() is None:
            _spawn()


def ensure() -> Address:
    """Return the running server's address, starting it if need be."""
    deadline = time.monotonic() + _START_SECONDS
    for _ in range(2):  # The first may be on its way out, after being idle.
        launch()
        while _process():
            if _answers(_address()):
                return _address()
            if time.monotonic() > deadline:
                raise ResearchError(f"The local Prefect server does not answer. See {_file('server.log')}.")
            time.sleep(0.1)
    raise ResearchError(f"The local Prefect server did not start. See {_file('server.log')}.")


def _spawn() -> None:
    if not login_file().exists():
        write_atomically(login_file(), f"research:{secrets.token_urlsafe(24)}\n".encode(), mode=0o600)
    try:  # The same port as last time keeps bookmarks and exported variables right.
        listener = socket.create_server((HOST, int(_last().get("port", 0))))
    except OSError:
        listener = socket.create_server((HOST, 0))
    address = Address(listener.getsockname()[1], login_file().read_text().strip())
    folder = state_dir("server")
    with listener, _file("server.log").open("wb") as log:
        command = [
            sys.executable,
            "-P",
            "-m",
            "research.server.process",
            str(listener.fileno()),
            str(folder),
        ]
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=_environment(address),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    process.returncode = 0  # It is meant to outlive this object, which would otherwise warn of that.
    write_atomically(_file("state.json"), json.dumps({"pid": process.pid, "port": address.port}).encode())
    say(
        f"Started a local Prefect server. Its UI is at {address.url}, and the password is in {login_file()}.\n"
        "It exits by itself when idle, or on `research server stop`."
    )


def _environment(address: Address) -> dict[str, str]:
    """Return the server's variables. It outlives this command, so it gets none of this environment's secrets."""
    passed = (
        "PATH",
        "HOME",
        "LANG",
        "TZ",
        "TMPDIR",
        "PYTHONPATH",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        IDLE_VARIABLE,
    )
    return {name: os.environ[name] for name in passed if name in os.environ} | {
        "DO_NOT_TRACK": "1",
        "PREFECT_HOME": str(state_dir("server")),
        "PREFECT_API_URL": address.api_url,
        "PREFECT_UI_API_URL": "/api",
        "PREFECT_UI_STATIC_DIRECTORY": str(_file("ui")),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_API_AUTH_STRING": address.login,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address.url,
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        # By default each state of each task run is a transaction of its own.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "300",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "300",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
    }


def stop() -> bool:
    """Stop the server once it has recorded all that it was sent, and return whether one ran."""
    with FileLock(_file("start.lock")):
        if (process := _process()) is None:
            return False
        process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        while _process():
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.05)
    return True
