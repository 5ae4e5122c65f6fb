"""Runs an agent's loop in a thread, and its commands in the main thread, which gets the executor's signals."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any


class Relay(Executor):
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._jobs.put((future := Future[Any](), lambda: fn(*args, **kwargs)))
        return future

    def serve(self, work: Callable[[], object]) -> None:
        """Until `work`, in another thread, ends or raises."""
        done = Future[object]()
        done.add_done_callback(lambda _: self._jobs.put(None))
        threading.Thread(target=_settle, args=(done, work), daemon=True).start()
        while job := self._jobs.get():
            _settle(*job)
        done.result()


def _settle(future: Future[Any], work: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001  Whoever waits for the future raises it.
            future.set_exception(error)
