"""The list of hosts that a sandbox or a tool may reach, and the addresses at which it may reach them."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, IPv6Network
from typing import NamedTuple

from research.errors import ResearchError, UsageError

_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*(?!(?:\d+|0x[0-9a-f]*)$)[a-z0-9_-]{1,63}")
"""A host name. Its last label is not a number, since resolvers read `127.1` and `0x7f000001` as addresses."""
_PATTERN = re.compile(r"(\*\.)?(?:\[([^]]*:[^]]*)\]|([^:]+))(?::([0-9]{1,5}))?")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")


class HostRefused(ResearchError):
    """A host is not on the list, or does not lead to an address that may be used."""


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _plain(host: str) -> str | None:
    """Return the canonical spelling of a name or an address, or `None` if the text is neither."""
    if (address := _address(host)) is not None:
        return str(address)
    name = host.lower().removesuffix(".")
    with suppress(UnicodeError):
        encoded = name.encode("idna")
        # Python's codec turns ß into ss, which is someone else's domain.
        faithful = name.isascii() or encoded.decode("idna") == name
        if faithful and len(encoded) <= 253 and _NAME.fullmatch(encoded.decode()):
            return encoded.decode()
    return None


def is_public(address: str) -> bool:
    """True if the address, and any IPv4 address that it wraps, belongs to the public internet."""
    found = _address(address)
    if isinstance(found, IPv6Address):
        if found in _NAT64:
            found = IPv4Address(found.packed[-4:])
        elif found not in _GLOBAL_UNICAST:
            return False
        else:
            found = found.sixtofour or found
    return found is not None and found.is_global and not found.is_multicast


class Pattern(NamedTuple):
    host: str
    port: int | None = None
    """The port, or `None` for any port."""
    below: bool = False
    """True if the pattern matches the subdomains of `host` at any depth, and not `host` itself."""

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        typed = text.strip()
        if (address := _address(typed)) is not None:
            return cls(str(address))
        if (match := _PATTERN.fullmatch(typed)) and (host := _plain(match[2] or match[3])):
            port = int(match[4]) if match[4] else None
            if (port is None or 0 < port < 2**16) and not (match[1] and _address(host)):
                return cls(host, port, bool(match[1]))
        raise UsageError(
            f"{text[:300]!r} is not a host pattern. Write example.org, *.example.org or example.org:8443, "
            "without a scheme or a path" + ("." if typed.isascii() else ", and in its xn-- form.")
        )

    def matches(self, host: str, port: int) -> bool:
        name = _plain(host)
        if name is None or self.port not in (None, port):
            return False
        return name.endswith(f".{self.host}") and not _address(name) if self.below else name == self.host

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (f"*.{host}" if self.below else host) + (f":{self.port}" if self.port else "")


class AllowList:
    """A list of patterns such as `example.org`, `*.example.org`, `example.org:8443`, `10.0.0.5` and `[::1]:8000`."""

    def __init__(self, patterns: str | Iterable[str]) -> None:
        texts = [patterns] if isinstance(patterns, str) else patterns
        self.patterns = tuple(dict.fromkeys(map(Pattern.parse, texts)))

    def __str__(self) -> str:
        return ", ".join(map(str, self.patterns))

    def allows(self, host: str, port: int) -> bool:
        return any(pattern.matches(host, port) for pattern in self.patterns)

    def allows_address(self, host: str, port: int, address: str) -> bool:
        """True if the host may be reached at this address.

        Whoever owns a name can point it at a private network, so a private address must be listed itself.
        """
        if not self.allows(host, port):
            return False
        if _plain(host) == "localhost":
            return (found := _address(address)) is not None and found.is_loopback
        return is_public(address) or self.allows(address, port)

    def resolve(self, host: str, port: int) -> list[str]:
        """Return the addresses to connect to. Never connect to the name, which may resolve differently next time."""
        if not self.allows(host, port):  # Before the look-up, which would itself carry the name out.
            raise HostRefused(f"{host[:300]!r}, port {port}, is not allowed. Allowed: {str(self) or 'none'}.")
        name = _plain(host)
        try:
            answers = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
        except OSError as error:
            raise HostRefused(f"Cannot find the address of {name}: {error.strerror}.") from None
        addresses = list(dict.fromkeys(str(answer[4][0]) for answer in answers))
        if usable := [address for address in addresses if self.allows_address(host, port, address)]:
            return usable
        raise HostRefused(
            f"{name} leads to {addresses[0]}, which is not a public address. To reach it, allow that address too."
        )
