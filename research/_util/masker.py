"""Masks secrets, to keep them out of results and prompts."""

import base64
import html.entities
import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import groupby, takewhile
from operator import eq
from typing import Any
from urllib.parse import quote, quote_plus, unquote

_PIECE_BYTES = 8
"""The shortest part of a secret that is masked. A shorter one reveals little, and occurs by chance."""
_SHORTEST_BASE64 = 4
_BEFORE_A_TAIL = (b"\n", b": ")
_AFTER_A_HEAD = ("…".encode(),)
_COLOUR = re.compile(rb"\x1b\[[0-9;?]*[ -/]*[@-~]")
_URL_LOGIN = re.compile(r"://([^/:@\s]*:[^/\s]+)@")
_ESCAPED = {
    " ": [rb"\+", b"%2[bB]"],
    "'": [b"'\"'\"'", rb"'\\''", b"''", b"&apos;"],
    '"': [b'""'],
    "\n": [rb"\\{1,8}n", b"\r\n"],
    "\r": [rb"\\{1,8}r"],
    "\t": [rb"\\{1,8}t"],
}
"""The escapes of forms, shells, SQL, CSV and string literals, beyond those that every character has."""
_IN_BASE64 = {
    b"": (b"\n", b"\r", rb"\n", rb"\r"),
    b"+": (b"-", b"%2B", b"%2b", rb"\u002B", rb"\u002b"),
    b"/": (b"_", b"%2F", b"%2f", rb"\/"),
}
"""The line breaks, and the spellings of `+` and `/`, in Base64 that is wrapped or put into a URL or JSON."""


