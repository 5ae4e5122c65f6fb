"""Runs an agent's loop in a thread, and its commands in the main thread, which gets the executor's signals."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any


class Relay(Executor):
    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._calls.put((future := Future[Any](), lambda: fn(*args, **kwargs)))
        return future

    def serve(self, work: Callable[[], object]) -> None:
        """Run the submitted calls until `work`, in another thread, returns or raises."""
        done = Future[object]()
        done.add_done_callback(lambda _: self._calls.put(None))
        threading.Thread(target=_settle, args=(done, work), daemon=True).start()
        while call := self._calls.get():
            _settle(*call)
        done.result()


def _settle(future: Future[Any], work: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001  Whoever waits for the future raises it.
            future.set_exception(error)
