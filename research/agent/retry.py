"""The single retry that all layers share, so that a second bad reply in a row always raises."""

import asyncio

from research.agent.errors import ModelError
from research.agent.messages import Message, Reply

QUOTED_CHARS = 2_000
"""The most that a correction quotes of the bad reply. It is short, since a context window does not count it."""


class Retry:
    def __init__(self) -> None:
        self.first: ModelError | None = None
        self.correction: list[Message] = []
        """The messages that go at the end of the second request, and not into the conversation."""

    def allows(self, error: ModelError) -> bool:
        return self.first is None and error.retry_after is not None

    async def spend(self, error: ModelError, reply: Reply | None = None) -> None:
        """Wait until the second request may go, or raise the error if no retry is allowed."""
        if not self.allows(error):
            if self.first:
                before = "" if self.first.kind == error.kind else f", which first failed as {self.first.kind}"
                error.args = (f"{error} That was the second try{before}.",)
            raise error
        self.first = error
        if reply and error.advice:
            said = reply.text if len(reply.text) <= QUOTED_CHARS else reply.text[:QUOTED_CHARS] + "…"
            self.correction = [
                {"role": "assistant", "content": said.strip() or "…"},
                {"role": "user", "content": error.advice},
            ]
        await asyncio.sleep(error.retry_after or 0)
