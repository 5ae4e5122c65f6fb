"""The host's side of `listen.py`."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from typing import TypeAlias

Endpoint: TypeAlias = tuple[str, int]
START_SECONDS = 120
_PROGRAM = files("research.sandbox.proxy").joinpath("listen.py").read_text()


def command(socket_path: str, endpoints: Iterable[Endpoint]) -> list[str]:
    words = [str(part) for endpoint in endpoints for part in endpoint]
    return [str(Path(sys.executable).resolve()), "-I", "-S", "-c", _PROGRAM, socket_path, *words]


def receive(channel: socket.socket) -> list[socket.socket]:
    """Return all the sockets that the program sends, or none if it ended early."""
    channel.settimeout(START_SECONDS)
    found: list[socket.socket] = []
    with ExitStack() as stack:
        while True:
            message, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
            if not descriptors:
                break
            found.append(stack.enter_context(socket.socket(fileno=descriptors[0])))
            found[-1].set_inheritable(False)
        if message != b".":
            return []
        stack.pop_all()
    return found


def beside(pid: int, endpoints: Iterable[Endpoint]) -> list[socket.socket]:
    """Open listening sockets in a process's network. A new process does so, since one with threads cannot join."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours, theirs, Path(f"/proc/{pid}/ns/net").open("rb") as network:
        if os.path.samestat(os.fstat(network.fileno()), Path("/proc/self/ns/net").stat()):
            raise OSError("It has no network of its own.")
        with subprocess.Popen(
            command("-", endpoints), stdin=network, stdout=theirs.fileno(), stderr=subprocess.PIPE
        ) as helper:
            theirs.close()
            if found := receive(ours):
                return found
            reason = helper.communicate()[1].decode(errors="replace")
    raise OSError(f"Cannot listen in its network for the hosts in `network`: {reason}")
