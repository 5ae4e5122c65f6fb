"""The connection to the Docker engine, and its errors in the harness's terms."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException

from research._util.text import brief
from research.errors import TransportError

_API_SECONDS = 300


def connect() -> docker.APIClient:
    """Connect to the engine that the `docker` command would use."""
    try:
        name = os.environ.get("DOCKER_CONTEXT", "")
        context = None if os.environ.get("DOCKER_HOST") else ContextAPI.get_context(name)
        if context is None or context.name == "default":
            return docker.from_env(timeout=_API_SECONDS).api
        return docker.APIClient(base_url=context.Host, tls=context.TLSConfig or False, timeout=_API_SECONDS)
    except DockerException as error:
        place = os.environ.get("DOCKER_HOST") or "its default socket"
        fix = "Install and start Docker, or set DOCKER_HOST."
        if "Permission denied" in str(error):
            fix = "Add your user to the `docker` group."
        raise TransportError(f"No Docker engine answers at {place}. {fix}") from None


@contextmanager
def doing(what: str) -> Iterator[None]:
    """Turn a Docker error in the block into a `TransportError` that says "Docker could not <what>"."""
    try:
        yield
    except (DockerException, OSError) as error:
        reason = error.explanation if isinstance(error, APIError) else error
        raise TransportError(f"Docker could not {what}: {brief(str(reason), 400)}") from None
