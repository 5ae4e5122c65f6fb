"""Checks a spec's agent, and pins it by content."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from research._util.base_model import Frozen
from research.bench.runner import contents
from research.bench.spec import AgentSpec, Policy, Spec
from research.budget.prices import TOKENS_PER_USD
from research.errors import ResearchError, UsageError
from research.spec.settings import Price
from research.workspace import trees


class ResolvedAgent(Frozen):
    spec: AgentSpec
    network: tuple[str, ...]
    policy: Policy
    prices: dict[str, Price]
    files: str | None = None
    """The hash of the tree of a command's own files."""
    coding: dict[str, Any] | None = None
    """The fields of a `CodingAgent`, whose class is slow to import."""
    sealed: dict[str, Any]
    """The agent's part of the seal, which is equal on any machine for equal inputs."""


def most_tokens(agent: AgentSpec) -> int:
    return math.ceil(agent.most_usd * TOKENS_PER_USD) if agent.model else 0


def prepare(spec: Spec, base: Path, prices: Mapping[str, Price]) -> ResolvedAgent:
    """Resolve the spec's agent, whose paths start from `base`. Nothing is run, and no request is made."""
    agent = spec.agent
    if unset := [name for name in agent.secrets or () if not os.environ.get(name)]:
        raise ResearchError(
            f"The secret {unset[0]} is not set. Export it, or take it out of `agent.secrets`."
        )
    sealed = agent.model_dump(mode="json", exclude_none=True, exclude={"files", "executable"})
    if agent.most_usd:
        sealed["max_usd"] = agent.most_usd
    files = coding = None
    if agent.files:
        if not (folder := base / Path(agent.files).expanduser()).is_dir():
            raise UsageError(f"`agent.files` names {folder}, which is no folder.")
        files = contents.snapshot(folder, keep_links="")
        sealed["files"] = dict(trees.listing(files))
    # Imported here so that the other agents start no slower.
    if agent.kind == "runtime":
        from research.bench.runner import runtime

        sealed |= runtime.described(agent, prices)
    elif agent.model:
        from research.bench.runner import coding_agents

        found = coding_agents.locate(spec, base)
        coding, sealed = found.model_dump(mode="json"), sealed | coding_agents.described(found, agent)
    return ResolvedAgent(
        spec=agent,
        network=spec.network,
        policy=spec.policy,
        prices=dict(prices),
        files=files,
        coding=coding,
        sealed=sealed,
    )
