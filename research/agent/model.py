"""A model at an endpoint."""

import copy
import json
import math
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

from research.agent import anthropic_api, checks, failures, openai_api, transport, wire
from research.agent.endpoint import Api, locate
from research.agent.errors import Fix, ModelError
from research.agent.messages import Message, Reply
from research.agent.meters import TEMPLATE_TOKENS, Meter, Tallies, metered
from research.agent.retry import Retry
from research.agent.templates import render
from research.errors import UsageError
from research.limits import TOOL_CALLS_PER_REPLY

TEXTS_PER_REQUEST = 64
_WANTS_NEW_LIMIT = re.compile(r"use \W?max_completion_tokens", re.IGNORECASE)


class Model:
    """A model and its sampling settings. It holds no connection, so threads, loops and agents can share one."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api: Api | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        max_output_tokens: int = 4096,
        timeout: float = 300.0,
        meter: Meter | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"The model's name is {name!r}. Give the name that its server knows it by.")
        checks.at_least_one(max_output_tokens=max_output_tokens)
        checks.seconds(timeout)
        for setting, value in (("temperature", temperature), ("top_p", top_p)):
            if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise UsageError(f"{setting} is {value!r}. Give a number of 0 or more.")
        self.name = name.strip()
        self.temperature, self.top_p, self.seed = temperature, top_p, seed
        self.max_output_tokens, self.timeout, self.meter = max_output_tokens, timeout, meter
        self._endpoint = locate(self.name, base_url, api, api_key, api_key_env)
        self.api, self.base_url = self._endpoint.api, str(self._endpoint)
        self._wire = anthropic_api if self.api == "anthropic" else openai_api
        # OpenAI's reasoning models refuse max_tokens, and other servers may ignore its successor without a word.
        is_openai = self._endpoint.url.host.endswith((".openai.com", ".openai.azure.com"))
        refuses = self.api == "openai" and (is_openai or re.match(r"o\d|gpt-[5-9]", self.name))
        self._refused = {"max_tokens"} if refuses else set()
        """The parameters that the server does not take. Copies of the model share what any of them learns."""
        self.tallies: Tallies = frozenset()

    def __repr__(self) -> str:
        return f"Model({self.name!r}, base_url={self.base_url!r}, api={self.api!r})"

    def counted_in(self, tallies: Tallies) -> Self:
        """Return a copy of the model whose requests are also added to these tallies."""
        counted = copy.copy(self)
        counted.tallies = self.tallies | tallies
        return counted

    async def complete(self, messages: str | Sequence[Message]) -> Reply:
        """Return one answer, without tools. A bad reply is retried once."""
        conversation, retry = checks.conversation(messages), Retry()
        while True:
            reply = None
            try:
                reply = await self.send(self.payload(conversation + retry.correction))
                self.check(replace(reply, tool_calls=()))  # None were offered, so only text is an answer.
                return reply
            except ModelError as error:
                await retry.spend(error, reply)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Return a vector for each text, in their order."""
        if self.api != "openai":
            raise UsageError(
                "Anthropic's API has no embeddings. Use a model at an OpenAI-compatible endpoint."
            )
        if isinstance(texts, str):
            raise UsageError("embed takes a list of texts. Put the one text in a list.")
        vectors: list[list[float]] = []
        retry = Retry()
        while batch := list(texts[len(vectors) : len(vectors) + TEXTS_PER_REQUEST]):
            try:
                vectors += await self._embed(batch)
                retry = Retry()
            except ModelError as error:
                await retry.spend(error)
        return vectors

    def payload(
        self,
        messages: Sequence[Message],
        tools: Sequence[dict[str, Any]] = (),
        *,
        stream: bool = False,
        must_answer: bool = False,
    ) -> dict[str, Any]:
        """Return the body of a request, in the endpoint's own form."""
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        settings = {"model": self.name, limit: self.max_output_tokens, "temperature": self.temperature}
        settings |= {"top_p": self.top_p, "seed": self.seed if self.api == "openai" else None}
        try:
            body = self._wire.payload(messages, tools, stream=stream, must_answer=must_answer)
        except wire.MISSHAPEN as error:
            raise UsageError(
                f"A message is not in OpenAI's chat form: {error!r}. Fix the conversation."
            ) from None
        return {key: value for key, value in settings.items() if value is not None} | dict(body)

    async def send(
        self, payload: dict[str, Any], on_text: Callable[[str], Awaitable[None]] | None = None
    ) -> Reply:
        """Send one request, with no retry. The reply may still be cut off, empty or refused: see `check`."""
        headers, sent = self._endpoint.headers(), self._encode(payload)
        stream: wire.ReplyStream = self._wire.new_stream()

        async def on_event(event: dict[str, Any]) -> None:
            with self._parsing(event):
                text = stream.add(event)
            if text and on_text:
                await on_text(text)

        with metered(
            self.meter, self.tallies, self.name, len(sent), self.max_output_tokens, TEMPLATE_TOKENS
        ) as spent:
            try:
                whole = await transport.post(
                    self._endpoint, self._wire.PATH, headers, sent, self.timeout, spent, on_event
                )
            except ModelError as error:
                is_refused = error.kind == "request" and _WANTS_NEW_LIMIT.search(str(error))
                if is_refused and "max_tokens" in payload:
                    self._refused.add("max_tokens")
                    error.retry_after = 0
                raise
            with self._parsing(whole):
                if (body := stream.body() if whole is None else whole) is None:
                    raise failures.broke_off(self._endpoint, "the stream ended early")
                spent.usage = self._wire.usage(body) or spent.usage
                reply: Reply = self._wire.reply(body, str(body.get("model") or self.name), len(sent))
            spent.usage = reply.usage
        if on_text and whole is not None and reply.text:  # The server does not stream.
            await on_text(reply.text)
        return reply

    def check(self, reply: Reply) -> None:
        """Raise ModelError unless the reply can be acted on."""
        if reply.finish == "refused":
            said = f' ("{self._endpoint.quote(reply.text)}")' if reply.text.strip() else ""
            raise ModelError(f"{self.name} refused to answer{said}. Reword the request.", "refused")
        if reply.finish == "cut-off":
            problem = f"The reply of {self.name} was cut off at {self.max_output_tokens:,} tokens."
            raise ModelError(problem, "cut-off", fix=Fix.LENGTH, retry_after=0, advice=render("cut-off"))
        if not reply.text.strip() and not reply.tool_calls:
            raise ModelError(f"The reply of {self.name} was empty.", "empty", fix=Fix.REQUEST, retry_after=0)
        if len(reply.tool_calls) > TOOL_CALLS_PER_REPLY:
            calls = f"{len(reply.tool_calls):,} tool calls at once, over the limit of {TOOL_CALLS_PER_REPLY}"
            raise ModelError(f"{self.name} made {calls}. Ask for less.", "invalid", retry_after=0)

    def without_key(self, text: str) -> str:
        """Return the text without the key, and without lone surrogates, which no server accepts."""
        return self._endpoint.without_key(text.encode(errors="replace")).decode()

    async def _embed(self, texts: list[str]) -> list[list[float]]:
        headers, sent = self._endpoint.headers(), self._encode({"model": self.name, "input": texts})
        with metered(self.meter, self.tallies, self.name, len(sent), 0, 0) as spent:
            body = await transport.post(self._endpoint, "/embeddings", headers, sent, self.timeout, spent)
            spent.usage = openai_api.usage(body, has_output=False) or spent.usage
        with self._parsing(None):
            return openai_api.vectors(body, len(texts))

    def _encode(self, payload: dict[str, Any]) -> bytes:
        """Return the payload as JSON. If it holds the key, that is removed from the payload itself too."""
        encoded = json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        if (sent := self._endpoint.without_key(encoded)) != encoded:
            payload.update(json.loads(sent))
        return sent

    @contextmanager
    def _parsing(self, body: object) -> Iterator[None]:
        try:
            yield
        except wire.MISSHAPEN as error:
            shown = f"{type(error).__name__} {error}" if body is None else json.dumps(body)
            raise failures.not_the_api(self._endpoint, shown) from None
