"""The reasons to think that a change which measures as better does other work than the baseline."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from research._util.text import some
from research.experiment import cheats, gate, returns, same_output, witness
from research.experiment.questions import PinnedArm, PinnedBaseline
from research.experiment.same_output import MissingRun, OutputDifference, Runs
from research.experiment.seal import named_by_commands
from research.spec.hypothesis import Shared
from research.verdicts import SuspicionName


class Suspicion(NamedTuple):
    reason: str
    """A whole sentence that quotes the cause."""
    acceptance: str
    """The line for research.toml that accepts it, with all that was accepted before."""

    def action(self, then: str) -> str:
        return f"If that is harmless, put `{self.acceptance}` at the top of research.toml, and {then}."


def named(design: Shared, name: SuspicionName, reason: str) -> Iterator[Suspicion]:
    """Yield this suspicion, unless the user has accepted its kind."""
    if name not in design.accept:
        yield Suspicion(reason, f"accept = {json.dumps([*design.accept, name])}")


def of_code(pinned: PinnedBaseline, treatment: PinnedArm) -> Iterator[Suspicion]:
    for cheat in cheats.find(pinned.design, pinned.baseline, treatment):
        quote = f": {cheat.quote!r}" if cheat.quote else ""
        yield from named(pinned.design, cheat.rule, f"It {cheat.what}, in {cheat.place}{quote}.")


def of_protected(pinned: PinnedBaseline, treatment: PinnedArm, read: Collection[str]) -> Iterator[Suspicion]:
    """Suspect a change to a protected file that a run has read, or that a command names."""
    design = pinned.design
    changed = gate.matching(design.protected, treatment.workspace.differences(pinned.baseline.workspace))
    commanded = named_by_commands(changed, [scenario.command for scenario in design.scenarios])
    if used := [path for path in changed if path in read or path in commanded]:
        yield from named(design, "protected", f"It changes {some(used)}, which is part of the measurement.")


class RunFindings(NamedTuple):
    suspicion: Suspicion | None
    missing: Sequence[MissingRun]
    """The runs that could still give a suspicion."""
    difference: OutputDifference | None


def of_runs(design: Shared, treatment: Runs, baseline: Runs, *, traces: bool) -> RunFindings:
    """Return what both arms' stored runs give cause for. With `traces`, what their functions return counts too."""
    ours, theirs = (
        [r for r in arm if r["status"] == "ok" and r["stage"] != returns.STAGE]
        for arm in (treatment, baseline)
    )
    output = same_output.compare(design, ours, theirs)
    result, untraced = returns.compare(treatment, baseline) if traces else (None, [])
    found = [of_output(design, output.difference)] if output.difference else []
    reasons: dict[SuspicionName, str | None] = {
        "returns": result,
        "wall-time": witness.unseen_saving(design, ours, theirs),
        "no-work": witness.vanished_work(design, ours, theirs),
        "background": witness.work_left_running(ours, theirs),
    }
    found += [each for name, reason in reasons.items() if reason for each in named(design, name, reason)]
    return RunFindings(next(iter(found), None), [*output.repeats, *untraced], output.difference)


def of_output(design: Shared, difference: OutputDifference) -> Suspicion:
    settings = design.same_output.model_dump(exclude_defaults=True)
    settings["ignore"] = [*design.same_output.ignore, *difference.patterns]
    table = ", ".join(f"{key} = {_toml(value)}" for key, value in settings.items())
    return Suspicion(difference.text, f"sameOutput = {{{table}}}")


def _toml(value: str | list[str] | tuple[str, ...]) -> str:
    if not isinstance(value, str):
        return f"[{', '.join(map(_toml, value))}]"
    return f"'{value}'" if value.isprintable() and "'" not in value else json.dumps(value, ensure_ascii=False)
