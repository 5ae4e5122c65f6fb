"""The local Prefect server's process: Prefect's own app, made to lose no event or request, and to exit when idle."""

import asyncio
import gc
import os
import random
import socket
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from types import FrameType

import psutil
import uvicorn
from prefect.server.api.server import create_app
from prefect.server.utilities.messaging.memory import METRICS
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from research.server import IDLE_SECONDS, IDLE_VARIABLE

_MOST_QUEUED = 3_000
"""The most events that may wait before clients are held up. Prefect drops them from 10,000 on."""
_DRAIN_SECONDS = 90
_BUSY_SECONDS = 30
_NICENESS = 5
"""A priority low enough to yield to runs. At 10, a busy machine made every flow wait for seconds."""


class _Busy(BaseException):
    """Abandons a request that SQLite refused. It is no `Exception`, so that no handler of Prefect's catches it."""


def _repeating(app: ASGIApp) -> ASGIApp:
    """Wrap the app so that it repeats a request that collided in SQLite.

    When two readers both begin to write, one fails at once and Prefect answers 503. A client would soon give up.
    """

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        received: list[Message] = []
        unread: deque[Message] = deque()
        deadline = time.monotonic() + _BUSY_SECONDS

        async def replayed() -> Message:
            if unread:
                return unread.popleft()
            received.append(await receive())
            return received[-1]

        async def unless_busy(message: Message) -> None:
            if message.get("status") == 503 and time.monotonic() < deadline:
                raise _Busy
            await send(message)

        if scope["type"] != "http":
            return await app(scope, receive, send)
        while True:
            with suppress(_Busy):
                return await app(dict(scope), replayed, unless_busy)
            unread = deque(received)
            await asyncio.sleep(random.uniform(0.01, 0.1))

    return serve


def _backlog() -> int:
    return sum(counts["published"] - counts["consumed"] for counts in METRICS.values())


class _Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._open = 0
        self._last_used = time.monotonic()
        self._leaving_since: float | None = None
        self._idle_seconds = float(os.environ.get(IDLE_VARIABLE) or IDLE_SECONDS)
        config = uvicorn.Config(
            self._serve_one,
            interface="asgi3",
            log_level="warning",
            timeout_graceful_shutdown=3,
            timeout_keep_alive=60,
        )
        super().__init__(config)

    async def _serve_one(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if self._leaving_since and scope["path"] == "/api/health":
            return await Response(status_code=503)(scope, receive, send)

        async def paced() -> Message:
            while scope["type"] == "websocket" and _backlog() > _MOST_QUEUED:
                await asyncio.sleep(0.05)
            message = await receive()
            self._last_used = time.monotonic()
            return message

        self._open += 1
        try:
            return await self._app(scope, paced, send)
        finally:
            self._open -= 1
            if not self._leaving_since:
                self._last_used = time.monotonic()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._last_used = time.monotonic()
        gc.freeze()
        # Its work must not disturb the runs being timed. Linux keeps a priority for each thread and session.
        for thread in psutil.Process().threads() if sys.platform == "linux" else ():
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, thread.id, _NICENESS)
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, _NICENESS)
            Path("/proc/self/autogroup").write_text(str(_NICENESS))

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._leaving_since = self._leaving_since or time.monotonic()

    async def on_tick(self, counter: int) -> bool:
        now = time.monotonic()
        if not self._leaving_since and not self._open and now - self._last_used > self._idle_seconds:
            self._leaving_since = now
        if self._leaving_since:
            drained = _backlog() <= 0 and now - self._last_used > 0.3
            self.should_exit = drained or now - self._leaving_since > _DRAIN_SECONDS
        return await super().on_tick(counter)


if __name__ == "__main__":
    gc.set_threshold(50_000)
    _Server(_repeating(create_app())).run([socket.socket(fileno=int(sys.argv[1]))])
