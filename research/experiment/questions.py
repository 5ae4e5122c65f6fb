"""Arms, baselines and hypotheses with every input pinned by content."""

from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import Field

from research._util.base_model import Frozen, digest
from research._util.text import sentence
from research.execution.run import RunSpec
from research.sandbox import machine
from research.sandbox.contract import Runtime
from research.spec.hypothesis import Design, Hypothesis
from research.workspace.layers import Workspace

Refusal: TypeAlias = Literal["malformed", "rejected", "duplicate", "transport-error"]


class PinnedArm(Frozen):
    """One arm, as it will run."""

    workspace: Workspace
    env: dict[str, str]
    commit: str | None = None
    untracked: frozenset[str] = Field(default=frozenset(), exclude=True)
    """The snapshot's files that git does not track."""
    left_out: tuple[str, ...] = Field(default=(), exclude=True)
    """The untracked files that the snapshot lacks, since the other arm is a commit."""
    watched: tuple[str, ...] = ()
    """The files whose reads a run watches for."""

    @property
    def content(self) -> dict[str, Any]:
        return {"snapshot": self.workspace.base, "layer": self.workspace.layer, "env": self.env}


class PinnedBaseline(Frozen):
    """A baseline and the way that it is measured, with every input pinned. Any treatment can run beside it."""

    design: Design
    """The scenarios, metrics, set-up and other settings that hold for both arms."""
    baseline: PinnedArm
    runtime: Runtime
    mounts: dict[str, Path]
    held_out_mounts: dict[str, Path] = {}
    """The further mounts that only the confirmation has."""
    repository_prefix: str
    git_commit: str | None
    sealed: dict[str, Any]
    """The inputs that can change a result."""
    group: str
    """A hash that is equal for treatments that can share baseline runs."""

    @property
    def origin(self) -> dict[str, str | None]:
        """The fields of a verdict's provenance that the inputs decide."""
        return {
            "hypothesis_hash": digest(self.design),
            "workspace_hash": self.baseline.workspace.base,
            "sandbox": self.runtime.backend,
            "image_digest": self.runtime.image_digest,
            "host_fingerprint": digest([machine.hardware(), self.runtime.fingerprint]),
            "git_commit": self.git_commit,
            "baseline_commit": self.baseline.commit,
        }

    @property
    def leniency(self) -> str:
        """A hash of the settings that say which suspicions count. Changing them needs no new run."""
        return digest([self.design.same_output, self.design.accept, self.design.protected])

    def for_confirmation(self) -> Self:
        """Return it with the held-out scenarios and data, if it has any."""
        if not self.design.holdout:
            return self
        return self.model_copy(
            update={
                "design": self.design.for_confirmation(),
                "mounts": self.mounts | self.held_out_mounts,
                "sealed": self.sealed | {"data": self.sealed["data"] | self.sealed["holdout"]["data"]},
            }
        )

    def timed_run(self, arm: PinnedArm, *, keeps_output: bool, **own: Any) -> RunSpec:
        """Return the spec of a run that is compared with other arms' runs."""
        files = self.design.same_output.files
        return self.run_spec(
            arm, varies_surroundings=True, keeps_output=keeps_output, output_files=files, **own
        )

    def run_spec(self, arm: PinnedArm, **own: Any) -> RunSpec:
        """Return the spec of one run of an arm. `own` gives its name, subject, slot, scenario and metrics."""
        shared = {key: getattr(self.design, key) for key in ("secrets", "setup", "resources", "network")}
        return RunSpec(
            runtime=self.runtime,
            workspace=arm.workspace,
            env=arm.env,
            watched=arm.watched,
            mounts=self.mounts,
            data=self.sealed["data"],
            **shared,
            **own,
        )


class Question(PinnedBaseline):
    """A hypothesis with both of its arms pinned."""

    design: Hypothesis
    position: int
    treatment: PinnedArm
    baseline_seal: str
    """The seal of the baseline alone. With a build, its treatments can fall into several groups."""
    basis: str
    """The seal without the statistical settings, which `validate` may choose after `screen`."""
    seal: str
    change: str
    """A hash that recognises the same change on another day's workspace, or under another id."""
    warnings: tuple[str, ...] = ()

    @property
    def hypothesis(self) -> Hypothesis:
        return self.design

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
        return super().origin | {"treatment_commit": self.treatment.commit}


class Stopped(Frozen):
    """An entry that gets its verdict without a run."""

    id: str
    position: int
    verdict: Refusal
    reason: str
    description: str = ""
    duplicate_of: str | None = None
    is_no_change: bool = False
    """True if it was rejected because its arms are the same."""

    @classmethod
    def of(cls, hypothesis: Hypothesis, position: int, verdict: Refusal, cause: str, **more: Any) -> Self:
        return cls(
            id=hypothesis.id,
            position=position,
            verdict=verdict,
            reason=sentence(cause),
            description=hypothesis.description,
            **more,
        )


class PinnedQueue(Frozen):
    """A queue after pinning. Each entry is either a question or stopped."""

    questions: tuple[Question, ...] = ()
    stopped: tuple[Stopped, ...] = ()
