"""Copying a study's progress messages to its log in the Prefect UI."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context

from prefect import get_run_logger

from research._util import progress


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
