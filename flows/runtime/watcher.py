"""Keeping the Prefect UI and a running sweep in step: progress goes there, and Cancel comes back."""

import threading
from collections.abc import Callable, Iterator, Sequence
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
    def __init__(self, terminal: Callable[[str], None]) -> None:
        self._terminal = terminal
        self._cancelled = False
        self._artifact: UUID | None = None
        self._status = self._sent = ""
        self._percent = 0.0
        self._expected = 1.0
        self._is_unreachable = False
        self.over = threading.Event()

    def expect(self, done: int, planned: float) -> None:
        """An adaptive sweep's length is unknown. As many runs again as are planned is a fair guess."""
        self._expected = max(1, done + 2 * planned)

    def show(self, done: int, status: str) -> None:
        self._status, self._percent = status, max(self._percent, min(99, 100 * done / self._expected))
        self._terminal(status)

    @property
    def has_shown(self) -> bool:
        return bool(self._status)

    def raise_if_cancelled(self) -> None:
        if self._cancelled:
            raise Cancelled("Cancelled in Prefect. Finished runs are kept, and the same command continues.")

    def watch(self) -> None:
        while not self.over.wait(_POLL_SECONDS):
            with self.despite_the_server(), temporary_settings({"client.max_retries": 0}):
                state = get_client(sync_client=True).read_flow_run(UUID(flow_run.id)).state
                self._cancelled = bool(state and (state.is_cancelling() or state.is_cancelled()))
                self._is_unreachable = False
                self.report(self._percent, self._status)

    def report(self, percent: float, status: str) -> None:
        if status and status != self._sent:
            self._sent, description = status, text.markdown(status)
            if self._artifact is None:
                created = create_progress_artifact(percent, key="sweep-progress", description=description)
                self._artifact = cast(UUID, created)  # It is a coroutine only in async code.
            else:
                update_progress_artifact(self._artifact, percent, description=description)

    @contextmanager
    def despite_the_server(self) -> Iterator[None]:
        """Measuring needs no server, so its trouble must not end the sweep."""
        try:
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
def watching(killed: Sequence[str] = ()) -> Iterator[Watcher]:
    with progress.activity() as terminal:
        watcher = Watcher(terminal)
        for flow_run_id in killed:
            with suppress(httpx.HTTPError, ObjectNotFound):  # It may have been on another server.
                _mark_crashed(UUID(flow_run_id))
        thread = threading.Thread(target=copy_context().run, args=(watcher.watch,), daemon=True)
        thread.start()
        try:
            yield watcher
        finally:
            watcher.over.set()
        if watcher.has_shown:
            thread.join()
            with watcher.despite_the_server(), temporary_settings({"client.max_retries": 0}):
                watcher.report(100, "All runs are done.")


def _mark_crashed(flow_run_id: UUID) -> None:
    client = get_client(sync_client=True)
    state = client.read_flow_run(flow_run_id).state
    if state and not state.is_final():
        client.set_flow_run_state(flow_run_id, Crashed(message="Its process was killed."), force=True)
