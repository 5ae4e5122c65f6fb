"""A list of hosts in `network`. Every server is on the loopback and started here, and no name is really looked up."""

import base64
import os
import socket
import socketserver
import ssl
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import httpx
import psutil
import pytest
from pydantic import ValidationError

from research._util.allowlist import AllowList, HostRefused
from research.errors import TransportError
from research.sandbox.contract import Outcome
from research.sandbox.proxy import exchange, listeners, routes, traffic
from research.sandbox.proxy.gateway import Gateway
from research.sandbox.supervisor import Report
from research.spec.hypothesis import Setup, Shared

GET = "busybox wget -q -O -"
"""It uses `http_proxy` for every host, unless it is given `-Y off`."""


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.seen.append((self.requestline, dict(self.headers)))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"hello\n"
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:1])
        if self.path == "/slowly":
            self.server.go_on.wait(60)
        self.wfile.write(body[1:])

    def do_POST(self):
        self.do_GET()

    def do_CONNECT(self):
        self.server.seen.append((self.requestline, dict(self.headers)))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")

    def log_message(self, *_):
        pass


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            while data := self.request.recv(2**16):
                self.server.seen.append(data)
                self.request.sendall(data)


@contextmanager
def serving(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.seen, server.go_on = True, [], threading.Event()
        server.port = server.server_address[1]
        server.place = f"127.0.0.1:{server.port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def site():
    with serving(Site) as server:
        yield server


@pytest.fixture
def other():
    with serving(Site) as server:
        yield server


@pytest.fixture
def echo():
    with serving(Echo) as server:
        yield server


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """The names under .invalid that were asked for. Only `site.invalid` has an address."""
    names, real = [], socket.getaddrinfo

    def look_up(host, *rest, **options):
        if host not in ("127.0.0.1", "localhost"):
            names.append(host)
            if host != "site.invalid":
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return names


def test_a_listed_host_is_reached_with_and_without_the_proxy(sh, site, echo):
    script = f"""set -e
        {GET} http://site.invalid:{site.port}/a
        {GET} -Y off http://{site.place}/b
        printf 'CONNECT localhost:{echo.port} HTTP/1.0\\r\\n\\r\\nping' | busybox nc 127.0.0.1 ${{HTTPS_PROXY##*:}}
        printf pong | busybox nc 127.0.0.1 {echo.port}"""
    outcome = sh(script, network=("site.invalid", site.place, f"localhost:{echo.port}", "localhost:443"))
    assert outcome.stdout == b"hello\nhello\nHTTP/1.1 200 Connected\r\n\r\npingpong"
    assert (outcome.ok, outcome.refused) == (True, ())


def test_the_rest_is_refused_and_logged_for_its_own_command(backend, spec, site, other, looked_up):
    script = f"""{GET} http://no.invalid/; {GET} http://NO.invalid/again; {GET} http://{other.place}/
        printf 'CONNECT no.invalid:443 HTTP/1.0\\r\\n\\r\\n' | busybox nc 127.0.0.1 ${{https_proxy##*:}}
        {GET} -Y off http://{other.place}/; cat /proc/net/dev /proc/net/route >&2"""
    with backend.open(spec.model_copy(update={"network": (site.place,)})) as sandbox:
        first = sandbox.run(["sh", "-c", script], timeout=30)
        second = sandbox.run(["sh", "-c", f"{GET} http://{site.place}/"], timeout=30)
    assert first.refused == ("no.invalid:80", other.place, "no.invalid:443")
    assert b"403 Forbidden" in first.stdout
    assert b"Connection refused" in first.stderr
    assert first.stderr.splitlines()[-1].startswith(b"Iface")  # The routing table is empty.
    assert (second.stdout, second.refused) == (b"hello\n", ())
    assert (other.seen, looked_up) == ([], [])


def test_its_own_servers_stay_its_own(sh, site, other):
    script = f"""busybox httpd -p 127.0.0.1:{other.port} -h sub && {GET} -Y off http://{other.place}/data.txt
        echo $NO_PROXY $no_proxy $NODE_USE_ENV_PROXY"""
    data, upper, lower, node = sh(script, network=(site.place,)).stdout.decode().split()
    assert (data, node, other.seen) == ("original", "1", [])
    assert {"localhost", "127.0.0.1"} <= set(upper.split(",")) == set(lower.split(","))


def test_the_proxy_ends_with_the_sandbox(sh, site, wait_until, monkeypatch):
    opened, receive = [], listeners.receive
    monkeypatch.setattr(listeners, "receive", lambda channel: opened.extend(receive(channel)) or opened[:])
    monkeypatch.setattr(traffic, "_GRACE_SECONDS", 0.1)
    script = f"""{GET} http://no.invalid/
        printf 'GET /slowly HTTP/1.0\\r\\n\\r\\n' | busybox nc 127.0.0.1 {site.port} | (head -c 1; yes)"""
    outcome = sh(script, network=(site.place,))
    assert (outcome.exceeded, outcome.refused) == ("output", ("no.invalid:80",))
    assert [listener.fileno() for listener in opened] == [-1, -1]
    wait_until(lambda: all(c.raddr[1:] != (site.port,) for c in psutil.Process().net_connections()), 30)
    site.go_on.set()


@pytest.mark.docker
@pytest.mark.parametrize("backend", ["docker"], indirect=True)
def test_docker_needs_no_right_to_join_a_network(backend, sh, site, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(listeners, "beside", refuse)
    outcome = sh(
        f"{GET} http://{site.place}/; {GET} http://no.invalid/", network=(site.place, "localhost:443")
    )
    assert (outcome.stdout, outcome.refused) == (b"hello\n", ("no.invalid:80",))
    # As on another machine, where this Python is not.
    monkeypatch.setattr(listeners, "command", lambda *_: ["/absent/python"])
    with pytest.raises(TransportError, match="same Linux system"):
        sh("true", network=(site.place,))


def test_a_broken_sandbox_still_gives_its_own_reason(sh, tmp_path):
    with pytest.raises(TransportError, match="absent"):
        sh("true", mounts={"data": tmp_path / "absent"}, network=("site.invalid",))


def through(hosts, use):
    """Call `use` with the proxy's address, in place of a sandbox's command. Gives what was refused."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener, closing(Gateway(hosts)) as gateway:
        address = listener.getsockname()

        class Disguised(socket.socket):
            def getsockname(self):
                return self.place

        def listen(places):
            copy = Disguised(fileno=os.dup(listener.fileno()))
            copy.place = places[-1]
            return [copy]

        def command(_env):
            use(address)
            return Report(Outcome(exit_code=0, wall_s=0), {}, {})

        gateway.open(listen)
        return gateway.serve(command, {}).outcome.refused


def ask(proxy, request):
    with socket.create_connection(proxy, 60) as connection, connection.makefile("rb") as answer:
        connection.sendall(request.encode() if isinstance(request, str) else request)
        connection.shutdown(socket.SHUT_WR)
        return answer.read()


def connect(proxy, place):
    return int(ask(proxy, f"CONNECT {place} HTTP/1.0\r\n\r\n").split()[1])


def client(proxy):
    return httpx.Client(proxy=f"http://{proxy[0]}:{proxy[1]}", verify=False, timeout=60)


def test_wildcards_and_ports_decide_before_any_look_up(looked_up):
    allowed = ["a.wild.invalid:443", "B.a.Wild.invalid.:22", "port.invalid:8443"]
    refused = ["wild.invalid:443", "notwild.invalid:443", "a.wild.invalid.x.invalid:443", "port.invalid:443"]

    def use(proxy):
        assert [connect(proxy, place) for place in allowed + refused] == [502] * 3 + [403] * 4

    assert through(["*.wild.invalid", "port.invalid:8443"], use) == tuple(refused)
    assert looked_up == ["a.wild.invalid", "b.a.wild.invalid", "port.invalid"]


def test_an_allowed_name_does_not_lead_to_the_loopback(site):
    place = f"site.invalid:{site.port}"
    assert through(["site.invalid"], lambda proxy: ask(proxy, f"GET http://{place}/ HTTP/1.0\r\n\r\n")) == (
        place,
    )
    assert site.seen == []


def test_nor_to_a_public_address_of_this_machine(monkeypatch):
    monkeypatch.setattr("research._util.allowlist.is_public", lambda _: True)
    monkeypatch.setattr(routes, "is_public", lambda _: True)
    with pytest.raises(HostRefused, match="this machine"):
        routes.direct(AllowList("site.invalid"), "site.invalid", 443)
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: {"eth0": [SimpleNamespace(address="127.0.0.2")]})
    assert routes.direct(AllowList("site.invalid"), "site.invalid", 443).addresses == ["127.0.0.1"]


def test_plain_http_is_streamed_and_keeps_its_host(site):
    body, url = os.urandom(3_000_000), f"http://{site.place}"
    headers = {"Host": "no.invalid", "Proxy-Authorization": "x", "X-Key": "k", "Expect": "100-continue"}

    def use(proxy):
        with client(proxy) as http:
            assert http.post(f"{url}/up?q=1", content=body, headers=headers).content == body
            with http.stream("GET", f"{url}/slowly") as response:
                parts = response.iter_raw()
                assert next(parts) == b"h"
                site.go_on.set()
                assert b"".join(parts) == b"ello\n"

    assert through([site.place], use) == ()
    line, sent = site.seen[0]
    assert (line, sent["Host"], sent["X-Key"]) == ("POST /up?q=1 HTTP/1.1", site.place, "k")
    assert "Proxy-Authorization" not in sent


def test_a_second_request_on_a_connection_is_not_passed_on(site):
    first, second = (
        f"GET http://{host}/ HTTP/1.1\r\nHost: {host}\r\n\r\n" for host in (site.place, "no.invalid")
    )
    through([site.place], lambda proxy: ask(proxy, first + second))
    assert [sent["Host"] for _, sent in site.seen] == [site.place]


def hello(name):
    outgoing, context = ssl.MemoryBIO(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


@pytest.mark.parametrize(("name", "passes"), [("Site.invalid", True), (None, True), ("no.invalid", False)])
@pytest.mark.parametrize("in_two_records", [False, True])
def test_tls_must_name_the_host_of_its_tunnel(echo, name, passes, in_two_records):
    sent = hello(name)
    if in_two_records:
        sent = b"".join(sent[:3] + len(part).to_bytes(2) + part for part in (sent[5:20], sent[20:]))

    def use(proxy):
        with socket.create_connection(proxy, 60) as tunnel, tunnel.makefile("rb") as answer:
            tunnel.sendall(b"CONNECT site.invalid:%d HTTP/1.0\r\n\r\n%s" % (echo.port, sent[:25]))
            assert answer.readline() + answer.readline() == b"HTTP/1.1 200 Connected\r\n\r\n"
            tunnel.sendall(sent[25:])
            assert answer.read(len(sent)) == (sent if passes else b"")

    assert through(["site.invalid", echo.place], use) == (() if passes else (f"no.invalid:{echo.port}",))
    assert bool(echo.seen) == passes


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        ("GET / HTTP/1.0\r\n\r\n", 400),
        ("CONNECT no.invalid:99999 HTTP/1.0\r\n\r\n", 400),
        ("CONNECT \x1b[2J.invalid:1 HTTP/1.0\r\n\r\n", 400),
        ("\x05\x01\x00", 400),
        pytest.param(
            f"GET http://no.invalid/ HTTP/1.0\r\nX: {'x' * exchange.HEAD_BYTES}\r\n\r\n", 431, id="long"
        ),
    ],
)
def test_a_bad_request_gets_an_answer(sent, status):
    def use(proxy):
        assert ask(proxy, sent).startswith(b"HTTP/1.1 %d " % status)

    assert through(["site.invalid"], use) == ()


def test_the_log_is_bounded():
    def use(proxy):
        for number in range(traffic.REFUSALS + 5):
            connect(proxy, f"{number}.{'x' * 1000}.invalid:443")

    refused = through(["site.invalid"], use)
    assert (len(refused), max(map(len, refused))) == (traffic.REFUSALS, 259)


def test_a_request_that_nobody_waits_for_is_logged():
    def use(proxy):
        with socket.create_connection(proxy) as connection:
            connection.sendall(b"CONNECT no.invalid:443 HTTP/1.0\r\n\r\n")

    assert through(["site.invalid"], use) == ("no.invalid:443",)


def test_connections_are_bounded(monkeypatch, wait_until):
    monkeypatch.setattr(traffic, "CONNECTIONS", 1)

    def is_served(proxy):
        with suppress(OSError, IndexError):
            return connect(proxy, "no.invalid:443") == 403

    def use(proxy):
        with socket.create_connection(proxy), socket.create_connection(proxy, 60) as second:
            assert second.recv(1) == b""
        wait_until(lambda: is_served(proxy))

    through(["site.invalid"], use)


def test_the_hosts_own_proxy_carries_what_is_allowed(site, other, monkeypatch):
    for name in ("http_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://me:p%40ss@{other.place}")

    def use(proxy):
        assert ask(proxy, "GET http://far.invalid/a HTTP/1.0\r\n\r\n").endswith(b"hello\n")
        assert ask(proxy, "CONNECT far.invalid:443 HTTP/1.0\r\n\r\nGET /b HTTP/1.0\r\n\r\n").endswith(
            b"hello\n"
        )
        assert ask(proxy, f"GET http://{site.place}/near HTTP/1.0\r\n\r\n").endswith(b"hello\n")
        assert connect(proxy, "no.invalid:443") == 403
        monkeypatch.setenv("no_proxy", "far.invalid")
        assert connect(proxy, "far.invalid:443") == 502

    assert through(["far.invalid", site.place], use) == ("no.invalid:443",)
    login = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert [(line, sent.get("Proxy-Authorization")) for line, sent in other.seen] == [
        ("GET http://far.invalid/a HTTP/1.1", login),
        ("CONNECT far.invalid:443 HTTP/1.1", login),
        ("GET /b HTTP/1.0", None),
    ]


@pytest.mark.parametrize(
    ("typed", "sealed"),
    [
        (True, True),
        (False, False),
        ([], False),
        (" A.invalid ", ["a.invalid"]),
        (["b.invalid:443", "*.A.invalid", "B.invalid.:443"], ["*.a.invalid", "b.invalid:443"]),
    ],
)
def test_a_list_has_one_spelling(typed, sealed):
    for section in (Shared(network=typed), Setup(commands=[["make"]], network=typed)):
        assert section.model_dump(mode="json")["network"] == sealed


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("https://me:secret@a.invalid:8443/v1", 'write "a.invalid:8443"'),
        ("a.invalid, b.invalid", 'write ["a.invalid", "b.invalid"]'),
        ("False", "without quotes"),
        ("localhost", '"localhost:8000"'),
        ("a.invalid/v1", "without a scheme or a path"),
        (1, "a list of hosts"),
        ([f"h{number}.invalid" for number in range(257)], "over 256"),
    ],
)
def test_a_bad_list_says_what_to_write(typed, advice):
    with pytest.raises(ValidationError) as caught:
        Shared(network=typed)
    assert advice in caught.value.errors()[0]["msg"]
    assert "secret" not in caught.value.errors()[0]["msg"]
