"""Whether a treatment's functions return to the benchmark what the baseline's do.

Many benchmarks print a time and drop the result. For Python and Node, one more run of each arm records the results.
"""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from research import limits
from research._util.text import brief, sentence
from research.experiment import gate, same_output
from research.experiment.questions import PinnedArm, PinnedBaseline
from research.experiment.same_output import MissingRun, Runs
from research.experiment.seal import named_by_commands

STAGE = "trace"
_SUFFIXES = (".py", ".js", ".cjs")
_FEWEST_AGREEING = 3


def _benchmark(pinned: PinnedBaseline) -> list[str]:
    """Return the files that measure, and are not measured. Those that a command names come first."""
    design = pinned.design
    code = [path for path in pinned.baseline.workspace.paths() if path.endswith(_SUFFIXES)]
    words = {word for scenario in design.scenarios for word in scenario.command}
    scripts = [
        path
        for path in named_by_commands(code, [scenario.command for scenario in design.scenarios])
        if any(path in word for word in words)
    ]
    return list(dict.fromkeys([*scripts, *gate.matching(design.protected, code)]))


def can_be_traced(pinned: PinnedBaseline, treatment: PinnedArm) -> bool:
    design, changed = pinned.design, treatment.workspace.differences(pinned.baseline.workspace)
    if design.same_output.compare in ("shape", "nothing") or not any(p.endswith(_SUFFIXES) for p in changed):
        return False
    is_cost = design.same_output.compare or not same_output.rates_the_output(design, design.scenarios[0])
    return bool(is_cost and _benchmark(pinned))


def procedure(pinned: PinnedBaseline) -> dict[str, Any]:
    """Return the fields that make a run's spec that of a trace."""
    paths = _benchmark(pinned)
    sizes = accumulate(len(path.encode(errors="replace")) + 1 for path in paths)
    fitting = "\n".join(path for path, size in zip(paths, sizes, strict=True) if size < limits.COMMAND_BYTES)
    return {"procedure": "research.execution.trace:record_returns", "arguments": {"benchmark": fitting}}


def _results(run: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """Return each call's number of unopened parts and its result. Of several processes, the first counts."""
    rows = (line.split("\t") for line in dict(run["outputs"] or ()).get("returns", "").split("\n"))
    return {row[0]: (row[1], row[2]) for row in reversed(list(rows)) if len(row) == 3}


def compare(treatment: Runs, baseline: Runs) -> tuple[str | None, list[MissingRun]]:
    """Return the first result that differs as a sentence, and the trace that is still needed to tell."""
    ours, theirs = ([run for run in arm if run["stage"] == STAGE] for arm in (treatment, baseline))
    if not theirs:
        return None, [MissingRun(STAGE, 0)]
    if not ours:
        return None, [MissingRun(STAGE, 0, is_baseline=False)] if any(map(_results, theirs)) else []
    for run in ours:
        if run["status"] == "failed" and all(other["status"] == "ok" for other in theirs):
            return sentence(f"With its calls recorded, and unlike the baseline, it {run['error']}"), []
        before = [_results(other) for other in theirs if other["scenario"] == run["scenario"]]
        for call, (closed, result) in reversed(_results(run).items()):
            (closed_then, then), *others = {each.get(call, ("", "")) for each in before} or {("", "")}
            if not others and closed == closed_then and result != then:
                if len(before) < _FEWEST_AGREEING:
                    return None, [MissingRun(STAGE, 0)]
                now, was = same_output.quoted_apart(result, then)
                return (
                    f"The benchmark's call {brief(call, 60)} returns {now} where the baseline's returns {was}.",
                    [],
                )
    return None, []
