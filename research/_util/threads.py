"""Runs several slow calls at once, in a way that Ctrl-C can interrupt."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def concurrently(
    function: Callable[[T], R],
    items: Sequence[T],
    *,
    most: int = 4,
    meanwhile: Callable[[], None] = lambda: None,
) -> list[R]:
    """Map the items in threads that do not delay an exit. `meanwhile` is called often, and may raise."""
    futures: list[Future[R]] = [Future() for _ in items]
    waiting = deque(zip(items, futures, strict=True))

    def work() -> None:
        with suppress(IndexError):
            while True:
                item, future = waiting.popleft()
                try:
                    future.set_result(function(item))
                except BaseException as error:  # noqa: BLE001  The caller raises it.
                    future.set_exception(error)

    for _ in range(min(most, len(items))):
        threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
    try:
        while wait(futures, timeout=0.2).not_done:
            meanwhile()
    finally:
        waiting.clear()
    return [future.result() for future in futures]
