"""Routes a connection to an allowed host: to its checked addresses, or through the host machine's own proxy."""

import base64
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import psutil

from research._util.allowlist import AllowList, HostRefused, Pattern, is_public


class Route(NamedTuple):
    addresses: list[str]
    port: int
    proxy_headers: list[tuple[bytes, bytes]] | None = None
    """The headers for the upstream proxy, or `None` if the route is direct."""


def direct(allowed: AllowList, host: str, port: int) -> Route:
    """Return the direct route. Raise `HostRefused`, or `OSError` for an allowed name that has no address."""
    try:
        addresses = allowed.resolve(host, port)
    except HostRefused as error:
        if isinstance(error.__context__, OSError):
            raise OSError(str(error)) from None
        raise
    if any(map(is_public, addresses)):  # This machine's own services can be at a public address too.
        own = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
        addresses = [address for address in addresses if address not in own or allowed.allows(address, port)]
    if not addresses:
        raise HostRefused(f"{host} leads to this machine. To reach it, allow its address too.")
    return Route(addresses, port)


def find(allowed: AllowList, host: str, port: int, scheme: str) -> Route:
    proxies = getproxies_environment()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass_environment(str(Pattern(host, port)), proxies):
        return direct(allowed, host, port)
    with suppress(OSError):  # Behind a proxy, outside names often resolve only there.
        route = direct(allowed, host, port)
        if all(ip_address(address).is_loopback for address in route.addresses):
            return route
    return _through(proxy)


def _through(proxy: str) -> Route:
    with suppress(ValueError):
        url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if url.scheme == "http" and url.hostname:
            login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode())
            headers = [(b"Proxy-Authorization", b"Basic " + login)] if url.username else []
            return Route([url.hostname], url.port or 80, headers)
    raise OSError("The host's own proxy variables must have the form http://HOST:PORT.")
