"""Every use of Prefect beyond its documented interface, but for those in the local server's own process.

tests/flows/test_prefect_internals.py has a test for each, and pyproject.toml allows only the versions that pass them.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty
from typing import Any, ParamSpec, TypeVar, cast

from prefect import Flow, Task
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.utilities.annotations import quote
from pydantic_core import to_jsonable_python

from research.errors import ResearchError
from research.execution import caches

P = ParamSpec("P")
T = TypeVar("T")


class LeanTask(Task[P, T]):
    """A task whose arguments Prefect does not search for futures, which takes longer than most tasks do."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return Task.__call__(cast(Any, self), *map(quote, args), **kwargs)

    def submit(self, *args: Any, **kwargs: Any) -> Any:
        return Task.submit(cast(Any, self), *map(quote, args), **kwargs)


class LeanFlow(Flow[..., T]):
    """A flow that finds its task cache late, and serializes its parameters without FastAPI."""

    @property
    def result_storage(self) -> Path:
        """The folder that tasks inherit. RESEARCH_HOME can change after the flow is defined."""
        return caches.tasks()

    @result_storage.setter
    def result_storage(self, _: object) -> None: ...

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Do without FastAPI, whose import takes a twentieth of a cached sweep."""
        return dict(to_jsonable_python(parameters, fallback=lambda value: f"<{type(value).__name__}>"))


def _without_our_tracebacks(record: logging.LogRecord) -> bool:
    """Drop the traceback of a `ResearchError`, whose message says all."""
    if record.exc_info and isinstance(record.exc_info[1], ResearchError):
        record.exc_info = None
    return True


@contextmanager
def quiet() -> Iterator[None]:
    """Keep Prefect's own log off the terminal. It still reaches the UI."""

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


def drop_unsent_events() -> None:
    """Forget the events for a dead server. At exit, Prefect would spend seven seconds on each."""
    logging.getLogger("prefect._internal").setLevel(logging.CRITICAL)
    for service in list(cast(Any, EventsWorker)._instances.values()):
        with suppress(Empty):
            while True:
                service._queue.get_nowait()
                service._queue.task_done()
