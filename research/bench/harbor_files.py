"""The parts of Harbor's files that a score needs, as Harbor 0.25 writes them."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import AwareDatetime, ConfigDict, StrictFloat, ValidationError

from research import limits
from research.errors import MalformedInput
from research.frozen import Frozen, canonical
from research.spec.problems import explain


class _Part(Frozen):
    model_config = ConfigDict(allow_inf_nan=False)


class Agent(_Part):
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


class Task(_Part):
    name: str | None = None
    path: str | None = None
    git_url: str | None = None
    source: str | None = None
    digest: str | None = None

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.source or "", self.git_url or "", self.path or self.name or ""


class Plan(_Part):
    """One trial, as the job's lock lists it, or as its own result repeats it."""

    model_config = ConfigDict(extra="allow")

    task: Task
    agent: Agent = Agent()


class _Version(_Part):
    version: str | None = None


class Lock(_Part):
    harbor: _Version = _Version()
    trials: list[Plan]


class JobConfig(_Part):
    job_name: str | None = None
    n_attempts: int = 1


class _Stats(_Part):
    n_retries: int = 0


class JobResult(_Part):
    n_total_trials: int
    stats: _Stats = _Stats()


class Failure(_Part):
    exception_type: str
    exception_message: str = ""


class Usage(_Part):
    n_input_tokens: int | None = None
    n_output_tokens: int | None = None
    cost_usd: float | None = None


class _Verdict(_Part):
    rewards: dict[str, StrictFloat | None] | None = None
    """Harbor writes a reward that is not a number as null."""


class _Timing(_Part):
    started_at: AwareDatetime | None = None


class Phase(_Part):
    """A trial, or one of its steps."""

    agent_result: Usage | None = None
    verifier_result: _Verdict | None
    exception_info: Failure | None
    agent_execution: _Timing | None = None
    verifier: _Timing | None = None


class Step(Phase):
    step_name: str


class Trial(Phase):
    task_name: str
    config: Plan
    agent_info: _Version = _Version()
    started_at: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None
    step_results: list[Step] | None = None


P = TypeVar("P", bound=_Part)


def text_of(path: Path) -> str:
    if path.stat().st_size > limits.HARBOR_FILE_BYTES:
        raise ValueError(f"it is over {limits.HARBOR_FILE_BYTES // limits.MIB} MiB")
    return path.read_text(encoding="utf-8-sig")


def read(path: Path, kind: type[P], fix: str) -> P | None:
    """`None` if there is no such file."""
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
