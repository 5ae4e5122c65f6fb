"""The hashes that say whether two questions, or their baselines or changes, are the same."""

from typing import Any

from research import __version__
from research.frozen import digest
from research.sandbox.contract import Runtime
from research.spec.hypothesis import Hypothesis
from research.sweep.questions import Side


def seals(
    hypothesis: Hypothesis,
    baseline: Side,
    treatment: Side,
    *,
    runtime: Runtime,
    outside: dict[str, Any],
    settings: dict[str, object],
) -> dict[str, Any]:
    """`outside` holds fingerprints of what runs use but the workspace lacks: data folders.

    Ids, descriptions and tags cannot change a result, so they are not sealed.
    """
    group = {
        "harness": __version__,
        "sandbox": {"backend": runtime.backend, "fingerprint": runtime.fingerprint},
        "baseline": baseline.content,
        "scenarios": [s.model_dump(mode="json", exclude={"description"}) for s in hypothesis.scenarios],
        **hypothesis.model_dump(mode="json", include={"setup", "resources", "network"}),
        "secrets": sorted(hypothesis.secrets),
        **outside,
    }
    basis = group | {
        "treatment": treatment.content,
        **hypothesis.model_dump(mode="json", include={"metrics"}),
    }
    sealed = basis | {"settings": settings}
    change = [treatment.workspace.layer, treatment.env, treatment.commit, hypothesis.metrics[0].name]
    commands = [scenario.command for scenario in hypothesis.scenarios]
    return {
        "group": digest(group),
        "basis": digest(basis),
        "seal": digest(sealed),
        "sealed": sealed,
        "change": digest([change, baseline.workspace.layer, baseline.env, commands]),
    }
