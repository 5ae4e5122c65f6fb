"""A coding agent as the author of attempts."""

from dataclasses import dataclass
from typing import Self

from research import coding
from research._util.base_model import digest
from research.budget.account import Account
from research.climb.authors import Assignment, Author, Written
from research.climb.evaluator import row
from research.climb.pinned_problem import PinnedProblem
from research.coding.charges import charged
from research.spec.project import Project

ATTEMPT_USD = 5.0
"""The most that a coding agent may spend on one attempt."""


@dataclass
class Coder(Author):
    name: str
    agent: coding.CodingAgent
    account: Account
    pinned: PinnedProblem

    @classmethod
    def locate(cls, name: str, project: Project, account: Account, pinned: PinnedProblem) -> Self:
        """Find the coding agent. Only flags choose its model, since `[model]` may name one that it cannot use."""
        flags = project.model_flags
        return cls(name, coding.locate(name, model=flags.name, base_url=flags.base_url), account, pinned)

    def write(self, assignment: Assignment) -> Written:
        pinned = self.pinned.for_search
        base = pinned.run_spec(
            pinned.baseline.model_copy(update={"workspace": assignment.start}),
            name=f"{self.name}, attempt {assignment.slot.round}",
            subject=digest([assignment.prompt, assignment.start]),
            slot=assignment.slot,
            scenario=pinned.design.scenarios[0],
            metrics=(),
        )
        with charged(self.account, self.agent, most_usd=ATTEMPT_USD) as (cap, settle):
            result = assignment.send(
                self.agent.run_spec(assignment.prompt, base, timeout=assignment.model_seconds, max_usd=cap)
            )
            transcript, changes = coding.read(result)
            spent = settle(transcript)
        labels = assignment.slot.model_dump(include={"round", "position", "seed"}) | {"stage": "attempt"}
        error = transcript.error or result.error
        return Written(
            changes=changes,
            note=transcript.text,
            error=error and f"{self.name}: {error}",
            tokens=int(spent.tokens),
            cost_usd=spent.usd,
            rows=[row(result, self.name) | labels],
        )
