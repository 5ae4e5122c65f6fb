import asyncio
import functools
import threading
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field

from research.agent import Hooks, ToolCall, ToolError, tool
from research.errors import MalformedInput, UsageError
from tests.agent.kit import add
from tests.fake_model import call, calls, last_text


class Place(BaseModel):
    city: str


def results(make, reply, *tools, **more):
    return make(reply, "Done.", tools=tools, **more).run_sync("Go.").turns[0].tool_results


def test_the_schema_comes_from_hints_and_docstring():
    @tool
    def book(
        place: "Place",
        /,
        day: date,
        *,
        schema: Literal["a", "b"] = "a",
        _id: int = Field(1, gt=0, description="An id."),
    ) -> "OnlyForTypeCheckers":  # noqa: F821
        """Book a room.

        It is paid later.

        Args:
            day: The first night.
        """
        return place, day, schema, _id

    properties = book.parameters["properties"]
    assert (book.name, book.description) == ("book", "Book a room.\n\nIt is paid later.")
    assert (list(properties), book.parameters["required"]) == (
        ["place", "day", "schema", "_id"],
        ["place", "day"],
    )
    assert properties["day"] == {"type": "string", "format": "date", "description": "The first night."}
    assert properties["_id"] == {
        "type": "integer",
        "default": 1,
        "exclusiveMinimum": 0,
        "description": "An id.",
    }
    given = {"day": "2020-01-02", "schema": "b", "place": {"city": "Oslo"}}
    assert book.bind(given)() == (Place(city="Oslo"), date(2020, 1, 2), "b", 1)
    with pytest.raises(
        ToolError,
        match=r"extra: Extra .* place\.city: Field required|place\.city: Field required.* extra: Extra",
    ):
        book.bind(given | {"place": {}, "extra": 1})
    assert (add(1, b=5), add.__name__) == (6, "add")


def test_methods_and_partials_are_tools(make):
    class Counter:
        total = 10

        @tool
        async def more(self, by: int):
            return self.total + by

        def less(self, by: int):
            return self.total - by

    def scaled(by: int, factor: int):
        return by * factor

    reply = calls(
        ("more", {"by": 1}), ("less", {"by": 1}), ("scaled", {"by": 2}), ("scaled", {"by": 2, "factor": 9})
    )
    *good, bad = results(make, reply, Counter().more, Counter().less, functools.partial(scaled, factor=3))
    assert ([each.content for each in good], bad.is_error) == (["11", "9", "6"], True)


def test_what_cannot_be_a_tool_says_why():
    def locked(lock: threading.Thread): ...
    def unknown(value: "Missing"): ...  # noqa: F821
    def spread(*values): ...
    def lazy():
        yield

    cases = [
        (locked, "no schema"),
        (unknown, "Missing"),
        (spread, "takes"),
        (lazy, "yields"),
        (lambda: 1, "name="),
        ("a", "function"),
    ]
    for function, words in cases:
        with pytest.raises(UsageError, match=words):
            tool(function)


@pytest.mark.parametrize(
    ("error", "content"),
    [
        (ToolError("Not that."), "Not that."),
        (MalformedInput("Bad file."), "Bad file."),
        (KeyError("k"), "KeyError: 'k'"),
        (TimeoutError("its own"), "TimeoutError: its own"),
        (SystemExit(2), "fail exited with 2."),
        (StopIteration(), "RuntimeError: the function raised StopIteration"),
    ],
)
def test_an_error_goes_back_to_the_model(make, fake_model, error, content):
    def fail():
        raise error

    seen = []
    [result] = results(make, call("fail"), fail, hooks=Hooks(on_error=seen.append))
    assert (result.content, result.is_error, len(seen)) == (content, True, 1)
    assert last_text(fake_model.requests[1].body) == f"Error: {content}"


def test_a_validator_that_trips_is_an_error_result(make):
    def look(key: Annotated[str, AfterValidator(lambda key: {}[key])]): ...

    assert "KeyError" in results(make, call("look", key="k"), look)[0].content


def test_fenced_and_blank_arguments_are_read(make):
    found = results(
        make, calls(("add", '```json\n{"a": 1}\n```'), ("one", "")), add, tool(name="one")(lambda: 1)
    )
    assert [each.content for each in found] == ["3", "1"]


def test_sync_calls_run_at_once_and_keep_their_order(make):
    together = threading.Barrier(3)

    def meet(n: int):
        together.wait(30)
        return n

    assert [each.content for each in results(make, calls(*[("meet", {"n": n}) for n in range(3)]), meet)] == [
        "0",
        "1",
        "2",
    ]


def test_the_cap_on_calls_at_once_holds(make):
    running = []

    async def work():
        running.append(1)
        seen = len(running)
        await asyncio.sleep(0.01)
        running.pop()
        return seen

    assert (
        max(each.content for each in results(make, calls(*[("work", {})] * 6), work, max_parallel_tools=2))
        == "2"
    )


def test_a_call_times_out_alone(make):
    @tool(timeout=0.05)
    async def slow():
        await asyncio.sleep(600)

    late, quick = results(make, calls(("slow", {}), ("add", {"a": 1})), slow, add)
    assert ("timed out after 0.05 s" in late.content, quick.content) == (True, "3")


@pytest.mark.parametrize(
    ("confirm", "runs"),
    [
        (None, 0),
        (lambda _: False, 0),
        (lambda _: "no", 0),
        (lambda _: True, 1),
        (lambda _: asyncio.sleep(0, True), 1),
    ],
)
def test_only_a_yes_confirms(make, confirm, runs):
    ran = []
    [result] = results(
        make, call("wipe"), tool(name="wipe", confirm=True)(lambda: ran.append(1)), confirm=confirm
    )
    assert (len(ran), result.is_error) == (runs, not runs)


def test_confirmation_is_of_the_call_that_a_hook_chose(make):
    asked, hooks = [], Hooks(before_tool_call=lambda call: ToolCall("other", "wipe", {}))
    wipe = tool(name="wipe", confirm=True)(lambda: "Wiped.")
    [result] = results(
        make, call("add", a=1), add, wipe, hooks=hooks, confirm=lambda call: asked.append(call.name)
    )
    assert (asked, result.is_error) == (["wipe"], True)


@pytest.mark.parametrize(
    ("value", "content"),
    [
        ({"é": [Place(city="Oslo"), date(2020, 1, 2)]}, '{"é":[{"city":"Oslo"},"2020-01-02"]}'),
        (None, "null"),
        (b"a\xff", "a\ufffd"),
        (["a\udcff"], '["a?"]'),
        ("a" * 500 + "z" * 500, "a" * 75 + "\n[900 characters left out]\n" + "z" * 25),
    ],
    ids=["json", "none", "bytes", "file names", "long"],
)
def test_results_become_capped_text(make, value, content):
    assert (
        results(make, call("give"), tool(name="give", max_result_chars=100)(lambda: value))[0].content
        == content
    )
