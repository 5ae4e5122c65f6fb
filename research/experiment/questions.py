"""A hypothesis with every input pinned by content, and its seal."""

from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import Field

from research._util.base_model import Frozen, digest
from research._util.text import sentence
from research.execution.run import RunSpec
from research.sandbox import machine
from research.sandbox.contract import Runtime
from research.spec.hypothesis import Hypothesis
from research.workspace.layers import Workspace

Refusal: TypeAlias = Literal["malformed", "rejected", "duplicate", "transport-error"]


class PinnedArm(Frozen):
    """One arm, as it will run."""

    workspace: Workspace
    env: dict[str, str]
    commit: str | None = None
    untracked: frozenset[str] = Field(default=frozenset(), exclude=True)
    """The snapshot's files that git does not track."""
    watched: tuple[str, ...] = ()
    """The files of which a run should find out whether they are read."""

    @property
    def content(self) -> dict[str, Any]:
        return {"snapshot": self.workspace.base, "layer": self.workspace.layer, "env": self.env}


class Question(Frozen):
    hypothesis: Hypothesis
    position: int
    baseline: PinnedArm
    treatment: PinnedArm
    runtime: Runtime
    mounts: dict[str, Path]
    repository_prefix: str
    git_commit: str | None
    group: str
    """Equal for hypotheses that can share baseline runs."""
    basis: str
    """The seal without the statistical settings, which `validate` may choose after `screen`."""
    seal: str
    sealed: dict[str, Any]
    change: str
    """Recognises the same change on another day's workspace, or under another id."""
    warnings: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return self.hypothesis.id

    @property
    def changed_paths(self) -> list[str]:
        return self.treatment.workspace.differences(self.baseline.workspace)

    @property
    def changed_variables(self) -> list[str]:
        return sorted({name for name, _ in self.treatment.env.items() ^ self.baseline.env.items()})

    @property
    def origin(self) -> dict[str, str | None]:
        """Its part of a verdict's provenance."""
        return {
            "hypothesis_hash": digest(self.hypothesis),
            "workspace_hash": self.baseline.workspace.base,
            "sandbox": self.runtime.backend,
            "image_digest": self.runtime.image_digest,
            "host_fingerprint": digest([machine.hardware(), self.runtime.fingerprint]),
            "git_commit": self.git_commit,
            "baseline_commit": self.baseline.commit,
            "treatment_commit": self.treatment.commit,
        }

    def run_spec(self, side: PinnedArm, **own: Any) -> RunSpec:
        """`own` has the name, subject, slot, scenario and metrics."""
        shared = {key: getattr(self.hypothesis, key) for key in ("secrets", "setup", "resources", "network")}
        return RunSpec(
            runtime=self.runtime,
            workspace=side.workspace,
            env=side.env,
            watched=side.watched,
            mounts=self.mounts,
            data=self.sealed["data"],
            **shared,
            **own,
        )


class Stopped(Frozen):
    """An entry that gets its verdict without a run."""

    id: str
    position: int
    verdict: Refusal
    reason: str
    description: str = ""
    duplicate_of: str | None = None

    @classmethod
    def of(cls, hypothesis: Hypothesis, position: int, verdict: Refusal, cause: str) -> Self:
        return cls(
            id=hypothesis.id,
            position=position,
            verdict=verdict,
            reason=sentence(cause),
            description=hypothesis.description,
        )


class PinnedQueue(Frozen):
    """Every entry of a queue is in one of these."""

    questions: tuple[Question, ...] = ()
    stopped: tuple[Stopped, ...] = ()
