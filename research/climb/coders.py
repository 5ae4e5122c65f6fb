"""A coding agent as the author of attempts."""

from dataclasses import dataclass
from typing import Self

from research import coding
from research.budget.account import Account
from research.climb.authors import Author, Order, Written
from research.climb.terrain import Terrain
from research.climb.workshop import row
from research.coding.charging import charged
from research.frozen import digest
from research.spec.project import Project

ATTEMPT_USD = 5.0
"""The most that it may spend on one attempt."""


@dataclass
class Coder(Author):
    name: str
    agent: coding.CodingAgent
    account: Account
    terrain: Terrain

    @classmethod
    def locate(cls, name: str, project: Project, account: Account, terrain: Terrain) -> Self:
        """`[model]` in research.toml is for our own runtime, and may name a model that this agent cannot use."""
        flags = project.model_flags
        return cls(name, coding.locate(name, model=flags.name, base_url=flags.base_url), account, terrain)

    def write(self, order: Order) -> Written:
        question = self.terrain.question
        base = question.run_spec(
            question.baseline.model_copy(update={"workspace": order.start}),
            name=f"{self.name}, attempt {order.slot.round}",
            subject=digest([order.prompt, order.start]),
            slot=order.slot,
            scenario=question.hypothesis.scenarios[0],
            metrics=(),
        )
        with charged(self.account, self.agent, most_usd=ATTEMPT_USD) as (cap, settle):
            result = order.send(
                self.agent.run_spec(order.prompt, base, timeout=order.model_seconds, max_usd=cap)
            )
            transcript, changes = coding.read(result)
            spent = settle(transcript)
        labels = order.slot.model_dump(include={"round", "position", "seed"}) | {"stage": "attempt"}
        error = transcript.error or result.error
        return Written(
            changes=changes,
            note=transcript.text,
            error=error and f"{self.name}: {error}",
            tokens=int(spent.tokens),
            cost_usd=spent.usd,
            rows=[row(result, self.name) | labels],
        )
