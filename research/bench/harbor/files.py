"""The parts of Harbor's files that a score needs, as Harbor 0.25 writes them."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import AwareDatetime, ConfigDict, StrictFloat, ValidationError

from research import limits
from research._util.base_model import Frozen, canonical
from research.errors import MalformedInput
from research.spec.problems import explain


class _HarborModel(Frozen):
    model_config = ConfigDict(allow_inf_nan=False)


class HarborAgent(_HarborModel):
    model_config = ConfigDict(extra="allow")

    name: str | None = None
    import_path: str | None = None
    model_name: str | None = None
    base_url: str | None = None
    kwargs: dict[str, Any] = {}
    env: dict[str, str] = {}

    @property
    def identity(self) -> str:
        return canonical([self.name, self.import_path, self.model_name, self.base_url, self.kwargs, self.env])

    @property
    def label(self) -> str:
        return " with ".join(filter(None, [self.import_path or self.name or "oracle", self.model_name]))


class HarborTask(_HarborModel):
    name: str | None = None
    path: str | None = None
    git_url: str | None = None
    source: str | None = None
    digest: str | None = None

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.source or "", self.git_url or "", self.path or self.name or ""


class HarborPlan(_HarborModel):
    """One trial, as the job's lock lists it, or as its own result repeats it."""

    model_config = ConfigDict(extra="allow")

    task: HarborTask
    agent: HarborAgent = HarborAgent()


class _Version(_HarborModel):
    version: str | None = None


class Lock(_HarborModel):
    harbor: _Version = _Version()
    trials: list[HarborPlan]


class JobConfig(_HarborModel):
    job_name: str | None = None
    n_attempts: int = 1


class _Stats(_HarborModel):
    n_retries: int = 0


class JobResult(_HarborModel):
    n_total_trials: int
    stats: _Stats = _Stats()


class HarborFailure(_HarborModel):
    exception_type: str
    exception_message: str = ""


class HarborUsage(_HarborModel):
    n_input_tokens: int | None = None
    n_output_tokens: int | None = None
    cost_usd: float | None = None


class _Verdict(_HarborModel):
    rewards: dict[str, StrictFloat | None] | None = None
    """The rewards, of which Harbor writes one that is not a number as null."""


class _Timing(_HarborModel):
    started_at: AwareDatetime | None = None


class Phase(_HarborModel):
    """A trial, or one of its steps."""

    agent_result: HarborUsage | None = None
    verifier_result: _Verdict | None
    exception_info: HarborFailure | None
    agent_execution: _Timing | None = None
    verifier: _Timing | None = None


class HarborStep(Phase):
    step_name: str


class HarborTrial(Phase):
    task_name: str
    config: HarborPlan
    agent_info: _Version = _Version()
    started_at: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None
    step_results: list[HarborStep] | None = None


P = TypeVar("P", bound=_HarborModel)


def text_of(path: Path) -> str:
    if path.stat().st_size > limits.HARBOR_FILE_BYTES:
        raise ValueError(f"it is over {limits.HARBOR_FILE_BYTES // limits.MIB} MiB")
    return path.read_text(encoding="utf-8-sig")


def read(path: Path, kind: type[P], fix: str) -> P | None:
    """Return the file's content as `kind`, or `None` if there is no such file."""
    try:
        return kind.model_validate_json(text_of(path)) if path.is_file() else None
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"] if first["type"] == "json_invalid" else explain(error)
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text"
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise MalformedInput(f"{path} cannot be read as Harbor wrote it ({cause}). Restore it, or {fix}.")
