"""The sweep's tasks that ask a model. None is cached, since each study should get a new answer."""

from collections.abc import Callable, Sequence

from research._util.text import count
from research.llm.adviser import Adviser
from research.proposals.ideas import Drafts
from research.proposals.proposer import Fault, Proposer
from research.sweep import explanations
from research.sweep.judge import Judgement
from research.sweep.session import Sweep
from research.tasks.policy import step


@step(
    "propose",
    title=lambda proposer, **_: f"propose: {proposer.adviser.name}",
)
def propose(proposer: Proposer, n: int) -> Drafts:
    """Ask for ideas through every lens at once."""
    return proposer.propose(n)


@step(
    "propose",
    title=lambda faults, **_: f"propose: repair {count(len(faults), 'proposal')}",
)
def repair(proposer: Proposer, faults: Sequence[Fault]) -> Drafts:
    """Give each refused proposal one more try, with its diagnostic."""
    return proposer.repair(faults)


@step(
    "judge",
    title=lambda adviser, **_: f"judge: explanations by {adviser.name}",
)
def explain(sweep: Sweep, judgement: Judgement, adviser: Adviser, meanwhile: Callable[[], None]) -> Judgement:
    """Add the model's reading of wins and failures. It cannot change a verdict."""
    return explanations.explain(sweep, judgement, adviser, meanwhile)
