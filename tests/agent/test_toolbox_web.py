import asyncio
import gzip
import json
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from research.agent import ToolError
from research.agent.toolbox import fetch_url, web_search
from research.errors import UsageError


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(self)
        code, headers, body = self.server.pages.get(urlsplit(self.path).path, (404, {}, b"No such page."))
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    do_POST = do_GET


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as stack:

        def start(pages, tls=None):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.pages, server.seen, server.host = pages, [], f"127.0.0.1:{server.server_port}"
            server.url = f"http://{server.host}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def looked_up(monkeypatch):
    """Every name leads to the loopback address."""
    names, real = [], socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda name, *more, **named: names.append(name) or real("127.0.0.1", *more, **named),
    )
    return names


def page(body, kind="text/plain", **headers):
    return 200, {"content-type": kind} | headers, body


def moved(place):
    return 302, {"location": place, "set-cookie": "a=1"}, b""


def get(allowed, url, start=0, **settings):
    return asyncio.run(fetch_url(allowed, **settings)(url, start))


def test_gives_the_text_of_a_page_after_redirects(serve):
    html = """<![odd]><title>Café</title><style>p {}</style><script>if (1 < 2) x("<p>")</script>
        <p>See   <a href="next?a=1">the <b>next</b></a> &amp; <a href="#top">top</a>.<pre>a\n  b</pre>
        <table><tr><td>1<td>2</table>R&D"""
    site = serve(
        {"/": moved("/d/page"), "/d/page": page(html.encode("latin-1"), "text/html; charset=latin-1")}
    )
    expected = f"Café\nSee the next ({site.url}/d/next?a=1) & top.\na\n  b\n1 | 2\nR&D"
    assert get(site.host, site.url) == expected
    assert "cookie" not in site.seen[1].headers


def test_each_redirect_is_checked(serve):
    other = serve({"/": page(b"other")})
    site = serve({"/out": moved(other.url), "/loop": moved("/loop"), "/ftp": moved(f"ftp://{other.host}/")})
    for path, cause in {"/out": "is not allowed", "/loop": "after 5 redirects", "/ftp": "not a URL"}.items():
        with pytest.raises(ToolError, match=cause):
            get(site.host, site.url + path)
    assert other.seen == []
    assert get([site.host, other.host], f"{site.url}/out") == "other"


def test_a_name_for_a_private_address_needs_that_address_allowed(serve, looked_up, monkeypatch):
    site, proxy = serve({"/": page(b"inside")}), serve({})
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    url = f"http://wiki.test:{site.server_port}/"
    with pytest.raises(ToolError, match="not a public address"):
        get(["wiki.test", "localhost"], url)
    assert site.seen == []
    looked_up.clear()
    assert get(["wiki.test", site.host], url) == "inside"
    assert (looked_up, site.seen[0].headers["host"]) == (["wiki.test"], f"wiki.test:{site.server_port}")
    assert (get("localhost", f"http://localhost:{site.server_port}"), proxy.seen) == ("inside", [])


def test_the_certificate_must_be_for_the_name(serve, looked_up, tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=wiki.test")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("wiki.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "site.pem").write_bytes(certificate.public_bytes(pem) + secret)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "site.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "site.pem"))
    site = serve({"/": page(b"secure")}, tls)
    assert get(["*.test", site.host], f"https://wiki.test:{site.server_port}") == "secure"
    with pytest.raises(ToolError, match="CERTIFICATE_VERIFY_FAILED"):
        get(["*.test", site.host], f"https://other.test:{site.server_port}")


def test_says_why_it_cannot_fetch(serve):
    twice = {"content-encoding": "gzip, gzip"}
    site = serve({"/image": page(b"\0", "image/png"), "/packed": page(b"", **twice)})
    for url, cause in {
        site.host: "not a URL",
        f"ftp://{site.host}/": "not a URL",
        f"http://me:pw@{site.host}/": "user name",
        f"{site.url}/a\nb": "Cannot fetch",
        f"{site.url}/absent": "HTTP 404. No such page",
        f"{site.url}/image": "image/png, not text",
        f"{site.url}/packed": "not asked for",
    }.items():
        with pytest.raises(ToolError, match=cause):
            get(site.host, url)
    with pytest.raises(UsageError, match="at least one"):
        fetch_url([])


