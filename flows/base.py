"""What makes a flow callable anywhere: a Prefect server, a place for the task cache, and a quiet terminal."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, get_run_logger
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.settings import get_current_settings, temporary_settings

from research import caches, progress, server
from research.errors import ResearchError

P = ParamSpec("P")
R = TypeVar("R")


class _ResearchFlow(Flow[P, R]):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with _connected(), _quiet():
            # The cache's place is chosen now, since RESEARCH_HOME can change after this module is imported.
            placed = self.with_options(result_storage=caches.tasks())
            try:
                return Flow.__call__(placed, *args, **kwargs)
            except RuntimeError as error:
                if "Failed to reach API" not in str(error):
                    raise
                raise _unreachable() from None


def flow(name: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """Results are in the store, so Prefect keeps no copy of what a flow returns."""
    return lambda function: _ResearchFlow(function, name=name, persist_result=False)


def _unreachable() -> ResearchError:
    return ResearchError(
        f"No Prefect server answers at {get_current_settings().api.url}. "
        "Start it, or unset PREFECT_API_URL to use a local one."
    )


@contextmanager
def _connected() -> Iterator[None]:
    """The server that the user configured, or else the local one, started if need be."""
    configured = get_current_settings().api.url
    if configured and not server.is_local(configured):
        yield
        return
    address = server.ensure()
    for name in ("no_proxy", "NO_PROXY"):
        if server.HOST not in (hosts := os.environ.get(name) or os.environ.get(name.swapcase(), "")).split(
            ","
        ):
            os.environ[name] = ",".join(filter(None, [hosts, server.HOST]))
    with temporary_settings(
        {
            "api.url": address.api_url,
            "api.auth_string": address.login,
            "client.server_version_check_enabled": False,
        }
    ):
        yield


@contextmanager
def _quiet() -> Iterator[None]:
    """Prefect's own log still reaches the UI."""

    def not_prefect(record: logging.LogRecord) -> bool:
        return not record.name.startswith("prefect")

    with ExitStack() as stack:
        for handler in logging.getLogger().handlers:
            if isinstance(handler, PrefectConsoleHandler):
                handler.addFilter(not_prefect)
                stack.callback(handler.removeFilter, not_prefect)
        yield


@contextmanager
def progress_in_the_ui() -> Iterator[None]:
    logger = get_run_logger()

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            logger.info("%s", record.getMessage())

    progress.journal.addHandler(handler := Forward())
    try:
        yield
    finally:
        progress.journal.removeHandler(handler)
