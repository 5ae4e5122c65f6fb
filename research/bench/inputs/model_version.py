"""Asks a model's endpoint which version its name stands for today."""

import os

from research.agent import Model, ModelError
from research.agent.retry import Retry
from research.agent.sync import wait
from research.bench.spec import AgentSpec
from research.budget.account import Account
from research.errors import ResearchError

_TOKENS = 16


def _model(agent: AgentSpec, account: Account) -> Model:
    api, key = agent.api, agent.api_key_env
    if agent.kind == "claude-code":
        api, key = "anthropic", "ANTHROPIC_API_KEY"
    elif agent.kind == "codex":
        api, key = "openai", "CODEX_API_KEY" if os.environ.get("CODEX_API_KEY") else "OPENAI_API_KEY"
    limits = {"max_output_tokens": _TOKENS, "timeout": 60, "meter": account}
    return Model(str(agent.model), base_url=agent.base_url, api=api, api_key_env=key, **limits)  # type: ignore[arg-type]


async def _ask(model: Model) -> str:
    retry = Retry()
    while True:
        try:  # A reply that is cut off names its model too.
            return (await model.send(model.payload([{"role": "user", "content": "Say OK."}]))).model
        except ModelError as error:
            await retry.spend(error)


def resolve(agent: AgentSpec, account: Account) -> str:
    """Return the model's version, at the cost of one tiny request that the ledger counts."""
    try:
        return wait(_ask(_model(agent, account)))
    except ModelError as error:
        raise ResearchError(
            f"Cannot find out which version {agent.model} is. {error} If the endpoint cannot tell, freeze with "
            "--no-resolve, which seals only the name."
        ) from None
