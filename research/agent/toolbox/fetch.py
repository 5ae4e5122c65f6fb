"""A tool that reads web pages, from allowed hosts only."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import cache, partial
from typing import Annotated, Any

import httpx
from pydantic import Field

from research._util.allowlist import AllowList, HostRefused
from research._util.text import brief
from research.agent import checks
from research.agent.errors import ToolError
from research.agent.sync import in_thread
from research.agent.toolbox.pages import page_text
from research.agent.tools import Tool, tool
from research.errors import UsageError
from research.limits import MIB

PAGE_CHARS = 20_000
REDIRECTS = 5
HEADERS = {"User-Agent": "research-harness", "Accept-Encoding": "gzip"}
_CONNECT_SECONDS = 10
_TEXT_TYPE = re.compile(r"text/.*|application/(.*\+|x-)?(json|ndjson|xml|javascript|yaml|toml|sh)|")


def fetch_url(
    allowed: str | Iterable[str], *, max_bytes: int = 5 * MIB, timeout: float = 30
) -> Tool[..., Any]:
    """Return the tool `fetch_url`. `allowed` holds patterns for `research._util.allowlist.AllowList`."""
    checks.seconds(timeout)
    checks.at_least_one(max_bytes=max_bytes)
    hosts = AllowList(allowed)
    if not hosts.patterns:
        raise UsageError("fetch_url needs at least one allowed host, such as ['docs.python.org'].")
    tls = cache(httpx.create_ssl_context)
    description = f"Read a web page as text. Allowed hosts: {hosts}."

    @tool(name="fetch_url", description=description, timeout=timeout + 30)
    async def fetch(url: str, start: Annotated[int, Field(ge=0)] = 0) -> str:
        """Read a web page as text.

        Args:
            url: Starts with https:// or http://.
            start: How many characters of the text to skip.
        """
        try:
            async with asyncio.timeout(timeout):
                response, place, body = await _follow(httpx.URL(url.strip()), hosts, tls(), max_bytes)
        except TimeoutError:
            raise ToolError(f"{brief(url)} did not arrive within {timeout:g} s.") from None
        except HostRefused as error:
            raise ToolError(str(error)) from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise ToolError(
                f"Cannot fetch {brief(url)}: {brief(str(error)) or type(error).__name__}"
            ) from None
        text = body[:max_bytes].decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
        if "html" in _media_type(response):
            text = await in_thread(partial(page_text, text, str(place)))
        if not response.is_success:
            raise ToolError(f"{brief(str(place))} answered HTTP {response.status_code}. {brief(text, 300)}")
        end = start + PAGE_CHARS
        if end < len(text):
            return f"{text[start:end]}\n[The text has {len(text):,} characters. Go on with start={end}.]"
        if len(body) > max_bytes:
            return f"{text[start:]}\n[The page is cut after {max_bytes:,} bytes.]"
        return text[start:] or f"[The text has {len(text):,} characters.]"

    return fetch


async def read_body(response: httpx.Response, max_bytes: int) -> bytes:
    """Read a response's body, and stop once more than `max_bytes` are unpacked."""
    # Layers of compression would multiply within one chunk, before it can be counted.
    if (packing := response.headers.get("content-encoding", "").lower()) not in ("", "identity", "gzip"):
        raise ToolError(f"The server packed its answer as {brief(packing)!r}, which was not asked for.")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk[: max_bytes + 1 - len(body)]
        if len(body) > max_bytes:
            break
    return bytes(body)


def _media_type(response: httpx.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


async def _follow(
    url: httpx.URL, hosts: AllowList, tls: ssl.SSLContext, max_bytes: int
) -> tuple[httpx.Response, httpx.URL, bytes]:
    for _ in range(REDIRECTS + 1):
        async with _get(url, hosts, tls) as response:
            if response.has_redirect_location:
                url = url.join(response.headers["location"])
            elif response.is_success and not _TEXT_TYPE.fullmatch(kind := _media_type(response)):
                raise ToolError(f"{brief(str(url))} is {brief(kind)}, not text.")
            else:
                return response, url, await read_body(response, max_bytes)
    raise ToolError(f"Gave up after {REDIRECTS} redirects, at {brief(str(url))}.")


@asynccontextmanager
async def _get(url: httpx.URL, hosts: AllowList, tls: ssl.SSLContext) -> AsyncIterator[httpx.Response]:
    """Send a GET to an address that was checked, through a bare transport with no proxy, cookie or .netrc."""
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise ToolError(f"{brief(str(url))!r} is not a URL that starts with https:// or http://.")
    if url.userinfo:
        raise ToolError("A URL with a user name or a password is not fetched.")
    host, port = url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)
    if not 0 < port < 2**16:
        raise ToolError(f"There is no port {port}.")
    addresses = await in_thread(partial(hosts.resolve, host, port))
    headers = HEADERS | {"Host": url.netloc.decode()}
    extensions = {"sni_hostname": host.removesuffix("."), "timeout": {"connect": _CONNECT_SECONDS}}
    async with httpx.AsyncHTTPTransport(verify=tls) as transport:
        for address in addresses:
            request = httpx.Request(
                "GET", url.copy_with(host=address), headers=headers, extensions=extensions
            )
            try:
                response = await transport.handle_async_request(request)
                break
            except (httpx.ConnectError, httpx.ConnectTimeout):
                if address == addresses[-1]:
                    raise
        try:
            yield response
        finally:
            await response.aclose()
