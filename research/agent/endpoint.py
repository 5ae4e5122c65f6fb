"""Where a model's requests go, and which key may go with them."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from typing import Literal

import httpx

from research._util.text import brief
from research.agent.errors import ModelError
from research.errors import UsageError

Api = Literal["openai", "anthropic"]
OFFICIAL: dict[Api, str] = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
}
HIDDEN = "[key]"
SECRET_CHARS = 12
"""The least length of a real key. A shorter one, such as "ollama", may well be a word of the conversation."""


@dataclass(frozen=True)
class Endpoint:
    api: Api
    url: httpx.URL = field(repr=False)
    key: str = field(repr=False)
    key_env: str | None
    """The variable that the key came from, or should have."""
    needs_key: bool

    def __str__(self) -> str:
        return str(self.url.copy_with(query=None)).rstrip("/")

    @property
    def is_loopback(self) -> bool:
        host = self.url.host.rstrip(".")
        try:
            address = ipaddress.ip_address(host.removeprefix("::ffff:"))
        except ValueError:
            return host == "localhost" or host.endswith(".localhost")
        return address.is_loopback or address.is_unspecified

    def at(self, path: str) -> httpx.URL:
        return self.url.copy_with(path=self.url.path.rstrip("/") + path)

    def headers(self) -> dict[str, str]:
        if self.needs_key and not self.key:
            raise ModelError(f"There is no key for {self}. Set {self.key_env or 'api_key'}.", "auth")
        if not re.fullmatch(r"[!-~]*", self.key):
            problem = "has a space, a line break or a character outside ASCII"
            raise ModelError(f"The key in {self.key_env or 'api_key'} {problem}. Copy it again.", "auth")
        if self.api == "anthropic":
            return {"anthropic-version": "2023-06-01"} | ({"x-api-key": self.key} if self.key else {})
        return {"authorization": f"Bearer {self.key}"} if self.key else {}

    def without_key(self, data: bytes) -> bytes:
        """Return a request or reply with the key hidden, since a tool may have read it from a file."""
        return data.replace(self.key.encode(), HIDDEN.encode()) if len(self.key) >= SECRET_CHARS else data

    def quote(self, text: str) -> str:
        """Return a server's text for an error message, without the key, which servers echo whole or in part."""
        if len(self.key) >= SECRET_CHARS:
            text = re.sub(
                re.escape(self.key[:SECRET_CHARS]) + r"[^\s\"'<]*", HIDDEN, text.replace(self.key, HIDDEN)
            )
        elif self.key:
            text = re.sub(rf"(?<!\w){re.escape(self.key)}(?!\w)", HIDDEN, text)
        return re.sub(r"[\w-]*\*{4,}[\w-]*", HIDDEN, brief(text, 400))


def locate(
    model: str, base_url: str | None, api: Api | None, key: str | None, key_env: str | None
) -> Endpoint:
    if api is None:
        api = _guess(model, base_url)
    elif api not in OFFICIAL:
        raise UsageError(f"api is {api!r}. Use 'openai' or 'anthropic'.")
    if key_env and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key_env):
        raise UsageError(
            "api_key_env is not the name of a variable. Give the name, such as MY_KEY, and not the key."
        )
    url = _parse(base_url, api, "base_url") if base_url else _home(api)
    needs_key = url.host == httpx.URL(OFFICIAL[api]).host or (bool(key_env) and key is None)
    if key is not None:
        return Endpoint(api, url, key.strip(), None, needs_key)
    if not key_env and url == _home(api):
        key_env = f"{api.upper()}_API_KEY"
    return Endpoint(api, url, _variable(key_env) if key_env else "", key_env, needs_key)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _home(api: Api) -> httpx.URL:
    """Return the only address that the API's usual key variable may be sent to."""
    name = f"{api.upper()}_BASE_URL"
    return _parse(_variable(name) or OFFICIAL[api], api, name)


def _guess(model: str, base_url: str | None) -> Api:
    is_claude = model.lower().startswith("claude-")
    if not base_url:
        return "anthropic" if is_claude and not _variable("OPENAI_BASE_URL") else "openai"
    url = _parse(base_url, "anthropic", "base_url")
    if url.host == "api.anthropic.com" or base_url.strip().rstrip("/").endswith("/messages"):
        return "anthropic"
    return "anthropic" if is_claude and url == _home("anthropic") and url != _home("openai") else "openai"


def _parse(text: str, api: Api, source: str) -> httpx.URL:
    # The text is not quoted back, since it may hold a password.
    problem = UsageError(f"{source} is not an HTTP address. Write it like http://localhost:11434/v1.")
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        raise problem from None
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 2**16:
        raise problem
    if url.userinfo:
        raise UsageError(f"{source} holds a user name or password. Take it out, and give the key separately.")
    path = url.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/messages")
    if not path.endswith("/v1") and (api == "anthropic" or (url.host == "api.openai.com" and not path)):
        path += "/v1"
    return url.copy_with(path=path or "/", fragment=None)