def test_size_and_time_are_capped(serve):
    def drip():
        while not threading.Event().wait(0.02):
            yield b"x"

    packed = page(gzip.compress(b"x" * 10**6), **{"content-encoding": "gzip"})
    site = serve(
        {"/endless": page(iter(lambda: b"x" * 4096, None)), "/packed": packed, "/slow": page(drip())}
    )
    for path in ("/endless", "/packed"):
        first, second = (get(site.host, site.url + path, start, max_bytes=25_000) for start in (0, 20_000))
        assert first == "x" * 20_000 + "\n[The text has 25,000 characters. Go on with start=20000.]"
        assert second == "x" * 5000 + "\n[The page is cut after 25,000 bytes.]"
    with pytest.raises(ToolError, match=r"within 0\.3 s"):
        get(site.host, f"{site.url}/slow", timeout=0.3)


QUERY = "a&b=c #é"
HITS = [{"title": f"Page\n{n}", "url": f"https://{n}.test/"} for n in range(3)]
SHOWN = "1. Page 0\nhttps://0.test/\nText.\n\n2. Page 1\nhttps://1.test/\nText."


def answer(value):
    return page(json.dumps(value).encode(), "application/json")


def test_speaks_each_providers_format(serve, monkeypatch):
    monkeypatch.setenv("BRAVE_API_KEY", "brave-key\n")
    monkeypatch.setenv("MY_KEY", "tavily-key")
    site = serve(
        {
            "/search": answer({"results": [hit | {"content": "Text."} for hit in HITS]}),
            "/res/v1/web/search": answer(
                {"web": {"results": [hit | {"description": "Text."} for hit in HITS]}}
            ),
        }
    )
    for name, variable in (("searxng", None), ("Brave", None), ("tavily", "MY_KEY")):
        assert asyncio.run(web_search(name, base_url=site.url, key_variable=variable)(QUERY, 2)) == SHOWN
    searxng, brave, tavily = site.seen
    assert dict(parse_qsl(urlsplit(searxng.path).query)) == {"q": QUERY, "format": "json"}
    assert dict(parse_qsl(urlsplit(brave.path).query)) == {
        "q": QUERY,
        "count": "2",
        "text_decorations": "false",
    }
    assert brave.headers["x-subscription-token"] == "brave-key"
    assert (tavily.command, tavily.headers["authorization"]) == ("POST", "Bearer tavily-key")
    assert json.loads(tavily.body) == {"query": QUERY, "max_results": 2}


def test_searches_through_a_function():
    async def later(query, limit):
        return [hit | {"snippet": query} for hit in HITS]

    assert asyncio.run(web_search(later)("Text.", 2)) == SHOWN
    assert asyncio.run(web_search(lambda query, limit: [])("x")) == "[No results.]"


@pytest.mark.parametrize(
    ("provider", "reply", "cause"),
    [
        ("tavily", (401, {}, b"Bad key: tavily-key"), "HTTP 401. Check the key in TAVILY_API_KEY.$"),
        ("tavily", moved("/elsewhere"), "HTTP 302"),
        ("searxng", (403, {}, b""), "search.formats"),
        ("searxng", page(b"<html>"), "not in searxng's format"),
        ("searxng", answer({"results": [], "unresponsive_engines": [["a", "timeout"]]}), "engines failed"),
    ],
)
def test_says_why_a_search_failed(serve, monkeypatch, provider, reply, cause):
    monkeypatch.setenv("TAVILY_API_KEY", "tavily-key")
    site = serve({"/search": reply})
    with pytest.raises(ToolError, match=cause):
        asyncio.run(web_search(provider, base_url=site.url)("x"))
    assert len(site.seen) == 1


def test_a_provider_must_be_configured(monkeypatch):
    monkeypatch.delenv("BRAVE_API_KEY", raising=False)
    for provider, cause in {
        "brave": "BRAVE_API_KEY",
        "searxng": "base_url",
        "other": "no search provider",
    }.items():
        with pytest.raises(UsageError, match=cause):
            web_search(provider)
