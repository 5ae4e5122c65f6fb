"""Serves one command's connections, records the refused ones, and ends them with the command."""

import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TypeAlias

from research._util.text import brief
from research.limits import CONNECTIONS, REFUSALS
from research.sandbox.proxy.routes import Route

CHUNK_BYTES = 2**18
CONNECT_SECONDS = 30
_NAME_CHARS = 255
_GRACE_SECONDS = 2
Handler: TypeAlias = Callable[["Traffic", socket.socket], None]


def pump(source: socket.socket, sink: socket.socket) -> None:
    """Copy one direction to its end. The other may go on, since a client can stop sending and still listen."""
    buffer = memoryview(bytearray(CHUNK_BYTES))
    with suppress(OSError):
        while size := source.recv_into(buffer):
            sink.sendall(buffer[:size])
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _cut(connection: socket.socket) -> None:
    """Shut a connection down. Unlike closing it, that wakes the threads that wait on it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def answering(server: socket.socket, client: socket.socket) -> Iterator[None]:
    """Copy from the server to the client, during the block and until the server has finished."""
    thread = threading.Thread(target=pump, args=(server, client), daemon=True)
    thread.start()
    try:
        yield
    except BaseException:
        _cut(server)
        _cut(client)
        raise
    finally:
        thread.join()


class Traffic:
    def __init__(self, handlers: Mapping[socket.socket, Handler]) -> None:
        """Start to serve these listening sockets."""
        self._changed = threading.Condition()
        self._clients = 0
        self._sockets: set[socket.socket] = set()
        self._refused: dict[str, str] = {}
        self._over = False
        self._stop_sender, stop_signal = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, args=(handlers, stop_signal), daemon=True)
        self._acceptor.start()

    @property
    def refused(self) -> tuple[str, ...]:
        with self._changed:
            return tuple(self._refused.values())

    def note_refusal(self, host: str, port: int) -> None:
        """Record a refused host. Letter case is kept, so that a secret in a name can still be masked."""
        name = brief(host, _NAME_CHARS)
        entry = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
        with self._changed:
            if len(self._refused) < REFUSALS:
                self._refused.setdefault(entry.lower(), entry)

    @contextmanager
    def connection(self, route: Route) -> Iterator[socket.socket]:
        for address in route.addresses:
            try:
                if self._over:
                    raise ConnectionAbortedError("The command has ended.")
                server = socket.create_connection((address, route.port), CONNECT_SECONDS)
                break
            except OSError:
                if address == route.addresses[-1]:
                    raise
        with self._holding(server):
            yield server

    def end(self, *, at_once: bool) -> None:
        """End all connections. Unless `at_once`, what the command sent just before it exited is still handled."""
        self._stop_sender.close()
        self._acceptor.join()
        with self._changed:
            self._changed.wait_for(lambda: not self._clients, 0 if at_once else _GRACE_SECONDS)
            self._over = True
            for connection in self._sockets:
                _cut(connection)

    @contextmanager
    def _holding(self, connection: socket.socket) -> Iterator[None]:
        with connection:
            connection.settimeout(None)  # A model can think for long. The command's own timeout ends all.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._changed:
                if self._over:
                    raise ConnectionAbortedError("The command has ended.")
                self._sockets.add(connection)
            try:
                yield
            finally:
                with self._changed:
                    self._sockets.remove(connection)

    def _accept(self, handlers: Mapping[socket.socket, Handler], stop_signal: socket.socket) -> None:
        deadline = None
        with stop_signal, selectors.PollSelector() as selector:
            for source in (stop_signal, *handlers):
                source.setblocking(False)
                selector.register(source, selectors.EVENT_READ, source)
            while deadline is None or time.monotonic() < deadline:
                ready = [key.data for key, _ in selector.select()]
                if ready == [stop_signal]:
                    return
                for source in ready:
                    if source is not stop_signal:
                        self._admit(source, handlers[source])
                    elif deadline is None:
                        deadline = time.monotonic() + _GRACE_SECONDS

    def _admit(self, listener: socket.socket, handler: Handler) -> None:
        try:
            client, _ = listener.accept()
        except OSError:  # Out of descriptors, until a connection ends.
            time.sleep(0.01)
            return
        with self._changed:
            if self._clients >= CONNECTIONS:
                client.close()
                return
            threading.Thread(target=self._serve, args=(client, handler), daemon=True).start()
            self._clients += 1

    def _serve(self, client: socket.socket, handler: Handler) -> None:
        try:
            with suppress(OSError), self._holding(client):
                handler(self, client)
        finally:
            with self._changed:
                self._clients -= 1
                self._changed.notify_all()
