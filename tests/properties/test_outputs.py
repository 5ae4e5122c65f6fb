"""What programs and models send back: metrics, event streams, JSON among words, pages and sums."""

import asyncio
import html
import json
import math
import operator
from fractions import Fraction

import pytest

from research.agent import structured, transport
from research.agent.errors import ToolError
from research.agent.toolbox.arithmetic import calculator
from research.agent.toolbox.pages import page_text
from research.coding.events import events
from research.metrics import readers
from research.spec.hypothesis import Scenario

FORMATS = {
    "line": (None, lambda n: f'log\n{{"time": 1}}\r\n{json.dumps({"time": n, "cost_usd": 1})}\n'),
    "json": ("out.json", lambda n: json.dumps({"time": n, "cases": {"a": 1}}, indent=1)),
    "regex": ({"regex": r"took (\S+)"}, lambda n: f"took 1\n\x1b[1mtook {n}\x1b[0m\r\n"),
    "criterion": ("criterion", lambda n: f"a\n   time:   [1 ns {n * 1e3:.12f} ms 9 s]\n"),
    "hyperfine": (
        {"format": "hyperfine", "file": "out.json"},
        lambda n: json.dumps({"results": [{"command": "a", "median": n, "exit_codes": [0]}]}),
    ),
    "pytest-benchmark": (
        {"format": "pytest-benchmark", "file": "out.json"},
        lambda n: json.dumps({"benchmarks": [{"fullname": "a", "stats": {"median": n}}]}),
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_metric_is_read_back_and_if_mangled_is_finite_or_explained(chance, mangle, name):
    source, write = FORMATS[name]
    scenario = Scenario(id="a", command=["x"], metrics_from=source)

    def read(text):
        found = readers.read(scenario, ["time"], stdout=text, stderr="", file=scenario.metrics_file and text)
        assert 0 <= (readers.cost(scenario, found, text.encode()) or 0) < math.inf
        rows = [found.metrics, *found.benchmarks.values()]
        return [row["time"] for row in rows if "time" in row], found.unreadable

    for _ in range(300):
        number = 10 ** chance.uniform(-4, 4)
        assert read(write(number)) == ([pytest.approx(number)], {})
        numbers, unreadable = read(mangle(write(number)))
        assert bool(numbers) != bool(unreadable)
        assert all(map(math.isfinite, numbers))


def test_server_sent_events_do_not_depend_on_how_they_are_cut(chance, any_value):
    async def received(stream):
        async def chunks():
            cuts = sorted(chance.choices(range(len(stream)), k=chance.choice([0, 3, 50])))
            for start, end in zip([0, *cuts], [*cuts, None], strict=True):
                yield stream[start:end]

        return [json.loads(data) async for data in transport._events(chunks())]

    async def check():
        for _ in range(300):
            values, lines = [any_value() for _ in range(3)], []
            for value in values:
                text = json.dumps(value, ensure_ascii=False, indent=chance.choice([None, 1]))
                lines += chance.choice([[], [": ping", ""], ["event: delta", "id: 1"]])
                lines += [*(chance.choice(["data:", "data: "]) + line for line in text.split("\n")), ""]
            stream = chance.choice(["\n", "\r\n"]).join([*lines, "data: [DONE]", "", ""])
            assert await received(stream.encode()) == values

    asyncio.run(check())


def test_a_damaged_line_costs_a_coding_agent_no_other_event(chance, mangle, any_value):
    for _ in range(300):
        first, last = ({"type": "item", "value": any_value()} for _ in range(2))
        one, other = (json.dumps(event, ensure_ascii=False) for event in (first, last))
        found = list(events(chance.choice(["\n", "\r\n"]).join([one, mangle(one), other]).encode()))
        assert (found[0], found[-1]) == (first, last)


def test_json_is_found_whole_among_words(chance, any_value):
    frames = ["%s", "Here it is: %s Done.", "<think>{}</think>%s", 'Not {"a": 1}, but\n```json\n%s\n```\n']
    for _ in range(500):
        text = json.dumps({"answer": any_value()}, indent=chance.choice([None, 2]), ensure_ascii=False)
        assert structured.candidates(chance.choice(frames) % text) == [text]


def test_a_page_keeps_its_words_and_no_script(mangle, any_text):
    for _ in range(300):
        text = any_text() + "<&>"
        page = f"<script>hidden()</script><p><b>{html.escape(text)}</b><a href='#top'></a></p>"
        assert page_text(page, "http://example.org").split() == text.split()
        assert page_text(f"<p>first</p>{mangle(page)}", "http://example.org").startswith("first")


def test_the_calculator_agrees_with_exact_fractions(chance):
    signs = {
        "+": operator.add,
        "-": operator.sub,
        "*": operator.mul,
        "//": operator.floordiv,
        "%": operator.mod,
    }

    def expression(depth):
        if not depth:
            base, power = chance.randint(1, 99), chance.randint(0, 9)
            return chance.choice(
                [(f"{base}", Fraction(base)), (f"-{base}^{power}", -(Fraction(base) ** power))]
            )
        (left, a), (right, b) = expression(depth - 1), expression(chance.randrange(depth))
        sign = chance.choice(list(signs) if b else ["+"])
        return f"({left} {sign} {right})", signs[sign](a, b)

    for _ in range(200):
        text, value = expression(3)
        assert calculator.function(text) == str(value)


def test_a_mangled_sum_gives_a_number_or_a_tool_error(mangle):
    answers = []
    for _ in range(800):
        try:
            answers.append(calculator.function(mangle("round(2^10 / 3, 2) + comb(9, 2) * -log(8, pi)")))
        except ToolError:
            continue
    assert answers
    assert all(abs(Fraction(answer)) < 10**3100 for answer in answers)
