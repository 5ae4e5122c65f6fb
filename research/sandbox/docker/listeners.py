"""Sockets that listen in a container's network, made without any program from its image."""

import os
import select
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from docker import APIClient
from docker.errors import DockerException
from docker.types import LogConfig, Mount

from research._util.base_model import digest
from research._util.files import scratch
from research._util.home import cache_lock
from research._util.text import brief
from research.errors import TransportError
from research.sandbox.docker import images
from research.sandbox.proxy import listeners
from research.sandbox.proxy.listeners import Endpoint

_LIBRARIES = ("/usr", "/lib", "/lib64", "/etc/ld.so.cache", "/nix/store")
_NEEDS = (
    "A list of hosts in `network` needs a Docker engine on the same Linux system as the harness, which a remote "
    "engine and Docker Desktop are not. Run the harness where the engine is, or use --sandbox bubblewrap."
)


def inside(
    api: APIClient, container: str, labels: dict[str, str], endpoints: list[Endpoint]
) -> list[socket.socket]:
    if sys.platform != "linux":
        raise TransportError(_NEEDS)
    try:
        pid = api.inspect_container(container)["State"]["Pid"]
        with suppress(OSError):  # Joining takes root, unless the engine is rootless.
            # If the engine is elsewhere, this number belongs to some other process here.
            if container in Path(f"/proc/{pid}/cgroup").read_text():
                return listeners.beside(pid, endpoints)
        return _from_sidecar(api, container, labels, endpoints)
    except (DockerException, OSError) as error:
        reason = brief(str(getattr(error, "explanation", error)), 300)
        raise TransportError(f"{_NEEDS} The cause: {reason}") from None


def _from_sidecar(
    api: APIClient, container: str, labels: dict[str, str], endpoints: list[Endpoint]
) -> list[socket.socket]:
    """Open the sockets from a second container that briefly shares the network and runs the host's Python."""
    with scratch() as folder, _unix_server(folder) as server:
        shown = {*_LIBRARIES, sys.base_prefix, str(Path(sys.executable).resolve().parents[1])} - {"/"}
        mounts = [Mount(path, path, type="bind", read_only=True) for path in shown if Path(path).exists()]
        sidecar = api.create_container(
            _empty_image(api),
            entrypoint=listeners.command("/socket", endpoints),
            user=f"{os.geteuid()}:{os.getegid()}",
            use_config_proxy=False,
            labels=labels,
            host_config=api.create_host_config(
                network_mode=f"container:{container}",
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                log_config=LogConfig(type="json-file"),
                mounts=[*mounts, Mount("/socket", str(folder / "socket"), type="bind")],
            ),
        )["Id"]
        try:
            api.start(sidecar)
            deadline = time.monotonic() + listeners.START_SECONDS
            waiting = select.poll()
            waiting.register(server, select.POLLIN)
            while not waiting.poll(250) and time.monotonic() < deadline:
                if not api.inspect_container(sidecar)["State"]["Running"]:
                    break
            if waiting.poll(0):
                with server.accept()[0] as channel:
                    if found := listeners.receive(channel):
                        return found
                api.wait(sidecar, timeout=listeners.START_SECONDS)
            raise OSError(api.logs(sidecar, tail=1).decode(errors="replace") or "no answer came.")
        finally:
            with suppress(DockerException, OSError):  # `tidy` finds it by its label.
                api.remove_container(sidecar, force=True)


@contextmanager
def _unix_server(folder: Path) -> Iterator[socket.socket]:
    with ExitStack() as stack:
        server = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        server.bind(f"/proc/self/fd/{descriptor}/socket")  # The real path can be too long for a socket.
        server.listen()
        yield server


def _empty_image(api: APIClient) -> str:
    key = digest("empty")
    with cache_lock(key):
        if images.identify(api, images.cached(key)) is None:
            api.import_image_from_data(images.packed_texts({}), images.REPOSITORY, key)
    return images.cached(key)
