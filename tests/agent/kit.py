"""What the tests of the loop share."""

import asyncio

import pytest

from research.agent import ModelError, tool

both_apis = pytest.mark.parametrize("api", ["openai", "anthropic"])


@tool
def add(a: int, b: int = 2) -> int:
    """Add two numbers."""
    return a + b


def failure(agent, **more):
    with pytest.raises(ModelError) as caught:
        agent.run_sync("Go.", **more)
    return caught.value


def streamed(agent, events=None, **more):
    events = [] if events is None else events

    async def read():
        async for event in agent.run_stream("Go.", **more):
            events.append(event)

    asyncio.run(read())
    return events
