"""Nothing here connects, or asks a real resolver."""

import socket

import pytest

from research._util.allowlist import AllowList, HostRefused, is_public
from research.errors import UsageError


@pytest.mark.parametrize(
    ("pattern", "host", "port", "allowed"),
    [
        (" Example.ORG. ", "EXAMPLE.org.", 8080, True),
        ("example.org", "www.example.org", 443, False),
        ("example.org", "example.org.other.test", 443, False),
        ("*.example.org", "a.b.example.org", 443, True),
        ("*.example.org", "example.org", 443, False),
        ("*.example.org", "notexample.org", 443, False),
        ("*.example.org", "other.test\0.example.org", 443, False),
        ("*.example.org", "::1%.example.org", 443, False),
        ("example.org:8443", "example.org", 8443, True),
        ("example.org:8443", "example.org", 443, False),
        ("bücher.example", "xn--bcher-kva.example", 443, True),
        ("::1", "0:0::1", 80, True),
        ("[::1]:8000", "::1", 8000, True),
        ("127.0.0.1", "127.1", 80, False),
        ("localhost", "127.0.0.1", 80, False),
    ],
)
def test_matches(pattern, host, port, allowed):
    assert AllowList([pattern]).allows(host, port) is allowed
    assert AllowList(str(AllowList(pattern))).patterns == AllowList(pattern).patterns


@pytest.mark.parametrize(
    "pattern",
    [
        "",
        "*",
        "a.*.org",
        "https://a.org",
        "a.org/docs",
        "u@a.org",
        "a.org:0",
        "a.org:70000",
        "a..org",
        "127.1",
        "*.10.0.0.1",
        "10.0.0.0/8",
        "faß.example",
        "a.org, b.org",
    ],
)
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(UsageError, match="not a host pattern"):
        AllowList([pattern])


def test_tells_public_addresses_from_others():
    private = [
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "224.0.0.1",
    ]
    private += ["::", "::1", "fe80::1%lo", "fd00::1", "fec0::1", "ff0e::1", "example.org"]
    wrapped = ["::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::"]
    assert not [address for address in private + wrapped if is_public(address)]
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::93.184.216.34"]))


def test_gives_only_the_addresses_that_may_be_used(monkeypatch):
    names = {
        "a.test": ["10.0.0.5", "93.184.216.34"],
        "b.test": ["127.0.0.1"],
        "localhost": ["::1", "10.0.0.5"],
    }
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda name, *_, **__: [(0, 0, 0, "", (a, 0)) for a in names[name]]
    )
    hosts = AllowList(["*.test", "localhost", "10.0.0.5:8000"])
    assert hosts.resolve("a.test", 80) == ["93.184.216.34"]
    assert hosts.resolve("a.test", 8000) == names["a.test"]
    assert hosts.resolve("localhost", 8000) == ["::1"]
    with pytest.raises(HostRefused, match="not a public address"):
        hosts.resolve("b.test", 80)
    with pytest.raises(HostRefused, match=r"not allowed. Allowed: \*.test, localhost"):
        hosts.resolve("never-looked-up.example", 80)
