"""Calls from sync code into async code, and the reverse."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent import futures
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
CLEAN_UP_SECONDS = 5


def wait(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, also where a loop is running already, as in a notebook. Ctrl-C cancels it."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)

    def drive() -> T:
        # Runner.run would hold Ctrl-C back while a hook blocks, as one that asks at the terminal does.
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            try:
                return runner.get_loop().run_until_complete(task)
            finally:
                if task.done() and not task.cancelled():
                    task.exception()  # Or asyncio logs an interrupt as never retrieved.

    if not _loop_is_running():
        return drive()
    outcome = _start(drive)
    try:
        return outcome.result()
    finally:
        if not outcome.done():
            with suppress(RuntimeError):  # The loop has just closed.
                loop.call_soon_threadsafe(task.cancel)
            futures.wait([outcome], CLEAN_UP_SECONDS)


async def in_thread(function: Callable[[], T]) -> T:
    """Run a function in a daemon thread. Unlike with `asyncio.to_thread`, a hang does not block the exit."""
    return await asyncio.wrap_future(_start(function))


async def resolved(value: T | Awaitable[T]) -> T:
    """Return a callback's result, whether the callback is sync or async."""
    return await value if inspect.isawaitable(value) else value


async def notify(callback: Callable[[T], object] | None, value: T) -> None:
    """Pass the value to a sync or async callback, if there is one."""
    if callback:
        await resolved(callback(value))


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _start(function: Callable[[], T]) -> futures.Future[T]:
    outcome: futures.Future[T] = futures.Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function())
        except StopIteration:  # An asyncio future refuses to carry this one, and would never end.
            outcome.set_exception(RuntimeError("the function raised StopIteration"))
        except BaseException as error:  # noqa: BLE001  Whoever waits for the outcome raises it.
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return outcome
