"""One HTTP exchange with an endpoint. Every way for it to fail becomes a ModelError."""

import asyncio
import json
import ssl
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import cache
from typing import Any

import httpx

from research.agent import failures
from research.agent.endpoint import Endpoint
from research.agent.messages import Usage
from research.agent.meters import UsageTally
from research.errors import UsageError
from research.limits import MIB, REPLY_BYTES

ERROR_BYTES = 64 * 1024
CONNECT_SECONDS = 10.0
_HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "identity",
    "user-agent": "research-harness",
}

Pools = dict[tuple[str, bytes], httpx.AsyncHTTPTransport]
_pools: dict[asyncio.AbstractEventLoop, tuple[Pools, AsyncGenerator[None, None]]] = {}


async def post(
    endpoint: Endpoint,
    path: str,
    headers: dict[str, str],
    body: bytes,
    timeout: float,
    spent: UsageTally,
    on_event: Callable[[Any], Awaitable[None]] | None = None,
) -> Any:
    """Return the reply's JSON, or None after passing a stream's events to `on_event`.

    This is a bare httpx transport: it follows no redirect, keeps no cookie and logs no address.
    """
    limits = {"timeout": {"connect": min(CONNECT_SECONDS, timeout / 2)}}
    request = httpx.Request(
        "POST", endpoint.at(path), headers=_HEADERS | headers, content=body, extensions=limits
    )
    pool = await _pool(endpoint)
    try:
        async with asyncio.timeout(timeout):
            response = await pool.handle_async_request(request)
            try:
                if not response.is_success:
                    spent.usage = Usage()
                    start = await _start_of(response)
                    raise failures.of_status(endpoint, response.status_code, start, response.headers)
                if on_event and "text/event-stream" in response.headers.get("content-type", "").lower():
                    async for data in _events(_capped(endpoint, response)):
                        await on_event(_decode(endpoint, data))
                    return None
                return _decode(endpoint, b"".join([chunk async for chunk in _capped(endpoint, response)]))
            finally:
                await response.aclose()
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        spent.usage = Usage()
        raise failures.unreachable(endpoint, error) from None
    except TimeoutError:
        raise failures.timed_out(endpoint, timeout) from None
    except (httpx.RequestError, ssl.SSLError) as error:
        raise failures.broke_off(endpoint, str(error)) from None


def _decode(endpoint: Endpoint, data: bytes) -> dict[str, Any]:
    text = endpoint.without_key(data).decode("utf-8-sig", "replace")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise failures.not_the_api(endpoint, text[:ERROR_BYTES])
    if value.get("error"):
        raise failures.in_reply(endpoint, value)
    return value


async def _start_of(response: httpx.Response) -> str:
    start = b""
    with suppress(httpx.RequestError):  # The status says enough.
        async for chunk in response.aiter_bytes():
            start += chunk
            if len(start) >= ERROR_BYTES:
                break
    return start[:ERROR_BYTES].decode(errors="replace")


async def _capped(endpoint: Endpoint, response: httpx.Response) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > REPLY_BYTES:
            raise failures.too_large(endpoint, REPLY_BYTES // MIB)
        yield chunk


async def _events(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield the data of server-sent events. httpx's line reader also splits at U+2028, which JSON may hold."""
    unfinished = bytearray()
    data: list[bytes] = []
    async for chunk in chunks:
        unfinished += chunk
        if b"\n" not in chunk:
            continue
        *lines, unfinished = unfinished.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(bytes(line[5:].strip()))
            elif not line.strip():
                if (event := b"\n".join(data)) not in (b"", b"[DONE]"):
                    yield event
                data.clear()


async def _pool(endpoint: Endpoint) -> httpx.AsyncHTTPTransport:
    """Return the connection pool for this endpoint. Each event loop has its own, which all models share."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        for closed in [other for other in list(_pools) if other.is_closed()]:
            _pools.pop(closed, None)
        fresh: Pools = {}
        _pools[loop] = fresh, _close_with_loop(loop, fresh)
        await anext(_pools[loop][1])
    pools, origin = _pools[loop][0], (endpoint.url.scheme, endpoint.url.netloc)
    if origin not in pools:
        verify = _trusted() if endpoint.url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=30)
        try:
            pools[origin] = httpx.AsyncHTTPTransport(verify=verify, limits=limits, proxy=proxy_for(endpoint))
        except (ValueError, ImportError, httpx.InvalidURL):
            raise UsageError(
                f"The proxy for {endpoint} cannot be used. Set {endpoint.url.scheme.upper()}_PROXY to an HTTP "
                "address, install httpx[socks] for a SOCKS proxy, or name the host in NO_PROXY."
            ) from None
    return pools[origin]


async def _close_with_loop(loop: asyncio.AbstractEventLoop, pools: Pools) -> AsyncGenerator[None, None]:
    """Close the pools when the loop ends. A loop has no hook for that, but it closes open async generators."""
    try:
        yield
    finally:
        _pools.pop(loop, None)
        for pool in pools.values():
            await pool.aclose()


def proxy_for(endpoint: Endpoint) -> str | None:
    if endpoint.is_loopback:
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(endpoint.url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(endpoint.url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def _trusted() -> ssl.SSLContext:
    """Return the TLS context, which is cached because loading certificates takes longer than many requests."""
    return httpx.create_ssl_context()
