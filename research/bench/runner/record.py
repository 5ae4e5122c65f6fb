"""Gathers what happens during an attempt, and turns it into a run's result."""

import json
from dataclasses import dataclass, field

from research import limits
from research._util.masker import Masker
from research._util.text import count, printable
from research.bench import atif
from research.bench.attempts import Status
from research.bench.runner.turn import Failure, TurnResult
from research.execution.procedures import Done
from research.sandbox.contract import Outcome
from research.workspace.layers import File


@dataclass
class AttemptRecord:
    mask: Masker
    turns: list[TurnResult] = field(default_factory=list)
    rewards: list[dict[str, float]] = field(default_factory=list)
    """The rewards of each step that was begun, which are empty if its verifier gave none."""
    failure: Failure | None = None
    changes: dict[str, File | None] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    output: list[str] = field(default_factory=list)
    seconds: float = 0

    def fail(self, status: Status, error: str) -> None:
        """Record a failure. The first one stands, so that nothing which follows can undo it."""
        self.failure = self.failure or (status, error)

    def add(self, result: TurnResult) -> None:
        self.turns.append(result)
        self.refused += result.refused
        self.notes += filter(None, [result.trace_error, result.solution_error])
        if result.failure:
            self.fail(*result.failure)
        if outcome := result.outcome:
            self.refused += outcome.refused
            self.printed("agent", outcome)
            if outcome.left_running:
                left = count(outcome.left_running, "process", "processes")
                self.notes.append(f"{left} that the agent left had to be killed.")

    def printed(self, who: str, outcome: Outcome) -> None:
        for stream in filter(bytes.strip, (outcome.stdout, outcome.stderr)):
            tail = printable(self.mask(stream)[-limits.STORED_TAIL_CHARS :]).rstrip()
            self.output.append(f"[{who}]\n{tail}")

    def _rewards(self, *, averaged: bool) -> dict[str, float]:
        given = [rewards for rewards in self.rewards if rewards]
        if not (averaged and given):
            return self.rewards[-1] if self.rewards else {}
        names = dict.fromkeys(name for rewards in given for name in rewards)
        return {name: sum(rewards.get(name, 0) / len(given) for rewards in given) for name in names}

    def done(self, *, averaged: bool) -> Done:
        costs, counts = [turn.usd for turn in self.turns], [turn.tokens for turn in self.turns]
        usd = None if None in costs else sum(filter(None, costs))
        tokens = None if None in counts else sum(filter(None, counts))
        status, error = self.failure or ("scored", None)
        notes = {
            "error": error,
            "rewards": self._rewards(averaged=averaged),
            "seconds": self.seconds,
            "model": next((turn.model for turn in reversed(self.turns) if turn.model), None),
            "blocked": [entry for turn in self.turns for entry in turn.blocked],
            "refused": list(dict.fromkeys(self.refused)),
            "notes": list(dict.fromkeys(self.notes)),
            "trace_error": next(filter(None, (turn.trace_error for turn in self.turns)), ""),
            "solution_error": next(filter(None, (turn.solution_error for turn in reversed(self.turns))), ""),
            "output": "\n".join(self.output[-8:]),
            "kinds": {path: file and file.kind for path, file in self.changes.items()},
        }
        files = {
            self.mask.text(path): self.mask.raw(file.content) for path, file in self.changes.items() if file
        }
        if trajectory := atif.joined([turn.trajectory for turn in self.turns], usd):
            files["/trajectory"] = json.dumps(self.mask.data(trajectory), ensure_ascii=False).encode()
        # A failure is the attempt's result. As an exit code, 75 would have the attempt made again.
        return Done(
            Outcome(exit_code=0, wall_s=self.seconds),
            files=files,
            notes={name: self.mask.data(value) for name, value in notes.items()} | {"status": status},
            spent=(usd, tokens),
            transport_error=self.mask.text(error) if error and status == "transport-error" else None,
        )
