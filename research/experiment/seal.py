"""The hashes that say whether two questions, or their baselines or changes, are the same."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import permutations
from posixpath import normpath
from typing import Any

from pathspec import GitIgnoreSpec

from research import __version__
from research._util.base_model import digest
from research.experiment.questions import PinnedArm, PinnedBaseline
from research.sandbox.contract import Runtime
from research.spec.hypothesis import Hypothesis, Scenario, Shared
from research.workspace import trees


def baseline_inputs(
    design: Shared, baseline: PinnedArm, runtime: Runtime, data: dict[str, str], held_out: dict[str, str]
) -> dict[str, Any]:
    """Return all that can change the result of a baseline run. `data` and `held_out` fingerprint the mounts.

    Ids, descriptions and tags cannot change a result, so they are not sealed.
    """
    return {
        "harness": __version__,
        "sandbox": {"backend": runtime.backend, "fingerprint": runtime.fingerprint, "parts": runtime.parts},
        "baseline": baseline.content,
        "scenarios": _described(design.scenarios),
        **design.model_dump(mode="json", include={"setup", "resources", "network"}),
        "secrets": sorted(design.secrets),
        "data": data,
        "holdout": design.holdout and {"scenarios": _described(design.holdout.scenarios), "data": held_out},
        "output files": sorted(design.same_output.files),
    }


def _described(scenarios: Iterable[Scenario]) -> list[dict[str, Any]]:
    return [scenario.model_dump(mode="json", exclude={"description"}) for scenario in scenarios]


def comparison_inputs(pinned: PinnedBaseline, treatment: PinnedArm) -> dict[str, Any]:
    """Return all that can change the samples of this treatment and its baseline."""
    own = pinned.design.model_dump(mode="json", include={"metrics", "check"})
    return pinned.sealed | {"treatment": treatment.content, **own}


def seals(
    hypothesis: Hypothesis, pinned: PinnedBaseline, treatment: PinnedArm, settings: dict[str, object]
) -> dict[str, Any]:
    """Return the fields of a `Question` that identify it."""
    baseline, basis = pinned.baseline, comparison_inputs(pinned, treatment)
    commands = tuple(scenario.command for scenario in hypothesis.scenarios)
    benchmark = _benchmark(baseline.workspace.base, commands, hypothesis.protected)
    sealed = basis | {"settings": settings, "benchmark's files": benchmark}
    return {
        "baseline_seal": pinned.group,
        "basis": digest(basis),
        "seal": digest(sealed),
        "sealed": sealed,
        "change": digest([*_change(hypothesis, baseline, treatment), commands]),
    }


def _change(hypothesis: Hypothesis, baseline: PinnedArm, treatment: PinnedArm) -> list[object]:
    """Return what sets the arms apart. What they share is left out, since later commits can change that.

    A branch is known by its commit, since the files that merging it gives depend on the baseline.
    """
    arm = hypothesis.treatment
    is_branch = arm.git_ref and not (arm.files or arm.patch)
    layer = digest({}) if is_branch else treatment.workspace.layer
    own, replaced = (dict(a.env.items() - b.env.items()) for a, b in permutations((treatment, baseline)))
    return [[layer, own, treatment.commit, hypothesis.metrics[0].name], baseline.workspace.layer, replaced]


@lru_cache(maxsize=64)
def _benchmark(tree: str, commands: tuple[tuple[str, ...], ...], protected: tuple[str, ...]) -> str:
    """Return a hash of the protected files that the commands name.

    They are a part of the workspace, but when they change, so does the question.
    """
    files = trees.listing(tree)
    named = {path: files[path] for path in named_by_commands(files, commands)}
    with suppress(ValueError):  # The gate reports a wrong pattern.
        named = {path: named[path] for path in GitIgnoreSpec.from_lines(protected).match_files(named)}
    return digest(named)


def named_by_commands(paths: Iterable[str], commands: Iterable[tuple[str, ...]]) -> list[str]:
    """Return the paths that these commands name, by themselves, by a folder or as a module."""
    words = {word for command in commands for word in re.findall(r"[^\s'\";:=&|<>()]+", " ".join(command))}
    names = {name for word in words for name in (normpath(word), word.replace(".", "/") + ".py")}
    folders = tuple(f"{name}/" for name in names)
    return [path for path in paths if path in names or path.startswith(folders)]
