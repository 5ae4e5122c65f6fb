"""The context window, which keeps each request within a model's token limit."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from research.agent import checks
from research.agent.messages import Message, text_of
from research.agent.model import Model
from research.agent.summaries import STANDING, SUMMARY_TOKENS, summarise, summary_message, turn_starts
from research.agent.tokens import TokenCounter, Tokenizer
from research.errors import ResearchError, UsageError

Strategy: TypeAlias = Literal["sliding", "summary", "priority"]
_SUMMARY_WINDOW = 400
"""The smallest window in which a request for a summary has room beside its own instructions."""


class ContextOverflow(ResearchError):
    """The messages that must always be sent do not fit the window."""


def by_role(message: Message) -> float:
    """Return a message's default priority: the user's first, then the model's answers, then tool calls."""
    if message["role"] == "user":
        return 2
    return 0 if message["role"] == "tool" or message.get("tool_calls") else 1


class _Summary(NamedTuple):
    covers: list[Message]
    text: str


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


class ContextWindow:
    """A window chooses the messages for each request. The conversation stays whole, and runs can share one."""

    def __init__(
        self,
        max_tokens: int,
        strategy: Strategy = "sliding",
        reserved_output: int | None = None,
        tokenizer: Tokenizer = None,
        *,
        priority: Callable[[Message], float] = by_role,
    ) -> None:
        """`reserved_output` defaults to the model's `max_output_tokens`, up to half of the window."""
        checks.at_least_one(max_tokens=max_tokens)
        if strategy not in get_args(Strategy):
            raise UsageError(f"There is no strategy {strategy!r}. Choose sliding, summary or priority.")
        if reserved_output is not None and not 0 <= reserved_output < max_tokens:
            raise UsageError(
                f"reserved_output is {reserved_output}. Give 0 or more, and less than max_tokens."
            )
        if priority is not by_role and strategy != "priority":
            raise UsageError('A priority function needs strategy="priority".')
        self.max_tokens, self.strategy, self.reserved_output = max_tokens, strategy, reserved_output
        self._priority = priority
        self._counter = TokenCounter(tokenizer)
        self._summaries: deque[_Summary] = deque(maxlen=1024)

    def count(self, messages: Iterable[Message], tools: Iterable[dict[str, Any]] = ()) -> int:
        return sum(map(self._counter.message, messages)) + sum(map(self._counter.data, tools))

    async def fit(
        self, messages: Sequence[Message], tools: Sequence[dict[str, Any]] = (), model: Model | None = None
    ) -> list[Message]:
        """Return the messages to send. System messages, the latest user message and the latest turn always stay."""
        if self.strategy == "summary" and model is None:
            raise UsageError("The summary strategy needs a model to write its summaries.")
        reserved = self.reserved_output
        if reserved is None:
            reserved = min(model.max_output_tokens if model else 4096, self.max_tokens // 2)
        window = self.max_tokens - reserved
        budget = window - self.count((), tools)
        if not messages or self._fits(messages, budget):
            return list(messages)

        choice = Choice(messages, self._counter, budget)
        self._keep_essentials(choice, messages)
        if choice.room < 0:
            raise ContextOverflow(
                f"The system message, the task and the latest turn take {budget - choice.room:,} tokens, the tools "
                f"{window - budget:,}, and {reserved:,} are reserved for output. That is over max_tokens "
                f"({self.max_tokens:,}). Raise it, lower reserved_output, or shorten those."
            )
        limit = min(SUMMARY_TOKENS, window // 6, choice.room // 2 - self.count([summary_message("")]))
        if model and self.strategy == "summary" and window >= _SUMMARY_WINDOW and limit >= 32:
            await self._keep_summary(choice, messages, model, window, limit)
            return choice.result()
        self._keep_latest(choice, choice.room)
        if self.strategy == "priority":
            self._keep_by_priority(choice)
        else:
            choice.fill(choice.newest())
        return choice.result()

    def _fits(self, messages: Sequence[Message], room: int) -> bool:
        return all(used <= room for used in accumulate(map(self._counter.message, reversed(messages))))

    @staticmethod
    def _keep_essentials(choice: Choice, messages: Sequence[Message]) -> None:
        roles = [messages[start]["role"] for start in choice.starts]
        asked = [number for number, role in enumerate(roles) if role == "user"]
        for number in (*(n for n, role in enumerate(roles) if role in STANDING), *asked[-1:]):
            choice.keep(number, choice.turn(number))
        choice.keep(choice.last, choice.shortened(choice.turn(choice.last), 0))
        # The first request is often the task, but a long one must not displace the later conversation for good.
        choice.fill(asked[:1], leave=max(0, choice.room // 3))

    @staticmethod
    def _keep_latest(choice: Choice, spare: int) -> None:
        limit = choice.size(choice.kept[choice.last]) + spare
        turn = choice.shortened(choice.turn(choice.last), limit)
        if choice.size(turn) <= limit:
            choice.keep(choice.last, turn)

    def _keep_by_priority(self, choice: Choice) -> None:
        # A model that saw none of its recent calls would repeat them.
        choice.fill(choice.newest(), leave=choice.room * 3 // 4)
        ranks: dict[float, list[int]] = {}
        for number in choice.newest():
            ranks.setdefault(max(map(self._priority, choice.turn(number))), []).append(number)
        for rank in sorted(ranks, reverse=True):
            choice.fill(ranks[rank])

    async def _keep_summary(
        self, choice: Choice, messages: Sequence[Message], model: Model, window: int, limit: int
    ) -> None:
        known = self._longest_summary(messages, choice.starts[-1])
        set_aside = limit + self.count([summary_message("")])
        self._keep_latest(choice, choice.room - set_aside)
        first = bisect_left(choice.starts, len(known.covers))
        essentials, room = dict(choice.kept), choice.room
        if choice.fill(choice.newest(first), leave=set_aside) is not None:
            # Half of the room is freed, so that the next summary is many turns away.
            choice.kept, choice.room = essentials, room
            first = (choice.fill(choice.newest(first), leave=(room + set_aside) // 2) or 0) + 1
            older = messages[len(known.covers) : choice.starts[first]]
            text = await summarise(older, model, self._counter, window=window, limit=limit, so_far=known.text)
            known = _Summary([*known.covers, *map(dict, older)], text)
            self._summaries.append(known)
        if known.text:
            choice.keep(first - 0.5, [summary_message(self._counter.clip(known.text, limit - 2))])

    def _longest_summary(self, messages: Sequence[Message], end: int) -> _Summary:
        """Return the longest stored summary of this conversation's start, found by its content."""
        best = _Summary([], "")
        for summary in reversed(self._summaries.copy()):
            size = len(summary.covers)
            ends_alike = len(best.covers) < size <= end and summary.covers[-1] == messages[size - 1]
            if ends_alike and messages[size]["role"] != "tool" and summary.covers == list(messages[:size]):
                best = summary
        return best
