"""A task's task.toml, in Harbor's format."""

import re
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from research import limits
from research._util.base_model import Frozen
from research.spec.fields import Name, Variable, Word

AGENT_SECONDS = 4 * 3600.0
"""The agent's time limit in a task that sets none."""
_MB = {"G": 1024, "M": 1, "K": 1 / 1024}


def _absolute(path: str) -> str:
    if not path.startswith("/") or ".." in path.split("/"):
        raise ValueError("must be an absolute path without `..`")
    return "/" + "/".join(part for part in path.split("/") if part not in ("", "."))


def _folder_name(name: str) -> str:
    if "/" in name or name in (".", ".."):
        raise ValueError("must be the name of one folder in steps/")
    return name


Positive = Annotated[float, Field(gt=0, lt=1e9)]
Wait = Annotated[float, Field(ge=0, lt=1e9)]
Absolute = Annotated[Name, AfterValidator(_absolute)]
Env = dict[Variable, Word]


class ConfigTable(Frozen):
    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """Refuse an unknown key. Harbor ignores one, but here it may be a setting from a later version."""
        data = cls._current(dict(data)) if isinstance(data, dict) else data
        for key in data.keys() - cls.model_fields.keys() if isinstance(data, dict) else ():
            near = get_close_matches(key.lower(), cls.model_fields, n=1)
            fix = f"did you mean {near[0]!r}?" if near else "remove it"
            raise ValueError(f"unknown key {key[:60]!r}; {fix}")
        return data

    @classmethod
    def _current(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Return the table with its older spellings replaced."""
        return data


class Networked(ConfigTable):
    network_mode: Literal["public", "no-network", "allowlist"] | None = None
    allowed_hosts: tuple[Name, ...] = ()

    @model_validator(mode="after")
    def _hosts_count(self) -> Self:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('allowed_hosts needs network_mode = "allowlist"')
        return self


class Healthcheck(ConfigTable):
    command: Word
    interval_sec: Wait = 5
    timeout_sec: Positive = 30
    start_period_sec: Wait = 0
    start_interval_sec: Wait = 5
    retries: int = 3


class Environment(Networked):
    build_timeout_sec: Positive = 600
    docker_image: Name | None = None
    os: Annotated[Literal["linux", "windows"], BeforeValidator(lambda name: str(name).lower())] = "linux"
    cpus: Annotated[float, Field(ge=0.01)] | None = None
    memory_mb: Annotated[int, Field(ge=6, lt=2**40)] | None = None
    storage_mb: Annotated[int, Field(ge=1, lt=2**40)] | None = None
    gpus: Annotated[int, Field(ge=0)] = 0
    gpu_types: tuple[str, ...] = ()
    tpu: Any = None
    mcp_servers: tuple[Any, ...] = ()
    skills_dir: str | None = None
    env: Env = {}
    healthcheck: Healthcheck | None = None
    workdir: Absolute | None = None

    @classmethod
    def _current(cls, data: dict[str, Any]) -> dict[str, Any]:
        if data.pop("allow_internet", True) is False and "allowed_hosts" not in data:
            data.setdefault("network_mode", "no-network")
        for name in {"memory", "storage"} & data.keys():
            size = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([GMK])", str(data.pop(name)).strip().upper())
            if not size:
                raise ValueError(f'{name} must be a size such as "2G"')
            megabytes = int(float(size[1]) * _MB[size[2]])
            if data.setdefault(f"{name}_mb", megabytes) != megabytes:
                raise ValueError(f"{name} and {name}_mb differ; keep one")
        return data


class AgentTable(Networked):
    timeout_sec: Positive | None = None
    user: Word | None = None


class Hook(ConfigTable):
    command: Word
    service: str = "main"
    timeout_sec: Positive = 60
    user: Word | None = None


class VerifierTable(Networked):
    timeout_sec: Positive = 600
    env: Env = {}
    user: Word | None = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: tuple[Hook, ...] = ()

    @model_validator(mode="after")
    def _one_mode(self) -> Self:
        if self.environment and self.environment_mode == "shared":
            raise ValueError('a verifier with its own environment cannot be "shared"; remove one')
        return self

    @property
    def mode(self) -> str | None:
        return "separate" if self.environment else self.environment_mode


class Artifact(ConfigTable):
    source: Name
    destination: str | None = None
    exclude: tuple[Name, ...] = ()
    service: str = "main"


Artifacts = tuple[
    Annotated[Artifact, BeforeValidator(lambda item: {"source": item} if isinstance(item, str) else item)],
    ...,
]


class StepTable(ConfigTable):
    name: Annotated[Name, AfterValidator(_folder_name)]
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()
    min_reward: float | dict[str, float] | None = None
    healthcheck: Healthcheck | None = None
    artifacts: Artifacts = ()


class SolutionTable(ConfigTable):
    env: Env = {}


class TaskConfig(ConfigTable):
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()
    environment: Environment = Environment()
    solution: SolutionTable = SolutionTable()
    steps: Annotated[tuple[StepTable, ...], Field(max_length=limits.TASK_STEPS)] = ()
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"
    artifacts: Artifacts = ()

    @classmethod
    def _current(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Drop the authors' own top-level keys. A misspelt setting stays, so that the error can name it."""
        return {
            key: value
            for key, value in data.items()
            if get_close_matches(key.lower(), cls.model_fields, cutoff=0.8)
        }

    @model_validator(mode="after")
    def _distinct_steps(self) -> Self:
        if len({step.name.casefold() for step in self.steps}) < len(self.steps):
            raise ValueError("two steps have the same name; rename one")
        return self
