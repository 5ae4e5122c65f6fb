"""A loopback server that speaks OpenAI's and Anthropic's APIs, and says what a test tells it to.

    fake_model.queue(calls(("add", {"a": 1, "b": 2})), "It is 3.")
    fake_model.script = lambda body: "Yes." if "Is it?" in last_text(body) else status(500)

A reply is a string, a dict or list (sent as JSON text), or what one of the helpers here gives. The helpers are also
attributes of the server. The queue goes first, then the script; with neither, the request is refused.
"""

import json
import re
import threading
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from tests import fake_model_wire as wire

VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_KEY", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "TANGLE_API_KEY")


@dataclass(frozen=True)
class Scripted:
    text: str = ""
    calls: tuple = ()
    finish: str = "done"
    usage: tuple | None = (10, 5)
    """Input, with the cached tokens, and output. None reports no usage."""
    cached: int = 0
    cache_write: int = 0
    cost: float | None = None
    model: str | None = None
    """By default the name that was asked for."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    raw: bytes | None = None
    dies: str | None = None
    delay: float = 0


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict
    body: dict


def text(content, **more):
    return Scripted(content if isinstance(content, str) else json.dumps(content), **more)


def calls(*named, **more):
    """Each is a name and its arguments: a dict, or text that is sent as it is."""
    return Scripted(calls=named, **more)


def call(name, /, **arguments):
    return calls((name, arguments))


def fenced(value):
    return text(f"Here it is:\n```json\n{json.dumps(value, indent=1)}\n```\nAnything else?")


def cut_off(reply="It begins, and"):
    return replace(_scripted(reply), finish="cut-off")


def empty():
    return Scripted()


def refused(words="I cannot help with that."):
    return Scripted(words, finish="refused")


def status(code, message="Something went wrong.", retry_after="0", **headers):
    """By default it asks for no wait, which keeps tests quick."""
    return Scripted(
        message,
        status=code,
        headers=headers | ({"retry-after": str(retry_after)} if retry_after is not None else {}),
    )


def rate_limited(retry_after="0"):
    return status(429, "Too many requests.", retry_after)


def raw(body, code=200, content_type="application/json"):
    data = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
    return Scripted(raw=data, status=code, headers={"content-type": content_type})


def html(code=200):
    return raw(
        "<!DOCTYPE html><html><head><title>Sign in</title></head><body>…</body></html>", code, "text/html"
    )


def huge(mib=65):
    return raw(b" " * (mib * 2**20))


def dies(reply="This reply never gets to its end.", how="drop"):
    """Half-way, the connection drops, or a stream ends as if all was well ("end"), or sends an "error"."""
    return replace(_scripted(reply), dies=how)


def hangs():
    return Scripted("Too late.", delay=600)


def last_text(body):
    """The text of a request's last message, in either API."""
    content = body["messages"][-1]["content"] or ""
    return (
        content
        if isinstance(content, str)
        else "".join(part.get("text") or part.get("content", "") for part in content)
    )


def embedding(words):
    """Texts that share words are close."""
    vector = [0.0] * 64
    for word in re.findall(r"\w+", words.lower()):
        vector[zlib.crc32(word.encode()) % 64] += 1
    return vector


def _scripted(reply):
    return reply if isinstance(reply, Scripted) else text(reply)


class FakeModel(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, script=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self.script = script
        self.embedding = embedding
        self.key = None
        """If set, any other key is refused, and echoed as real services do."""
        self.requests = []
        self.rejected = []
        """Why each request was refused that a real service would have refused too."""
        self.connections = 0
        self.replies = deque()
        self.ids = count(1)
        self.closing = threading.Event()

    def queue(self, *replies):
        self.replies.extend(map(_scripted, replies))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def reply_to(self, request):
        given = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix(
            "Bearer "
        )
        if self.key and given != self.key:
            return status(401, f"Incorrect API key provided: {given}")
        if request.path not in wire.OBJECTIONS:
            return status(404, f"There is nothing at {request.path}.")
        if objection := next(wire.OBJECTIONS[request.path](request.body, request.headers), None):
            self.rejected.append(objection)
            return status(400, objection)
        if request.path == "/v1/embeddings":
            # Only a failure is taken from the queue, so that embeddings do not use up a conversation's replies.
            if self.replies and (self.replies[0].status != 200 or self.replies[0].raw is not None):
                return self.replies.popleft()
            return raw(wire.embeddings(request.body, self.embedding))
        with suppress(IndexError):
            return self.replies.popleft()
        return _scripted(self.script(request.body)) if self.script else status(400, "No reply is scripted.")


for _helper in (
    text,
    calls,
    call,
    fenced,
    cut_off,
    empty,
    refused,
    status,
    rate_limited,
    raw,
    html,
    huge,
    dies,
    hangs,
):
    setattr(FakeModel, _helper.__name__, staticmethod(_helper))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.connections += 1
        with suppress(ConnectionError):
            super().handle()

    def finish(self):
        with suppress(ConnectionError):
            super().finish()

    def do_GET(self):
        request = self._record({})
        self._send(
            raw(wire.MODELS)
            if request.path == "/v1/models"
            else raw({"error": {"message": "Not found."}}, 404)
        )

    def do_POST(self):
        request = self._record(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        reply = self.server.reply_to(request)
        if reply.delay:
            self.server.closing.wait(reply.delay)
        api = wire.Anthropic if request.path == "/v1/messages" else wire.OpenAI
        if reply.raw is not None:
            self._send(reply)
        elif reply.status != 200:
            self._send(replace(reply, raw=json.dumps(api.error(reply.status, reply.text)).encode()))
        elif request.body.get("stream"):
            self._stream(reply, api, api.events(api.body(reply, request.body, self.server.ids), request.body))
        else:
            self._send(
                replace(reply, raw=json.dumps(api.body(reply, request.body, self.server.ids)).encode())
            )

    def _record(self, body):
        request = Request(
            self.path.partition("?")[0], {key.lower(): value for key, value in self.headers.items()}, body
        )
        self.server.requests.append(request)
        return request

    def _start(self, code, headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, reply):
        self._start(
            reply.status,
            {"content-type": "application/json", "content-length": len(reply.raw)} | reply.headers,
        )
        self.wfile.write(reply.raw[: len(reply.raw) // 2] if reply.dies else reply.raw)
        self.close_connection |= bool(reply.dies)

    def _stream(self, reply, api, events):
        events = list(events)
        if reply.dies:
            events = events[: len(events) // 2] + (
                [api.error(529, "Overloaded")] if reply.dies == "error" else []
            )
        self._start(200, {"content-type": "text/event-stream; charset=utf-8", "transfer-encoding": "chunked"})
        for event in events:
            name = f"event: {event['type']}\n" if api is wire.Anthropic else ""
            data = f"{name}data: {event if event == '[DONE]' else json.dumps(event, ensure_ascii=False)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.wfile.flush()
        if reply.dies == "drop":
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


@pytest.fixture
def fake_model(monkeypatch):
    """The developer's own endpoints and keys are hidden, so that no test reaches a paid service."""
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    with FakeModel() as server:
        yield server
