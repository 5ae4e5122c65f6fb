"""Serves one connection from a command: a tunnel, one plain HTTP request, or a port of the host's loopback."""

import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus

import h11

from research._util.allowlist import AllowList, HostRefused, Pattern
from research.errors import UsageError
from research.limits import HEAD_BYTES
from research.sandbox.proxy import routes, tls
from research.sandbox.proxy.traffic import CHUNK_BYTES, Traffic, answering, pump

_AUTHORITY = r"(?:\[(?P<address>[0-9a-f.]*:[0-9a-f:.]*)\]|(?P<name>[^][:/?#@]+))(?::(?P<port>[0-9]{1,5}))?"
_TUNNEL = re.compile(_AUTHORITY, re.IGNORECASE)
_URL = re.compile(
    rf"(?P<scheme>https?)://(?:[^/?#]*@)?(?P<host>{_AUTHORITY})(?P<path>[/?].*)?", re.IGNORECASE
)
_OWN_HEADERS = (b"connection", b"keep-alive", b"upgrade", b"te", b"expect", b"host")
_CLOSE = (b"Connection", b"close")


class _Peer:
    def __init__(self, connection: socket.socket, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.socket = connection
        self.http = h11.Connection(role, max_incomplete_event_size=HEAD_BYTES)

    def send(self, event: h11.Event) -> None:
        self.socket.sendall(self.http.send(event) or b"")

    def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            in_body = self.http.their_state is h11.SEND_BODY
            room = CHUNK_BYTES if in_body else HEAD_BYTES + 1 - len(self.http.trailing_data[0])
            self.http.receive_data(self.socket.recv(room))
        return event

    def response(self) -> h11.Response:
        while isinstance(event := self.receive(), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise ConnectionError("The server gave no answer.")
        return event

    def body(self) -> Iterator[h11.Data | h11.EndOfMessage]:
        while isinstance(event := self.receive(), h11.Data):
            yield event
        yield h11.EndOfMessage()


def forward(allowed: AllowList, target: Pattern, traffic: Traffic, client: socket.socket) -> None:
    assert target.port
    try:
        route = routes.direct(allowed, target.host, target.port)
    except HostRefused:
        traffic.note_refusal(target.host, target.port)
        return
    with traffic.connection(route) as server, answering(server, client):
        pump(client, server)


def proxy(allowed: AllowList, traffic: Traffic, connection: socket.socket) -> None:
    client = _Peer(connection, h11.SERVER)
    try:
        request = client.receive()
    except h11.RemoteProtocolError as error:
        reason = f"This takes HTTP, with up to {HEAD_BYTES} bytes of headers."
        _decline(client, error.error_status_hint, reason)
        return
    if not isinstance(request, h11.Request):
        return
    is_tunnel = request.method == b"CONNECT"
    target = (_TUNNEL if is_tunnel else _URL).fullmatch(request.target.decode())
    if not target or int(target["port"] or 0) >= 2**16:
        _decline(client, 400, "Ask for http://HOST/PATH, or CONNECT to HOST:PORT.")
        return
    scheme = "https" if is_tunnel else target["scheme"].lower()
    host, port = target["address"] or target["name"], int(target["port"] or (80 if scheme == "http" else 443))
    try:
        route = routes.find(allowed, host, port, scheme)
        if is_tunnel:
            _tunnel(traffic, client, route, host, port)
        elif scheme == "http":
            _fetch(traffic, client, route, request, target)
        else:
            _decline(client, 400, "Use CONNECT for https.")
    except HostRefused as error:
        traffic.note_refusal(host, port)
        _decline(client, 403, f"{error} See `network`.")
    except (OSError, h11.ProtocolError) as error:
        _decline(client, 502, f"Cannot reach {host}, port {port}: {error}")


def _decline(client: _Peer, status: int, reason: str) -> None:
    text = f"The sandbox's proxy: {reason}\n".encode()
    kind, length = b"text/plain; charset=utf-8", b"%d" % len(text)
    headers = [(b"Content-Type", kind), (b"Content-Length", length), _CLOSE]
    with suppress(h11.LocalProtocolError):  # An answer has begun, or the request was HEAD.
        client.send(h11.Response(status_code=status, reason=HTTPStatus(status).phrase, headers=headers))
        client.send(h11.Data(data=text))
    # Closing with a request unread resets the connection, and the client would never see the answer.
    client.socket.shutdown(socket.SHUT_WR)
    while client.socket.recv(CHUNK_BYTES):
        pass


def _tunnel(traffic: Traffic, client: _Peer, route: routes.Route, host: str, port: int) -> None:
    with traffic.connection(route) as server:
        early = b""
        if route.proxy_headers is not None:
            upstream, place = _Peer(server, h11.CLIENT), str(Pattern(host, port)).encode()
            headers = [(b"Host", place), *route.proxy_headers]
            upstream.send(h11.Request(method="CONNECT", target=place, headers=headers))
            upstream.send(h11.EndOfMessage())
            if (status := upstream.response().status_code) >= 300:
                raise ConnectionError(f"The host's own proxy answered {status}.")
            early = upstream.http.trailing_data[0]
        # Only for its state: h11 would tell an HTTP/1.0 client that the connection is closing.
        client.http.send(h11.Response(status_code=200, headers=[]))
        client.socket.sendall(b"HTTP/1.1 200 Connected\r\n\r\n" + early)
        with answering(server, client.socket):
            first, name = tls.opening(client.socket, client.http.trailing_data[0])
            if name is not None and not _is_same(host, name):
                traffic.note_refusal(name, port)
                raise ConnectionAbortedError
            server.sendall(first)
            pump(client.socket, server)


def _is_same(host: str, name: str) -> bool:
    with suppress(UsageError):
        return Pattern.parse(host).matches(name, 0)
    return False


def _fetch(
    traffic: Traffic, client: _Peer, route: routes.Route, request: h11.Request, url: re.Match[str]
) -> None:
    """Forward one HTTP request. The connection then ends, so that no further request passes unchecked."""
    path = "/" + (url["path"] or "").removeprefix("/")
    target = path if route.proxy_headers is None else f"http://{url['host']}{path}"
    headers = [(b"Host", url["host"].encode()), *_passed_on(request), *(route.proxy_headers or ())]
    with traffic.connection(route) as connection:
        server = _Peer(connection, h11.CLIENT)
        server.send(h11.Request(method=request.method, target=target, headers=headers))
        if client.http.they_are_waiting_for_100_continue:
            client.send(h11.InformationalResponse(status_code=100, reason="Continue", headers=[]))
        for event in client.body():
            with suppress(OSError):  # A server can answer before it has read everything.
                server.send(event)
        response = server.response()
        headers = _passed_on(response)
        client.send(h11.Response(status_code=response.status_code, reason=response.reason, headers=headers))
        for event in server.body():
            client.send(event)


def _passed_on(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    """Return the headers to forward, without hop-by-hop ones and any that would give the body a second length."""
    is_chunked = any(name == b"transfer-encoding" for name, _ in message.headers)
    dropped = (*_OWN_HEADERS, *([b"content-length"] if is_chunked else []))
    kept = [
        (name, value)
        for name, value in message.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]
    return [*kept, _CLOSE]
