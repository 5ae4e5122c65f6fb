"""The proposer, which asks the model for ideas through several prompts (lenses) at once, and for repairs."""

import json
import math
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from research._util.threads import concurrently
from research.agent import ModelError
from research.agent.toolbox import file_tools
from research.errors import OverBudget
from research.experiment import gate
from research.experiment.questions import Question
from research.experiment.samples import higher_is_better
from research.llm.adviser import Adviser
from research.llm.prompts import named_files, prompt, quotable
from research.proposals.history import SHOWN, recall
from research.proposals.ideas import Drafts, IdeaDraft, Ideas
from research.proposals.topics import ProjectView, Topic
from research.store.reader import Results
from research.workspace import layers, patches

_QUOTED_BYTES = 24_000
"""The room in the prompt for small mutable files. Quoting them saves the turns that reading would take."""
_SCRIPT_BYTES = 8_000
_WINS = 3
_DIFF_LENGTH = 4_000
_LISTED = 80
_QUEUED = 60


class _Request(NamedTuple):
    source: str
    topic: int
    task: str
    repairs: str | None = None


class Fault(NamedTuple):
    id: str
    draft: IdeaDraft
    diagnostic: str


@dataclass
class Proposer:
    adviser: Adviser
    view: ProjectView
    work: Path
    meanwhile: Callable[[], None]

    def __post_init__(self) -> None:
        self._history = recall(Results(self.view.project.results), self.adviser.room(SHOWN))
        shipped = files(__package__).joinpath("prompts/lenses.toml").read_text()
        self.lenses: dict[str, str] = self.adviser.settings.lenses or tomllib.loads(shipped)

    def propose(self, n: int) -> Drafts:
        # With more baselines than lenses, a growing queue gives each its turn.
        first, topics = len(self.view.queue.entries), len(self.view.topics)
        each = math.ceil(n / len(self.lenses))
        return self._ask(
            [
                _Request(f"model:{name}", (first + number) % topics, _text("propose.md", lens=lens, n=each))
                for number, (name, lens) in enumerate(self.lenses.items())
            ]
        )

    def repair(self, faults: Sequence[Fault]) -> Drafts:
        return self._ask(
            [_Request(f.draft.source, f.draft.topic, _text("repair.md", fault=f), f.id) for f in faults]
        )

    def _ask(self, requests: Sequence[_Request]) -> Drafts:
        topics = {request.topic: self.view.topics[request.topic] for request in requests}
        briefings = {number: self._briefing(topic) for number, topic in topics.items()}
        folders = {
            n: layers.readable(topic.question.baseline.workspace, self.work) for n, topic in topics.items()
        }

        def ask(request: _Request) -> list[object] | str:
            text, tools = f"{briefings[request.topic]}\n\n{request.task}", file_tools(folders[request.topic])
            try:
                ideas = self.adviser.ask(_text("system.md"), text, Ideas, tools).proposals
                return [*ideas] or "It proposed nothing."
            except (ModelError, OverBudget) as error:
                return str(error)

        drafts, failures = [], {}
        answers = concurrently(ask, requests, meanwhile=self.meanwhile)
        for (source, topic, _, repairs), answer in zip(requests, answers, strict=True):
            if isinstance(answer, str):
                failures[f"the repair of {repairs}" if repairs else source] = answer
                continue
            for idea in answer[:1] if repairs else answer:
                drafts.append(
                    IdeaDraft(source=source, topic=topic, written=json.dumps(idea), repairs=repairs)
                )
        return Drafts(items=tuple(drafts), failures=failures)

    def _briefing(self, topic: Topic) -> str:
        question = topic.question
        workspace = question.baseline.workspace
        paths = workspace.paths()
        mutable = [
            path
            for parent in topic.parents
            for path in gate.permitted(parent.question.hypothesis, parent.mutable, paths)
        ]
        room, listed = self.adviser.room, self.adviser.room(_LISTED)
        scripts = named_files(question.hypothesis.scenarios, workspace)
        queued = [q for q in self.view.questions.values() if q.baseline_seal == question.baseline_seal]
        top = sorted({"".join(path.partition("/")[:2]) for path in paths})
        return _text(
            "briefing.md",
            topic=topic,
            hypothesis=question.hypothesis,
            higher_is_better=higher_is_better,
            paths=paths if len(paths) <= listed else top[:listed],
            quoted=quotable(workspace, mutable[:_LISTED], room(_QUOTED_BYTES))
            | quotable(workspace, scripts, room(_SCRIPT_BYTES)),
            queued=queued[-room(_QUEUED) :],
            history=self._history,
            wins=self._wins(queued),
            diff_length=room(_DIFF_LENGTH),
        )

    def _wins(self, queued: Sequence[Question]) -> dict[str, str]:
        """Return the diffs of recent winners, which the model cannot read since the snapshot holds no patches."""
        honest = {
            row["hypothesis_id"]
            for row in self._history.verdicts
            if row["verdict"] == "winner" and not (row["explanation"] or {}).get("gaming")
        }
        return {
            q.id: patches.beginning(q.baseline.workspace, q.treatment.workspace)
            for q in [q for q in queued if q.id in honest and q.changed_paths][-_WINS:]
        }


def _text(name: str, **values: object) -> str:
    return prompt(__package__, name, **values)
