import pytest

from research.agent import Agent, Model, failures
from tests.agent.kit import add


@pytest.fixture
def api():
    return "openai"


@pytest.fixture
def make(fake_model, api, monkeypatch):
    """Return a function that queues replies, and returns an agent that will get them."""
    monkeypatch.setattr(failures, "PAUSE_SECONDS", 0.0)

    def agent(*replies, tools=(add,), settings=None, name="agent", **more):
        fake_model.queue(*replies)
        return Agent(
            name, Model("m", base_url=fake_model.url, api=api, **settings or {}), tools=tools, **more
        )

    yield agent
    assert fake_model.rejected == []
