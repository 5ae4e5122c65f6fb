"""The proxy as a backend uses it, to give commands access to a list of hosts."""

import socket
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import count

from research._util.allowlist import AllowList
from research.sandbox.proxy import exchange
from research.sandbox.proxy.listeners import Endpoint
from research.sandbox.proxy.traffic import Handler, Traffic
from research.sandbox.supervisor import Report
from research.spec.fields import is_loopback

_PORT = 61080
"""The proxy's port. It is above the ephemeral range, and is fixed since a set-up may write it to a file."""
_ADDRESSES = {"localhost": ("127.0.0.1", "::1"), "0.0.0.0": ("127.0.0.1",)}


def _forwards(allowed: AllowList) -> dict[Endpoint, Handler]:
    # Where two patterns share an endpoint, `localhost` wins, since it stands for both kinds of address.
    return {
        (address, pattern.port): partial(exchange.forward, allowed, pattern)
        for pattern in sorted(allowed.patterns, key=lambda pattern: pattern.host == "localhost")
        if pattern.port and is_loopback(pattern)
        for address in _ADDRESSES.get(pattern.host, (pattern.host,))
    }


def _refuse(endpoint: Endpoint, traffic: Traffic, _client: socket.socket) -> None:
    traffic.note_refusal(*endpoint)


class Gateway:
    def __init__(self, hosts: Iterable[str]) -> None:
        allowed = AllowList(hosts)
        self._handlers = _forwards(allowed)
        port = next(port for port in count(_PORT) if ("127.0.0.1", port) not in self._handlers)
        self._proxy = "127.0.0.1", port
        self._handlers[self._proxy] = partial(exchange.proxy, allowed)
        variables = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), f"http://127.0.0.1:{port}")
        variables["NO_PROXY"] = "localhost,127.0.0.1,::1,0.0.0.0,sandbox"
        lower = {name.lower(): value for name, value in variables.items()}
        self._variables = variables | lower | {"NODE_USE_ENV_PROXY": "1"}
        self._listeners: list[socket.socket] = []

    def open(self, listen: Callable[[list[Endpoint]], list[socket.socket]]) -> None:
        """Open the listening sockets. `listen` creates them at the given endpoints in the sandbox's network."""
        self._listeners = listen(list(self._handlers))

    def allow(self, hosts: Iterable[str]) -> None:
        """Restrict later commands to these hosts, which must be among the gateway's original ones."""
        allowed = AllowList(hosts)
        handlers = _forwards(allowed) | {self._proxy: partial(exchange.proxy, allowed)}
        self._handlers = {
            endpoint: handlers.get(endpoint, partial(_refuse, endpoint)) for endpoint in self._handlers
        }

    def serve(self, supervise: Callable[[Mapping[str, str]], Report], env: Mapping[str, str]) -> Report:
        """Serve the one command that `supervise` runs. `supervise` is given the command's variables."""
        traffic = Traffic({each: self._handlers[each.getsockname()[:2]] for each in self._listeners})
        report = None
        try:
            report = supervise({**env, **self._variables})
        finally:
            traffic.end(at_once=report is None)
        return replace(report, outcome=report.outcome.model_copy(update={"refused": traffic.refused}))

    def close(self) -> None:
        while self._listeners:
            self._listeners.pop().close()
