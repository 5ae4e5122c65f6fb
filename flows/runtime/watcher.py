"""Keeping the Prefect UI and a study in step: progress goes there, and Cancel comes back."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import cast
from uuid import UUID

import httpx
from prefect import get_client
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.settings import get_current_settings, temporary_settings
from prefect.states import Crashed

from research import server
from research._util import progress, text
from research.errors import Cancelled, ResearchError

_POLL_SECONDS = 2


class Watcher:
    """Shows a study's progress and notices its cancellation, while `watching` lasts."""

    def __init__(self) -> None:
        self._terminal: Callable[[str], None] = lambda _: None
        self._cancelled = False
        self._artifact: UUID | None = None
        self._status = self._sent = ""
        self._percent = 0.0
        self._expected = 1.0
        self._is_unreachable = False
        self._over = threading.Event()

    def expect(self, done: int, planned: float) -> None:
        """Guess the study's length as twice the planned runs, since an adaptive study does not know it."""
        self._expected = max(1, done + 2 * planned)

    def show(self, done: int, status: str) -> None:
        self._status, self._percent = status, max(self._percent, min(99, 100 * done / self._expected))
        self._terminal(status)

    def raise_if_cancelled(self) -> None:
        if self._cancelled:
            raise Cancelled("Cancelled in Prefect. Finished runs are kept, and the same command continues.")

    def _poll(self) -> None:
        while not self._over.wait(_POLL_SECONDS):
            with self._despite_the_server():
                state = get_client(sync_client=True).read_flow_run(UUID(flow_run.id)).state
                self._cancelled = bool(state and (state.is_cancelling() or state.is_cancelled()))
                self._is_unreachable = False
                self._report(self._percent, self._status)

    def _report(self, percent: float, status: str) -> None:
        if status and status != self._sent:
            self._sent, description = status, text.markdown(status)
            if self._artifact is None:
                created = create_progress_artifact(percent, key="sweep-progress", description=description)
                self._artifact = cast(UUID, created)  # It is a coroutine only in async code.
            else:
                update_progress_artifact(self._artifact, percent, description=description)

    @contextmanager
    def _despite_the_server(self) -> Iterator[None]:
        """Go on when the server fails, since measuring does not need it."""
        try:
            with temporary_settings({"client.max_retries": 0}):
                yield
        except (httpx.HTTPError, ObjectNotFound):
            url = str(get_current_settings().api.url)
            if not self._is_unreachable:
                progress.say(
                    f"The Prefect server at {url} does not answer. The sweep goes on, and stores its runs."
                )
            self._is_unreachable = True
            if server.is_local(url):
                with suppress(ResearchError):
                    server.ensure()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with progress.activity() as self._terminal:
            thread = threading.Thread(target=copy_context().run, args=(self._poll,), daemon=True)
            thread.start()
            try:
                yield
            finally:
                self._over.set()
            if self._status:
                thread.join()
                with self._despite_the_server():
                    self._report(100, "All runs are done.")


def mark_crashed(flow_run_id: str) -> None:
    """Tell Prefect that the process of an earlier flow run was killed."""
    with suppress(httpx.HTTPError, ObjectNotFound):  # It may have been on another server.
        client = get_client(sync_client=True)
        state = client.read_flow_run(UUID(flow_run_id)).state
        if state and not state.is_final():
            client.set_flow_run_state(flow_run_id, Crashed(message="Its process was killed."), force=True)
