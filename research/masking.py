"""Keeping secrets out of results and prompts."""

import base64
import json
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote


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
        return self.raw(output).decode(errors="replace")

    def text(self, text: str) -> str:
        return self(text.encode(errors="replace"))

    def data(self, value: Any) -> Any:
        """All the text in a JSON value."""
        if isinstance(value, dict):
            return {self.data(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
