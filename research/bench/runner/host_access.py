"""Decides which of the host's variables and network a task gets: only those that the spec also names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network

from research._util.allowlist import Pattern
from research.bench.runner.config import Networked
from research.errors import UsageError

_TEMPLATE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")


def wanted(env: Mapping[str, str]) -> set[str]:
    """Return the host's variables that this table needs and has no default for."""
    return {found[1] for value in env.values() if (found := _TEMPLATE.fullmatch(value)) and found[2] is None}


def filled(env: Mapping[str, str], secrets: Mapping[str, str]) -> dict[str, str]:
    return {
        name: secrets.get(found[1], found[2] or "") if (found := _TEMPLATE.fullmatch(value)) else value
        for name, value in env.items()
    }


def hosts(listed: Sequence[str], asked: Networked) -> tuple[str, ...]:
    if asked.network_mode in (None, "public"):
        return tuple(listed)
    pairs = ((Pattern.parse(host), entry) for host in listed for entry in asked.allowed_hosts)
    return tuple(sorted({str(common) for pair in pairs for common in _common(*pair)}))


def _common(listed: Pattern, entry: str) -> Iterator[Pattern]:
    with suppress(ValueError, UsageError):  # What cannot be read allows nothing.
        if "/" in entry:
            if ip_address(listed.host) in ip_network(entry):
                yield listed
            return
        asked = Pattern.parse(entry)._replace(port=listed.port)
        for inner, outer in ((listed, asked), (asked, listed)):
            if inner == outer or (outer.below and inner.host.endswith(f".{outer.host}")):
                yield inner
