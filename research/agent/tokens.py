"""Token counts, by estimate or with a model's own tokenizer."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from research._util.text import brief, shortened
from research.agent.messages import Message
from research.errors import UsageError

Count: TypeAlias = Callable[[str], int]
Tokenizer: TypeAlias = str | os.PathLike[str] | Count | None

FRAME_TOKENS = 6
"""The tokens that a chat template puts around a message or a call."""
MEDIA_TOKENS = 1600
"""The tokens counted for an image or another part that is not text, whose encoded length says nothing."""
_REMEMBERED = 2**17
_PIECE = re.compile(
    r"(?<=[a-z][a-z])[A-Z][a-z]{1,6}|(?<![A-Za-z0-9+/])(?:[A-Z]?[a-z]{1,6}|[A-Z]{1,3})|[a-z]{1,3}|[A-Z]"
    r"|([-=#*_.~])\1{1,7}|[\"')\]][,:)]|[ \t]{2,16}|[^ \x80-\U0010ffff]"
)
"""A pattern for about one token of ASCII. Pieces inside a word are shorter, as in real vocabularies."""


def estimate(text: str) -> int:
    """Estimate a text's tokens, leaning high. Four characters a token is far too low for digits or Chinese."""
    pieces = _PIECE.subn("", text)[1]
    # A token for each byte of UTF-8 after a character's first.
    return pieces + len(text.encode(errors="surrogatepass")) - len(text)


def _exact(source: str | os.PathLike[str]) -> Count:
    try:
        import tokenizers
    except ImportError:
        raise UsageError(
            "Exact token counts need an extra: pip install 'research-harness[tokens]'."
        ) from None
    path = Path(source).expanduser()
    path = path / "tokenizer.json" if path.is_dir() else path
    try:
        if isinstance(source, str) and path.suffix != ".json":
            loaded = tokenizers.Tokenizer.from_pretrained(source)
        else:
            loaded = tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig"))
        encode = loaded.compile().encode
    except Exception as error:  # noqa: BLE001  The Hub's client has errors of many families.
        raise UsageError(
            f"Cannot load the tokenizer {source}: {brief(str(error), 300).rstrip('.')}. "
            "Give a tokenizer.json file, or the name of a model on Hugging Face."
        ) from None
    whole = {"add_special_tokens": False, "padding": None, "truncation": None}
    return lambda text: len(encode(text.encode(errors="replace").decode(), **whole))


class TokenCounter:
    """A token counter that remembers each text's count. Threads can share it."""

    def __init__(self, tokenizer: Tokenizer = None) -> None:
        tokenizer = estimate if tokenizer is None else tokenizer
        self._count = tokenizer if callable(tokenizer) else _exact(tokenizer)
        self._known: dict[tuple[int, int], int] = {}

    def text(self, text: str) -> int:
        key = hash(text), len(text)  # A string remembers its hash, and this keeps no text alive.
        if (tokens := self._known.get(key)) is None:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            tokens = self._known[key] = self._count(text)
        return tokens

    def data(self, value: object) -> int:
        return self.text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))

    def message(self, message: Message) -> int:
        tokens = FRAME_TOKENS
        for key, value in message.items():
            if key == "tool_calls":
                for call in value or ():
                    tokens += FRAME_TOKENS + sum(map(self.data, (call["id"], *call["function"].values())))
            elif key == "content" and isinstance(value, list):
                tokens += sum(self.text(part["text"]) if "text" in part else MEDIA_TOKENS for part in value)
            elif key != "role" and value:
                tokens += self.data(value)
        return tokens

    def clip(self, text: str, limit: int) -> str:
        """Cut out the middle of a text until it fits in `limit` tokens, or only the note on the cut is left."""
        clipped, kept = text, len(text)
        while kept and (tokens := self.text(clipped)) > max(limit, 0):
            kept = max(0, kept * limit * 19 // (tokens * 20))
            clipped = shortened(text, kept, head=kept * 2 // 3)
        return min(text, clipped, key=self.text)
