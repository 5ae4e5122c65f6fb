"""A benchmark's spec. docs/reference/bench.md describes it for users."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, StrictStr, model_validator

from research import limits
from research.spec.fields import (
    Command,
    Id,
    Name,
    Network,
    OneOrMany,
    Seconds,
    Section,
    Variable,
    Word,
    folded,
)
from research.spec.hypothesis import Count
from research.spec.settings import Dollars, Endpoint, Whole

Kind: TypeAlias = Literal["nop", "oracle", "runtime", "claude-code", "codex", "command"]
Names = Annotated[tuple[Name, ...], OneOrMany]
_MODEL_KEYS = {"model", "base_url", "prompt", "max_usd", "env"}
_HONOURS: dict[Kind, set[str]] = {
    "nop": set(),
    "oracle": set(),
    "runtime": _MODEL_KEYS | {"api", "api_key_env", "sampling", "allowed_tools", "max_turns", "system"},
    "claude-code": _MODEL_KEYS | {"allowed_tools", "max_turns", "executable"},
    "codex": _MODEL_KEYS | {"executable"},
    "command": {"command", "files", "env", "prompt", "max_usd"},
}
ATTEMPT_USD = 1.0


class Sampling(Section):
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    seed: StrictInt | None = None
    max_output_tokens: Count | None = None


class AgentSpec(Section):
    kind: Annotated[Kind, BeforeValidator(folded)]
    model: Name | None = None
    base_url: Endpoint | None = None
    api: Annotated[Literal["openai", "anthropic"], BeforeValidator(folded)] | None = None
    api_key_env: Variable | None = None
    sampling: Sampling | None = None
    allowed_tools: Names | None = None
    max_turns: Count | None = None
    system: StrictStr | None = None
    prompt: StrictStr | None = None
    """A template in which `{{instruction}}` stands for the task's. Without that, the instruction follows."""
    executable: Name | None = None
    command: Command | None = None
    files: Name | None = None
    """A folder that the command finds at /agent."""
    env: dict[Variable, Word] | None = None
    secrets: Annotated[tuple[Variable, ...], OneOrMany] | None = None
    max_usd: Annotated[Dollars, Field(gt=0)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        data = {"kind": data} if isinstance(data, str) else data
        if isinstance(data, dict) and "kind" not in data and data.keys() & {"command", "model"}:
            return data | {"kind": "command" if "command" in data else "runtime"}
        return data

    @model_validator(mode="after")
    def _honoured(self) -> Self:
        given = {name for name, value in self if value is not None and name not in ("kind", "secrets")}
        if unknown := sorted(given - _HONOURS[self.kind]):
            able = [kind for kind, keys in _HONOURS.items() if unknown[0] in keys]
            raise ValueError(
                f"{self.kind} cannot honour `{unknown[0]}`; remove it, or use {' or '.join(able)}"
            )
        needed = "command" if self.kind == "command" else "model" if "model" in _HONOURS[self.kind] else None
        if needed and needed not in given:
            raise ValueError(f"{self.kind} needs `{needed}`")
        return self

    @property
    def most_usd(self) -> float:
        """The dollars that each attempt reserves."""
        return self.max_usd or (ATTEMPT_USD if self.model else 0.0)

    def instructed(self, instruction: str) -> str:
        if self.prompt is None:
            return instruction
        head, found, tail = self.prompt.partition("{{instruction}}")
        return head + instruction + tail if found else f"{self.prompt.rstrip()}\n\n{instruction}"


class Source(Section):
    """A task's folder, a folder of them, or a generator that writes such a folder."""

    path: Name | None = None
    generator: Name | None = None
    options: dict[str, Any] = {}
    dataset: Name | None = None
    include: Names = ("*",)
    exclude: Names = ()

    @model_validator(mode="before")
    @classmethod
    def _plain_path(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.path is None) == (self.generator is None) or (self.options and self.path):
            raise ValueError("needs either a `path`, or a `generator` with its `options`")
        return self


class Policy(Section):
    """The rules on what an agent must not do. They are enforced where possible, and audited afterwards."""

    allow: Names = ()
    """The names of default rules to lift."""
    forbid: Names = ()
    """Further commands to forbid, such as `git log`."""


class BenchLimits(Section):
    usd: Dollars | None = None
    tokens: Whole | None = None
    runs: Whole | None = None
    time: Seconds | None = None


def _listed_hosts(network: bool | tuple[str, ...]) -> tuple[str, ...]:
    if network is True:
        raise ValueError("must list the hosts; a benchmark never gets the whole network")
    return network or ()


if TYPE_CHECKING:
    Hosts = tuple[str, ...]
else:
    Hosts = Annotated[Network, AfterValidator(_listed_hosts)]


class Spec(Section):
    name: Id | None = None
    agent: AgentSpec
    tasks: Annotated[tuple[Source, ...], OneOrMany, Field(min_length=1)]
    attempts: Annotated[Count, Field(le=limits.ATTEMPTS)] = 1
    concurrency: Annotated[Count, Field(le=limits.JOBS)] = 1
    budget: BenchLimits = BenchLimits()
    network: Hosts = ()
    policy: Policy = Policy()
    sandbox: Name | None = None
    image: Name | None = None
    """The image of the tasks that name none."""
    seed: Annotated[StrictInt, Field(ge=0, lt=2**63)] = 0
