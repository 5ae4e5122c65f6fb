"""The other five tasks, as the sweep has them."""

from collections.abc import Sequence

from research._util.text import count
from research.experiment import gate
from research.experiment.questions import Question
from research.spec import space
from research.spec.hypothesis import Hypothesis
from research.store.reader import Results
from research.sweep import evidence, findings, schedule
from research.sweep import judge as rules
from research.sweep.session import Sweep
from research.tasks.policy import stage


def _given_runs(sweep: Sweep, *more: object) -> tuple[str, object]:
    """Return the key of what follows from a sweep's stored runs. It stays the same when a killed sweep is resumed."""
    files = list(filter(None, map(Results(sweep.results).rep_files, sweep.run_ids)))
    # A transport error or a crash of the baseline counts only in the sweep that it happened in.
    own = sweep.run_id if evidence.has_own_faults(sweep) else None
    return sweep.series, [sweep.seal, sweep.flow, sweep.seed, files, own, more]


@stage(
    "propose",
    key=lambda parents, queue, n, seed: ("propose", [parents, queue if parents else None, n, seed]),
    title=lambda parents, **_: f"propose from {count(len(parents), 'space')}",
)
def propose(
    parents: Sequence[Hypothesis], queue: Sequence[Hypothesis], n: int | None, seed: int
) -> space.Variants:
    """Expand parameter spaces into variants that the queue lacks."""
    return space.expand(parents, queue if parents else (), n=n, seed=seed)


@stage(
    "static-gate",
    key=lambda questions, templates: ("static-gate", gate.key(questions, templates)),
    title=lambda questions, **_: f"static-gate: {count(len(questions), 'hypothesis', 'hypotheses')}",
)
def static_gate(questions: Sequence[Question], templates: Sequence[Hypothesis]) -> gate.Rulings:
    """Stop what needs no sandbox to be refused."""
    return gate.rule(questions, templates)


@stage(
    "rank",
    key=lambda sweep, allowance: _given_runs(sweep, allowance),
    title=lambda **_: "rank: who gets more runs",
)
def rank(sweep: Sweep, allowance: schedule.RunAllowance) -> schedule.Rounds:
    """Choose the next rounds. There are none when every question is answered or the budget is spent."""
    return schedule.next_rounds(sweep, allowance)


@stage("aggregate", key=_given_runs, title=lambda **_: "aggregate: effects and intervals")
def aggregate(sweep: Sweep) -> findings.Aggregates:
    """Estimate every effect from the stored runs."""
    return findings.aggregate(sweep)


@stage(
    "judge",
    key=lambda sweep, found: _given_runs(
        sweep, [(a.question.hypothesis, a.question.origin) for a in sweep.attempts]
    ),
    title=lambda **_: "judge: verdicts and next actions",
)
def judge(sweep: Sweep, found: findings.Aggregates) -> rules.Judgement:
    """Give every measured hypothesis a verdict, a reason and a next action."""
    return rules.judge(sweep, found)
