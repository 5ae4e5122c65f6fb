"""The part of a conversation that goes into one request."""

from collections.abc import Iterable, Sequence

from research.agent.messages import Message, text_of
from research.agent.summaries import STANDING, turn_starts
from research.agent.tokens import TokenCounter


class Choice:
    """The turns chosen for one request. A turn is a message, with its results if it calls tools."""

    def __init__(self, messages: Sequence[Message], counter: TokenCounter, room: int) -> None:
        self._messages, self._counter = messages, counter
        self.starts = turn_starts(messages)
        self.last = len(self.starts) - 1
        self.room = self._budget = room
        self.kept: dict[float, Sequence[Message]] = {}

    def turn(self, number: int) -> Sequence[Message]:
        return self._messages[self.starts[number] : self.starts[number + 1] if number < self.last else None]

    def size(self, turn: Iterable[Message]) -> int:
        return sum(map(self._counter.message, turn))

    def keep(self, number: float, turn: Sequence[Message]) -> None:
        self.room += self.size(self.kept.get(number, ())) - self.size(turn)
        self.kept[number] = turn

    def shortened(self, turn: Sequence[Message], limit: int) -> Sequence[Message]:
        """Return the turn with its longest tool results cut, until it fits or nothing is left to cut."""
        if self.size(turn) <= limit:
            return turn
        texts = {i: text_of(m["content"]) for i, m in enumerate(turn) if m["role"] == "tool"}
        cut = list(turn)
        spare = limit - self.size(m | {"content": ""} if i in texts else m for i, m in enumerate(turn))
        for done, index in enumerate(sorted(texts, key=lambda i: self._counter.text(texts[i]))):
            text = self._counter.clip(texts[index], spare // (len(texts) - done))
            spare -= self._counter.text(text)
            cut[index] = turn[index] | {"content": text}
        return cut

    def fill(self, numbers: Iterable[int], leave: int = 0) -> int | None:
        """Keep these turns in order. Stop at the first that would leave too little room, and return its number."""
        for number in numbers:
            if number not in self.kept:
                turn = self.turn(number)
                if self.size(turn) > self._budget // 2:  # One huge result must not push out all before it.
                    turn = self.shortened(turn, self._budget // 4)
                if self.size(turn) > self.room - leave:
                    return number
                self.keep(number, turn)
        return None

    def newest(self, down_to: int = 0) -> Iterable[int]:
        return range(self.last, down_to - 1, -1)

    def result(self) -> list[Message]:
        chosen = [message for number in sorted(self.kept) for message in self.kept[number]]
        # Some APIs refuse a conversation that the user does not open.
        opening = next((index for index, message in enumerate(chosen) if message["role"] == "user"), 0)
        return [message for message in chosen[:opening] if message["role"] in STANDING] + chosen[opening:]