class Masker:
    """Replaces secrets, as they are and in the encodings that logs commonly show them in."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        masks = {
            part: f"[secret {name}]".encode() for name, value in secrets.items() for part in _parts(value)
        }
        self._parts = sorted(masks.items(), key=lambda item: -len(item[0]))
        self._base64 = {form: mask for part, mask in self._parts for form in _base64(part)}
        spelt = {form: mask for part, mask in self._parts for form in _spellings(part)}
        self._forms = sorted((self._base64 | spelt).items(), key=lambda item: -len(item[0]))

    def raw(self, output: bytes) -> bytes:
        if not self._parts:
            return output
        plain = output
        for sign, others in _IN_BASE64.items():
            for other in others:
                plain = plain.replace(other, sign)
        for form, mask in self._base64.items():
            if form in plain or form in output:
                output = _replaced(_base64_pattern(form), mask, output)
        for part, mask in self._parts:
            raw = os.fsencode(part)
            if max(re.findall(rb"[A-Za-z0-9]*", raw), key=len) in output:  # Quick, and never escaped.
                output = _replaced(_pattern(part), mask, output)
            if len(raw) >= _PIECE_BYTES:
                output = output.replace(raw.hex().encode(), mask).replace(raw.hex().upper().encode(), mask)
        return output

    def __call__(self, output: bytes) -> str:
        """Return the output as masked text. Parts of a secret that truncation left behind are masked too."""
        output, after = self.raw(output), tuple(mark[::-1] for mark in _AFTER_A_HEAD)
        if self._parts and (plain := _COLOUR.sub(b"", output)) != output:
            # Colours inside a secret hide it here, and are removed before the text is stored.
            output = masked if (masked := self.raw(plain)) != plain else output
        for form, mask in self._forms:
            if len(form) < _PIECE_BYTES:
                continue
            if form[-_PIECE_BYTES:] in output:
                output = _without_ends(output, form, mask, _BEFORE_A_TAIL)
            if form[:_PIECE_BYTES] in output:
                output = _without_ends(output[::-1], form[::-1], mask[::-1], after)[::-1]
        return output.decode(errors="replace")

    def text(self, text: str) -> str:
        return self(text.encode(errors="replace"))

    def data(self, value: Any) -> Any:
        """Mask every string in a JSON value."""
        if isinstance(value, dict):
            return {self.data(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def _replaced(pattern: re.Pattern[bytes], mask: bytes, output: bytes) -> bytes:
    return pattern.sub(lambda _: mask, output)


def _parts(value: str) -> list[str]:
    """Return a secret and those of its parts that are sent alone: a line of a key, or the login in a URL."""
    logins = _URL_LOGIN.findall(value)
    inner = (
        part for part in (*value.splitlines(), *logins, *map(unquote, logins)) if len(part) >= _PIECE_BYTES
    )
    return [part for part in (value, value.strip(), *inner) if part]


def _spellings(part: str) -> list[bytes]:
    """Return the commonest whole spellings, which may then be cut short or encoded in Base64."""
    raw = os.fsencode(part)
    texts = (json.dumps(part)[1:-1], repr(part)[1:-1], quote(raw), quote(raw, safe=""), quote_plus(raw))
    return list(dict.fromkeys([raw, *map(os.fsencode, texts)]))


def _base64(part: str) -> Iterator[bytes]:
    """Yield the secret's Base64 forms at each of the three offsets that it can have in text like `user:secret`."""
    for raw in _spellings(part):
        yield base64.b64encode(raw).rstrip(b"=")
        for shift in range(3):
            # The characters at the two ends depend on the neighbouring bytes too.
            own = base64.b64encode(bytes(shift) + raw)[(0, 2, 3)[shift] : (shift + len(raw)) * 4 // 3]
            if len(own) >= _SHORTEST_BASE64:
                yield own


@lru_cache(maxsize=256)
def _base64_pattern(form: bytes) -> re.Pattern[bytes]:
    def either(*texts: bytes) -> bytes:
        return b"(?:%s)" % b"|".join(map(re.escape, texts))

    signs = (bytes([byte]) for byte in form)
    wrap = either(*_IN_BASE64[b""]) + b"{0,2}"
    return re.compile(wrap.join(either(sign, *_IN_BASE64.get(sign, ())) for sign in signs))


@lru_cache(maxsize=1024)
def _pattern(part: str) -> re.Pattern[bytes]:
    """Return a pattern that matches each character in any spelling, since encoders escape different ones."""
    pieces = []
    for character, run in groupby(part):
        n = len(list(run))
        if character.isascii() and character.isalnum():
            pieces.append(character.encode() * n)
        else:  # Each round of quoting doubles a backslash.
            pieces.append(b"(?:%s){%d,%d}" % (_escapes(character), n, 8 * n if character == "\\" else n))
    return re.compile(b"".join(pieces))


def _escapes(character: str) -> bytes:
    raw, point = os.fsencode(character), ord(character)
    halves = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).encode().split()
    slashes = rb"\\{1,8}"
    coded = [
        b"".join(b"%%(?:25)?%02x" % byte for byte in raw),
        b"".join(slashes + b"x%02x" % byte for byte in raw),
        b"".join(slashes + b"u" + half for half in halves),
        slashes + b"(?:x%02x|U%08x)" % (point, point),
        b"&#(?:0*%d|x0*%x);" % (point, point),
    ]
    if name := html.entities.codepoint2name.get(point):
        coded.append(f"&{name};".encode())
    literal = re.escape(raw) if character == "\\" else rb"\\{0,7}" + re.escape(raw)
    return b"|".join([b"(?i:%s)" % b"|".join(coded), *_ESCAPED.get(character, ()), literal])


def _without_ends(output: bytes, form: bytes, mask: bytes, cuts: tuple[bytes, ...]) -> bytes:
    """Mask each end of `form` that starts the output, or follows one of `cuts`."""
    rest, end = form[:-_PIECE_BYTES], form[-_PIECE_BYTES:]
    *parts, last = output.split(end)
    for number, part in enumerate(parts):
        shared = sum(takewhile(bool, map(eq, reversed(part), reversed(rest))))
        kept = part[: len(part) - shared]
        is_cut = kept.endswith(cuts) or not (kept or number)
        parts[number] = kept + mask if is_cut else part + end
    return b"".join([*parts, last])
