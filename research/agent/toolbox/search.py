"""A tool that searches the web, through the provider that the user chose."""

import json
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from itertools import islice
from typing import Annotated, Any, Literal, TypeAlias

import httpx
from pydantic import Field

from research._util.text import brief
from research.agent.errors import ToolError
from research.agent.sync import in_thread, resolved
from research.agent.toolbox.fetch import HEADERS, read_body
from research.agent.tools import Tool, tool
from research.errors import UsageError
from research.limits import MIB

Hits: TypeAlias = Iterable[Mapping[str, Any]]
Search: TypeAlias = Callable[[str, int], Hits | Awaitable[Hits]]
"""A search function takes the query and a limit. Each hit has a `title`, a `url` and a `snippet`."""

_ANSWER_BYTES = 5 * MIB
_URLS = {"searxng": None, "brave": "https://api.search.brave.com", "tavily": "https://api.tavily.com"}


def web_search(
    provider: Literal["searxng", "brave", "tavily"] | Search,
    *,
    base_url: str | None = None,
    key_variable: str | None = None,
    timeout: float = 30,
) -> Tool[..., Any]:
    """Return the tool `web_search`. `key_variable` defaults to `BRAVE_API_KEY` or `TAVILY_API_KEY`."""
    ask = provider if callable(provider) else _Service(provider.lower(), base_url, key_variable).search

    @tool(name="web_search", timeout=timeout)
    async def search(
        query: Annotated[str, Field(min_length=1, max_length=400)],
        limit: Annotated[int, Field(ge=1, le=20)] = 5,
    ) -> str:
        """Search the web. Gives each result's title, URL and an extract.

        Args:
            query: The words to search for.
            limit: The most results to give.
        """
        hits: Hits = await resolved(await in_thread(lambda: ask(query, limit)))
        shown = [
            "\n".join(brief(str(hit.get(key) or ""), 1000) for key in ("title", "url", "snippet")).strip()
            for hit in islice(hits, limit)
        ]
        return "\n\n".join(f"{number}. {hit}" for number, hit in enumerate(shown, 1)) or "[No results.]"

    return search


class _Service:
    def __init__(self, name: str, base_url: str | None, key_variable: str | None) -> None:
        if name not in _URLS:
            raise UsageError(f"There is no search provider {name!r}. Give {', '.join(_URLS)} or a function.")
        self._name = name
        self._url = (base_url or _URLS[name] or "").rstrip("/").removesuffix("/search")
        if not re.match(r"https?://[^/\s]+", self._url):
            raise UsageError(f"Searching with {name} needs a base_url such as 'http://localhost:8888'.")
        self._variable = key_variable or f"{name.upper()}_API_KEY"
        self._key = "" if name == "searxng" else os.environ.get(self._variable, "").strip()
        # httpx would quote a key that is not fit for a header in its error.
        if name != "searxng" and not re.fullmatch(r"[!-~]+", self._key):
            raise UsageError(f"Searching with {name} needs its key, and nothing else, in {self._variable}.")

    def _request(self, query: str, limit: int) -> httpx.Request:
        headers = HEADERS | {"Accept": "application/json"}
        if self._name == "tavily":
            headers["Authorization"] = f"Bearer {self._key}"
            body = {"query": query, "max_results": limit}
            return httpx.Request("POST", f"{self._url}/search", headers=headers, json=body)
        if self._name == "brave":
            headers["X-Subscription-Token"] = self._key
            fields = {"q": query, "count": str(limit), "text_decorations": "false"}
            return httpx.Request("GET", f"{self._url}/res/v1/web/search", headers=headers, params=fields)
        fields = {"q": query, "format": "json"}
        return httpx.Request("GET", f"{self._url}/search", headers=headers, params=fields)

    async def search(self, query: str, limit: int) -> Hits:
        try:
            async with httpx.AsyncClient(timeout=None) as client:
                response = await client.send(self._request(query, limit), stream=True)
                body = await read_body(response, _ANSWER_BYTES)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ToolError(
                f"Cannot reach {self._name}: {brief(str(error)) or type(error).__name__}"
            ) from None
        if not response.is_success:  # Its body stays out, since it may repeat the key.
            raise ToolError(f"{self._name} answered HTTP {response.status_code}.{self._hint(response)}")
        try:
            return self._hits(json.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ToolError(f"The answer is not in {self._name}'s format. Check base_url.") from None

    def _hint(self, response: httpx.Response) -> str:
        if response.status_code not in (401, 403, 422):
            return ""
        if self._name == "searxng":
            return " Its settings.yml must list json under search.formats."
        return f" Check the key in {self._variable}."

    def _hits(self, answer: dict[str, Any]) -> Hits:
        if self._name == "brave":  # It leaves `web` out when it finds no page.
            found = answer["web"]["results"] if answer.get("web") else []
            return [hit | {"snippet": hit.get("description")} for hit in found]
        if not answer["results"] and (failed := answer.get("unresponsive_engines")):
            raise ToolError(f"No results, and some of SearXNG's engines failed: {brief(str(failed))}")
        return [hit | {"snippet": hit.get("content")} for hit in answer["results"]]
