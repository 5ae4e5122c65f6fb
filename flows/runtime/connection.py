"""Choosing the Prefect server, and putting its failures into plain words."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from prefect.settings import get_current_settings, temporary_settings

from research import server
from research.errors import ResearchError


class ServerTrouble(ResearchError):
    """The Prefect server does not answer, or refuses."""


@contextmanager
def connected() -> Iterator[None]:
    """Use the server that the user configured, or else the local one, which is started if need be."""
    with _chosen_server():
        try:
            yield
        except httpx.HTTPError as error:
            raise _server_trouble(error) from None
        except RuntimeError as error:  # Prefect's first request wraps what went wrong in this.
            if isinstance(error.__cause__, httpx.HTTPError):
                raise _server_trouble(error.__cause__) from None
            raise


def _server_trouble(error: httpx.HTTPError) -> ServerTrouble:
    url = get_current_settings().api.url
    if not isinstance(error, httpx.HTTPStatusError):
        fix = (
            "Run the command again"
            if url and server.is_local(url)
            else "Start it, or unset PREFECT_API_URL to use a local one"
        )
        return ServerTrouble(f"No Prefect server answers at {url}. {fix}.")
    refused = error.response.status_code in (401, 403)
    fix = (
        "Set PREFECT_API_AUTH_STRING or PREFECT_API_KEY to its login"
        if refused
        else "Check PREFECT_API_URL, and the server's log"
    )
    return ServerTrouble(f"The Prefect server at {url} answered {error.response.status_code}. {fix}.")


@contextmanager
def _chosen_server() -> Iterator[None]:
    configured = get_current_settings().api.url
    if configured and not server.is_local(configured):
        yield
        return
    address = server.ensure()
    for name in ("no_proxy", "NO_PROXY"):
        hosts = os.environ.get(name) or os.environ.get(name.swapcase(), "")
        if server.HOST not in hosts.split(","):
            os.environ[name] = ",".join(filter(None, [hosts, server.HOST]))
    with temporary_settings(
        {
            "api.url": address.api_url,
            "api.auth_string": address.login,
            "client.server_version_check_enabled": False,
        }
    ):
        yield
