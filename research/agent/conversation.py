"""One conversation, kept from run to run."""

import copy
import json
import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from research._util.files import write_atomically
from research.agent import checks
from research.agent.messages import Message
from research.agent.model import Model
from research.agent.summaries import STANDING, SUMMARY_TOKENS, summarise, summary_message, turn_starts
from research.agent.sync import wait
from research.agent.tokens import TokenCounter
from research.errors import MalformedInput, ResearchError, UsageError
from research.limits import CONVERSATION_BYTES, MIB

FORMAT = 1


def _check(messages: Sequence[Message]) -> None:
    for number, message in enumerate(checks.conversation(messages) if messages else (), 1):
        try:
            TokenCounter(len).message(message)
        except (LookupError, TypeError, AttributeError):
            raise UsageError(f"Message {number} is not JSON in OpenAI's chat form.") from None


class ConversationMemory:
    """The messages of earlier runs. Pass it to `Agent.run` as `memory`, and each run continues from them."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._messages: list[Message] = []
        self._lock = threading.Lock()
        self.extend(messages)

    @property
    def messages(self) -> list[Message]:
        return self._messages.copy()

    def extend(self, messages: Iterable[Message]) -> None:
        added = copy.deepcopy(list(messages))
        _check(added)
        with self._lock:
            self._messages += added

    def clear(self) -> None:
        with self._lock:
            self._messages = []

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the conversation atomically, as JSON that only its owner can read."""
        target = Path(os.path.realpath(Path(path).expanduser()))
        with self._lock:  # Without the lock, an earlier state could be written last.
            text = json.dumps({"format": FORMAT, "messages": self._messages}, ensure_ascii=False, indent=1)
            # A lone surrogate becomes the escape that JSON has for it.
            if len(data := f"{text}\n".encode(errors="backslashreplace")) > CONVERSATION_BYTES:
                raise ResearchError(
                    f"The conversation is over {CONVERSATION_BYTES // MIB} MiB. Summarise it first."
                )
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(target, data, mode=0o600)
            except OSError as error:
                raise ResearchError(f"Cannot save the conversation to {path}: {error.strerror}.") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, missing_ok: bool = False) -> Self:
        """Read a file that `save` wrote, or a JSON array of messages."""
        source = Path(path).expanduser()
        try:
            if source.stat().st_size > CONVERSATION_BYTES:
                raise MalformedInput(
                    f"{path} is over {CONVERSATION_BYTES // MIB} MiB, which no saved conversation is."
                )
            saved = json.loads(source.read_bytes())
        except OSError as error:
            if missing_ok and isinstance(error, FileNotFoundError):
                return cls()
            raise ResearchError(f"Cannot load a conversation from {path}: {error.strerror}.") from None
        except (ValueError, RecursionError) as error:
            raise MalformedInput(f"{path} is not JSON: {error}. Mend it, or name another file.") from None
        if isinstance(saved, dict):
            if saved.get("format", FORMAT) != FORMAT and "messages" in saved:
                raise MalformedInput(
                    f"{path} has a format that this version does not know. Upgrade to load it."
                )
            saved = saved.get("messages")
        if not isinstance(saved, list):
            raise MalformedInput(f"{path} holds no list of messages. Name a file that `save` wrote.")
        try:
            return cls(saved)
        except UsageError as error:
            raise MalformedInput(f"{path}: {error}") from None

    async def summarise(self, model: Model, *, keep: int = 4, max_tokens: int = 8000) -> str:
        """Replace all but the last `keep` messages by a summary, and return it. No request is over `max_tokens`.

        More stay where a result would lose its call, and so do system messages. If the model fails, all stay.
        """
        if keep < 0 or max_tokens < 500:
            raise UsageError("Give a keep of 0 or more, and a max_tokens of 500 or more.")
        messages = self.messages
        cuts = [0, *turn_starts(messages), len(messages)]
        older = messages[: max(cut for cut in cuts if cut <= max(0, len(messages) - keep))]
        limit = min(SUMMARY_TOKENS, max_tokens // 6)
        if summary := await summarise(older, model, TokenCounter(), window=max_tokens, limit=limit):
            standing = [message for message in older if message["role"] in STANDING]
            with self._lock:
                if self._messages[: len(older)] == older:  # It may have been cleared or summarised meanwhile.
                    self._messages[: len(older)] = [*standing, summary_message(summary)]
        return summary

    def summarise_sync(self, model: Model, *, keep: int = 4, max_tokens: int = 8000) -> str:
        return wait(self.summarise(model, keep=keep, max_tokens=max_tokens))
