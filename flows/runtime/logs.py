"""What Prefect's log shows in the terminal and in the UI."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from queue import Empty
from typing import Any, cast

from prefect import get_run_logger
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import PrefectConsoleHandler

from research._util import progress
from research.errors import ResearchError


def _without_our_tracebacks(record: logging.LogRecord) -> bool:
    """The message of a `ResearchError` says all, in a worker's log and in the UI."""
    if record.exc_info and isinstance(record.exc_info[1], ResearchError):
        record.exc_info = None
    return True


@contextmanager
def quiet() -> Iterator[None]:
    """Prefect's own log still reaches the UI."""

    def not_prefect(record: logging.LogRecord) -> bool:
        return not record.name.startswith("prefect")

    def says_more_than_its_state(record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith(("Finished in state Completed", "Finished in state Cached"))

    logging.getLogger("EventsWorker").setLevel(logging.ERROR)  # At exit, it warns that it is still sending.
    # This filter stays, since Prefect logs a failure after the flow's body has ended.
    for name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
        logging.getLogger(name).addFilter(_without_our_tracebacks)
    with ExitStack() as stack:
        task_log = logging.getLogger("prefect.task_runs")
        task_log.addFilter(says_more_than_its_state)
        stack.callback(task_log.removeFilter, says_more_than_its_state)
        consoles = [h for h in logging.getLogger().handlers if isinstance(h, PrefectConsoleHandler)]
        for handler in (*consoles, *logging.getLogger("prefect._internal").handlers):
            handler.addFilter(not_prefect)
            stack.callback(handler.removeFilter, not_prefect)
        yield


@contextmanager
def progress_in_the_ui() -> Iterator[None]:
    logger, context = get_run_logger(), copy_context()

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            # Another thread lacks the server's address, and Prefect would start a temporary server for it.
            context.copy().run(logger.info, "%s", record.getMessage())

    progress.journal.addHandler(handler := Forward())
    try:
        yield
    finally:
        progress.journal.removeHandler(handler)


def drop_unsent() -> None:
    """At exit, Prefect would spend seven seconds on each event that it still holds for a dead server."""
    logging.getLogger("prefect._internal").setLevel(logging.CRITICAL)
    for service in list(cast(Any, EventsWorker)._instances.values()):
        with suppress(Empty):
            while True:
                service._queue.get_nowait()
                service._queue.task_done()
