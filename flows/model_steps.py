"""A model's part in a sweep: ideas, the gate, the set-up and one repair, and at the end explanations."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from uuid import uuid4

from research import tasks
from research._util.files import scratch
from research._util.progress import say
from research._util.text import count
from research.flows.runtime.study import Study
from research.llm.adviser import Adviser
from research.proposals import trial
from research.proposals.candidates import DraftChecker, ProposedChange
from research.proposals.ideas import Drafts
from research.proposals.proposer import Fault, Proposer
from research.proposals.topics import ProjectView
from research.spec.queue import Queue
from research.spec.settings import ModelSettings
from research.spec.space import is_template
from research.sweep.judge import Judgement
from research.sweep.session import Sweep
from research.tasks import llm

_MOST_SPARE = 16
"""A model that gives a flood of broken proposals is asked to repair only this many more than were wanted."""


@dataclass
class _Checks:
    view: ProjectView
    checker: DraftChecker
    study: Study
    series: str

    def run(self, drafts: Drafts) -> list[ProposedChange]:
        candidates = self.checker.candidates(drafts.items)
        sound = [(c, c.question) for c in candidates if c.question and not c.outcome]
        parents = [
            parent.question
            for topic in self.view.topics
            for parent in topic.parents
            if parent.id and not is_template(parent.question.hypothesis)
        ]
        rulings = tasks.static_gate([*parents, *(q for _, q in sound)], self.view.queue.templates)
        for candidate, _ in sound:
            if stop := rulings.by_id[candidate.id].stop:
                candidate.refuse("rejected", stop.reason)
        built = [(c, q) for c, q in sound if q.hypothesis.setup and not c.outcome]
        results = self.study.run([trial.spec(q, self.series) for _, q in built])
        failed = [(c, q, r) for (c, q), r in zip(built, results, strict=True) if r and r.status == "failed"]
        specs = {q.group: trial.spec(q, self.series, baseline=True) for _, q, _ in failed}
        baselines = dict(zip(specs, self.study.run(list(specs.values())), strict=True))
        trial.blame([(c, r) for c, _, r in failed], [baselines[q.group] for _, q, _ in failed])
        return candidates


def ideate(
    study: Study,
    queue: Queue,
    model: ModelSettings,
    variants: Sequence[ProposedChange],
    n: int,
) -> tuple[list[ProposedChange], dict[str, str]]:
    """Return every proposal that the model made, and why some requests gave none."""
    series = f"propose-{uuid4().hex}"
    project, account, watcher = study.project, study.account, study.watcher
    with scratch() as work, closing(study.dispatcher):
        view = ProjectView(project, queue, study.hosts.pin)
        checks = _Checks(view, DraftChecker(view, work, variants), study, series)
        proposer = Proposer(Adviser(model, account, view.secrets), view, work, watcher.raise_if_cancelled)
        at = f" at {model.base_url}" if model.base_url else ""
        say(f"Asking {model.name}{at} through {count(len(proposer.lenses), 'lens', 'lenses')}.")
        watcher.show(0, "Waiting for the model's proposals")
        drafts = llm.propose(proposer, n)
        candidates = checks.run(drafts)
        broken = [c for c in candidates if c.outcome in ("rejected", "malformed")][: n + _MOST_SPARE]
        if not broken:
            return candidates, drafts.failures
        watcher.show(0, f"Waiting for the repair of {count(len(broken), 'proposal')}")
        faults = [Fault(c.id, c.draft, f"{c.reason}\n{c.output}".strip()) for c in broken if c.draft]
        repairs = llm.repair(proposer, faults)
        checks.checker.forget(broken)
        return candidates + checks.run(repairs), drafts.failures | repairs.failures


def explained(study: Study, sweep: Sweep, judgement: Judgement, model: ModelSettings) -> Judgement:
    secrets = sorted({name for attempt in sweep.attempts for name in attempt.question.hypothesis.secrets})
    adviser = Adviser(model, study.account, secrets)
    return llm.explain(sweep, judgement, adviser, study.watcher.raise_if_cancelled)
