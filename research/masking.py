"""Keeping secrets out of results and prompts."""

import base64
import json
import os
from collections.abc import Mapping
from itertools import takewhile
from operator import eq
from typing import Any
from urllib.parse import quote

_PIECE_BYTES = 8
"""Less of a secret than this gives little away, and occurs by chance."""
_BEFORE_A_TAIL = (b"\n", b": ")
_AFTER_A_HEAD = ("…".encode(),)


class Masker:
    """Replaces secrets, as they are and in the encodings that logs commonly show them in."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        forms = {
            form: f"[secret {name}]".encode()
            for name, value in secrets.items()
            for part in {value, value.strip(), *(line for line in value.splitlines() if len(line) > 7)}
            for raw in [os.fsencode(part)]
            for form in (
                raw,
                json.dumps(part)[1:-1].encode(),
                quote(raw, safe="").encode(),
                base64.b64encode(raw).rstrip(b"="),
            )
            if form
        }
        self._forms = sorted(forms.items(), key=lambda item: -len(item[0]))

    def raw(self, output: bytes) -> bytes:
        for form, mask in self._forms:
            output = output.replace(form, mask)
        return output

    def __call__(self, output: bytes) -> str:
        """Also what is left of a secret where the text was shortened."""
        output, after = self.raw(output), tuple(mark[::-1] for mark in _AFTER_A_HEAD)
        for form, mask in self._forms:
            if form[-_PIECE_BYTES:] in output:
                output = _without_ends(output, form, mask, _BEFORE_A_TAIL)
            if form[:_PIECE_BYTES] in output:
                output = _without_ends(output[::-1], form[::-1], mask[::-1], after)[::-1]
        return output.decode(errors="replace")

    def text(self, text: str) -> str:
        return self(text.encode(errors="replace"))

    def data(self, value: Any) -> Any:
        """All the text in a JSON value."""
        if isinstance(value, dict):
            return {self.data(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def _without_ends(output: bytes, form: bytes, mask: bytes, cuts: tuple[bytes, ...]) -> bytes:
    """Masks each end of `form` that starts the output, or follows one of `cuts`."""
    rest, end = form[:-_PIECE_BYTES], form[-_PIECE_BYTES:]
    *parts, last = output.split(end)
    for number, part in enumerate(parts):
        shared = sum(takewhile(bool, map(eq, reversed(part), reversed(rest))))
        kept = part[: len(part) - shared]
        is_cut = kept.endswith(cuts) or not (kept or number)
        parts[number] = kept + mask if is_cut else part + end
    return b"".join([*parts, last])
