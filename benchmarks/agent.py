"""The client's time per tool-calling turn, beside pydantic-ai, over a bare httpx loop. Needs the `bench` extra.

All three talk to one server, in a process of its own, that answers at once.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx
import pydantic_ai
from bench_kit import figure
from pydantic_ai import messages as peer
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from research.agent import Agent, Message, Model, tool

TURNS = 10
ROUNDS = 15
SERVER = f"""
import sys
from tests.fake_model import FakeModel, call, last_text

def script(body):
    server.requests.clear()
    n = int(last_text(body))
    return call("step", n=n) if n < {TURNS} else f"Reached {{n}}."

with FakeModel(script) as server:
    print(server.url, flush=True)
    sys.stdin.read()
"""
Run = Callable[[], Awaitable[str]]


def step(n: int) -> int:
    """Count one up."""
    return n + 1


async def async_step(n: int) -> int:
    """Count one up."""
    return n + 1


def history(exchanges: int) -> list[Message]:
    """Four messages an exchange, with a tool result of a kilobyte."""
    messages: list[Message] = []
    for n in range(exchanges):
        call = {"id": f"old_{n}", "type": "function", "function": {"name": "step", "arguments": '{"n": 0}'}}
        messages += [
            {"role": "user", "content": "Take a step."},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "some text " * 100},
            {"role": "assistant", "content": "I took it."},
        ]
    return messages


def bare(url: str, earlier: list[Message], transport: httpx.AsyncHTTPTransport) -> Run:
    tools = [tool(step).schema]

    async def run() -> str:
        messages = [*earlier, {"role": "user", "content": "0"}]
        while True:
            body = {"model": "m", "messages": messages, "tools": tools}
            response = await transport.handle_async_request(
                httpx.Request("POST", f"{url}/chat/completions", json=body)
            )
            message = json.loads(await response.aread())["choices"][0]["message"]
            if "tool_calls" not in message:
                return str(message["content"])
            [call] = message["tool_calls"]
            result = step(**json.loads(call["function"]["arguments"]))
            messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": str(result)}]

    return run


def ours(url: str, earlier: list[Message], function: Callable[..., Any]) -> Run:
    agent = Agent(model=Model("m", base_url=url), tools=[tool(name="step")(function)])

    async def run() -> str:
        return (await agent.run([*earlier, {"role": "user", "content": "0"}])).text

    return run


def theirs(url: str, earlier: list[Message], function: Callable[..., Any]) -> Run:
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = pydantic_ai.Agent(model, tools=[pydantic_ai.Tool(function, name="step")])
    converted: list[peer.ModelMessage] = []
    for question, call, result, answer in zip(*[iter(earlier)] * 4, strict=True):
        arguments, call_id = call["tool_calls"][0]["function"]["arguments"], result["tool_call_id"]
        converted += [
            peer.ModelRequest([peer.UserPromptPart(question["content"])]),
            peer.ModelResponse([peer.ToolCallPart("step", arguments, call_id)]),
            peer.ModelRequest([peer.ToolReturnPart("step", result["content"], call_id)]),
            peer.ModelResponse([peer.TextPart(answer["content"])]),
        ]

    async def run() -> str:
        return (await agent.run("0", message_history=converted)).output

    return run


async def per_turn(run: Run) -> tuple[float, float]:
    """CPU and wall time, in ms. The last request, for the answer, counts as a turn."""
    cpu, wall = time.process_time(), time.perf_counter()
    answer = await run()
    spent = time.process_time() - cpu, time.perf_counter() - wall
    if answer != f"Reached {TURNS}.":
        raise SystemExit(f"A run ended with {answer!r}.")
    return 1000 * spent[0] / (TURNS + 1), 1000 * spent[1] / (TURNS + 1)


async def main(url: str) -> None:
    print(f"pydantic-ai {version('pydantic-ai-slim')}, medians of {ROUNDS} runs, in ms a turn\n")
    print(
        "| earlier messages | tool | clock | bare httpx | ours | pydantic-ai | ratio of overheads | of totals |"
    )
    print("|---:|---|---|---:|---:|---:|---:|---:|")
    async with httpx.AsyncHTTPTransport() as transport:
        for exchanges, kind, function in ((0, "sync", step), (0, "async", async_step), (50, "sync", step)):
            earlier = history(exchanges)
            runs = bare(url, earlier, transport), ours(url, earlier, function), theirs(url, earlier, function)
            rounds = [[await per_turn(run) for run in runs] for _ in range(1 + ROUNDS)][
                1:
            ]  # The first warms up.
            for index, clock in enumerate(("CPU", "wall")):
                floor, own, other = (
                    statistics.median(each[index] for each in side) for side in zip(*rounds, strict=True)
                )
                ratios = f"{(own - floor) / (other - floor):.2f}x | {own / other:.2f}x"
                if clock == "wall":
                    figure(
                        f"agent: added to a turn, {len(earlier)} earlier messages, {kind} tool",
                        f"{own - floor:.2f} ms, {(own - floor) / (other - floor):.2f}x",
                        "pydantic-ai",
                        "0.5x",
                        quiet=True,
                    )
                print(
                    f"| {len(earlier)} | {kind} | {clock} | {floor:.2f} | {own:.2f} | {other:.2f} | {ratios} |"
                )


if __name__ == "__main__":
    os.environ["no_proxy"] = "127.0.0.1"  # pydantic-ai would send loopback requests through a proxy.
    checkout, pipe = Path(__file__).parents[1], subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", SERVER], cwd=checkout, stdin=pipe, stdout=pipe, text=True
    ) as server:
        assert server.stdout
        asyncio.run(main(server.stdout.readline().strip()))
