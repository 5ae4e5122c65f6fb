"""The hypothesis format. docs/reference/hypotheses.md describes it for users."""

import re
from collections import Counter
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictInt,
    StrictStr,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from research import limits
from research.spec.fields import (
    Amount,
    Command,
    Direction,
    Id,
    Name,
    Network,
    OneOrMany,
    Seconds,
    Section,
    Size,
    Variable,
    Word,
    folded,
    words,
)
from research.verdicts import SuspicionName

HARNESS_METRICS = ("wall_s", "cpu_s", "max_rss_mb")
DEFAULT_PROTECTED = (
    "test/",
    "tests/",
    "test_*.py",
    "*_test.*",
    "*.test.*",
    "*.spec.*",
    "__tests__/",
    "bench",
    "bench[._]*",
    "benches/",
    "benchmark*",
    "conftest.py",
)
Count = Annotated[StrictInt, Field(gt=0)]


def _expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern[:200]!r} is no regular expression: {error}") from None
    return pattern


def _by_place(data: Any) -> Any:
    """Read a path or a list of paths as data that is mounted where it lies."""
    paths = [data] if isinstance(data, str) else data
    if isinstance(paths, list) and all(isinstance(path, str) for path in paths):
        return {path: path for path in paths}
    return data


Data = Annotated[dict[Name, Name], BeforeValidator(_by_place)]


class Arm(Section):
    """One side of a comparison: the workspace (or `gitRef`), then `patch`, then `files`, run with `env`."""

    description: StrictStr = ""
    files: dict[Name, StrictStr] = {}
    env: dict[Variable, Word | None] = {}
    """The arm's variables. `None` unsets an inherited one."""
    patch: Name | None = None
    git_ref: Name | None = None


class MetricsFrom(Section):
    """The place of a scenario's metrics, if that is not the last line of stdout."""

    format: Literal["json", "regex", "pytest-benchmark", "criterion", "hyperfine"]
    file: Name | None = None
    regex: Annotated[tuple[Name, ...], OneOrMany] = ()

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        if isinstance(data, str):
            data = {"file": data} if data.lower().endswith(".json") else {"format": data}
        if isinstance(data, dict):
            kind = data.get("format", "regex" if "regex" in data else "json")
            data = {**data, "format": kind.lower() if isinstance(kind, str) else kind}
        return data

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.format == "regex") != bool(self.regex):
            raise ValueError("'regex' and the format 'regex' go together")
        if self.format == "json" and not self.file:
            raise ValueError("needs the 'file' that the command writes")
        if self.file and ".." in PurePosixPath(self.file).parts:
            raise ValueError("'file' cannot hold '..'; name a path in the workspace, or an absolute one")
        for pattern in self.regex:
            if not re.compile(_expression(pattern)).groups:
                raise ValueError(f"{pattern!r} needs a group around the number, such as (?P<loss>[0-9.]+)")
        return self

    @property
    def lists_benchmarks(self) -> bool:
        return self.format not in ("json", "regex")


class Scenario(Section):
    id: Name
    description: StrictStr = ""
    command: Command
    direction: Direction | None = None
    timeout: Seconds = 900.0
    metrics_from: MetricsFrom | None = None

    @model_validator(mode="after")
    def _export_is_known(self) -> Self:
        source = self.metrics_from
        if source and source.format in _EXPORT_FLAGS and not self.metrics_file:
            flag = _EXPORT_FLAGS[source.format]
            raise ValueError(f"add {flag}=out.json to the command, or name the 'file' in metricsFrom")
        return self

    @property
    def metrics_file(self) -> str | None:
        """The file named in `metricsFrom`, or else after the tool's own flag in the command."""
        if self.metrics_from is None:
            return None
        flag = _EXPORT_FLAGS.get(self.metrics_from.format)
        if self.metrics_from.file or not flag:
            return self.metrics_from.file
        for word, following in zip(self.command, (*self.command[1:], None), strict=True):
            if word == flag:
                return following
            if word.startswith(flag + "="):
                return word.partition("=")[2]
        return None


_EXPORT_FLAGS = {"pytest-benchmark": "--benchmark-json", "hyperfine": "--export-json"}


class Metric(Section):
    name: Name
    direction: Direction | None = None
    min_effect: Amount | None = None
    guardrail: Amount | None = None

    @model_validator(mode="before")
    @classmethod
    def _plain_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class Untimed(Section):
    """Commands that run once for each distinct arm, in turn and in one sandbox."""

    commands: Annotated[tuple[Command, ...], Field(min_length=1)]
    network: Network = False
    timeout: Seconds = 3600.0

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        if isinstance(data, str | list):
            data = {"commands": data}
        if isinstance(data, dict):
            data = {"commands" if key == "command" else key: value for key, value in data.items()}
            commands = data.get("commands")
            if isinstance(commands, str) or (
                commands and isinstance(commands, list) and isinstance(commands[0], str)
            ):
                data["commands"] = [commands]
        return data


class Setup(Untimed):
    """Commands that prepare an arm. Later runs start from what they leave."""


class Check(Untimed):
    """Commands that a correct arm passes, such as the test suite. Nothing that they leave is kept."""

    @model_validator(mode="before")
    @classmethod
    def _shell_lines(cls, data: Any) -> Any:
        """Split a line as a shell would. In a list, a first item with a space shows that each is a line."""
        if isinstance(data, str):
            return [words(data)]
        if isinstance(data, list) and data and isinstance(data[0], str) and " " in data[0].strip():
            return [words(line) if isinstance(line, str) else line for line in data]
        return data


class SameOutput(Section):
    """How a winner's output is compared with the baseline's."""

    compare: Annotated[Literal["all", "shape", "nothing"], BeforeValidator(folded)] | None = None
    """By default, all of it where the metric is a time or a resource, and otherwise its shape."""
    ignore: Annotated[tuple[Annotated[Name, AfterValidator(_expression)], ...], OneOrMany] = ()
    files: Annotated[tuple[Name, ...], OneOrMany] = ()

    @model_validator(mode="before")
    @classmethod
    def _switch(cls, data: Any) -> Any:
        return {"compare": None if data else "nothing"} if isinstance(data, bool) else data


class Holdout(Section):
    """The input that only the confirmation uses. Its scenarios replace the others, and its data is added."""

    scenarios: Annotated[tuple[Scenario, ...], OneOrMany] = ()
    data: Data = {}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.scenarios or self.data):
            raise ValueError("needs `scenarios` or `data`")
        return self


class Resources(Section):
    """The limits of one run. Those left out are shares of the machine."""

    cores: Count | None = None
    memory: Size | None = None
    shared_memory: Size | None = None
    disk: Size | None = None
    output: Size | None = None
    processes: Count = 1024
    gpus: Annotated[StrictInt, Field(ge=0)] = 0


class Range(Section):
    """A range of a parameter. It holds whole numbers if `min`, `max` and `step` are whole."""

    min: StrictInt | float
    max: StrictInt | float
    step: Annotated[StrictInt | float, Field(gt=0)] | None = None
    log: StrictBool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min >= self.max:
            raise ValueError("'min' must be below 'max'")
        if self.log and (self.min <= 0 or self.step):
            raise ValueError("a 'log' range needs 'min' above zero, and takes no 'step'")
        smallest = self.min if self.log else self.step or 1
        if max(-self.min, self.max, smallest) >= limits.MAGNITUDE or smallest < 1 / limits.MAGNITUDE:
            raise ValueError(
                f"needs numbers between {1 / limits.MAGNITUDE:g} and {limits.MAGNITUDE:g} in size"
            )
        return self


class Dimension(Section):
    """One parameter of a space: an array of values, or a range."""

    values: tuple[Word, ...] = ()
    range: Range | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        if isinstance(data, list):
            return {"values": data}
        if isinstance(data, dict) and not data.keys() & {"values", "range"}:
            return {"range": data}
        return data

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.values) == bool(self.range):
            raise ValueError('needs values, such as [1, 10], or a range, such as {"min": 1, "max": 10}')
        return self


class Shared(Section):
    """The settings that a hypothesis can take from its `parent` or from `research.toml`."""

    sandbox_image: Name | None = None
    baseline: Arm = Arm()
    scenarios: Annotated[tuple[Scenario, ...], OneOrMany] = ()
    metrics: Annotated[tuple[Metric, ...], OneOrMany] = ()
    workspace: Name = "."
    setup: Setup | None = None
    check: Check | None = None
    same_output: SameOutput = SameOutput()
    accept: Annotated[tuple[Annotated[SuspicionName, BeforeValidator(folded)], ...], OneOrMany] = ()
    holdout: Holdout | None = None
    data: Data = {}
    resources: Resources = Resources()
    protected: Annotated[tuple[Name, ...], OneOrMany] = DEFAULT_PROTECTED
    mutable: Annotated[tuple[Name, ...], OneOrMany] | None = None
    network: Network = False
    secrets: Annotated[tuple[Variable, ...], OneOrMany] = ()

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        named = {"scenarios": [s.id for s in self.scenarios], "metrics": [m.name for m in self.metrics]}
        named["holdout.scenarios"] = [s.id for s in self.holdout.scenarios] if self.holdout else []
        for key, names in named.items():
            for name, times in Counter(names).items() if names[1:] else ():
                if times > 1:
                    raise ValueError(f"{key}: {name!r} is there {times} times; keep one")
        return self


class Design(Shared):
    """All that it takes to measure a change: a baseline, scenarios and metrics."""

    scenarios: Annotated[tuple[Scenario, ...], OneOrMany, Field(min_length=1)]
    metrics: Annotated[tuple[Metric, ...], OneOrMany, Field(min_length=1)]

    @model_validator(mode="after")
    def _patterns_name_their_metrics(self) -> Self:
        printed = [metric.name for metric in self.metrics if metric.name not in HARNESS_METRICS]
        for scenario in (*self.scenarios, *(self.holdout.scenarios if self.holdout else ())):
            for pattern in scenario.metrics_from.regex if scenario.metrics_from else ():
                if len(printed) > 1 and not re.compile(pattern).groupindex:
                    raise ValueError(
                        f"with several metrics, {pattern!r} must name its group: (?P<{printed[0]}>...)"
                    )
        return self

    def for_confirmation(self) -> Self:
        """Return the design as the confirmation runs it."""
        if not self.holdout:
            return self
        own = {"scenarios": self.holdout.scenarios or self.scenarios, "data": self.data | self.holdout.data}
        return self.model_copy(update=own | {"holdout": None})


class Hypothesis(Design):
    """A change that may help, and how to measure it."""

    id: Id
    description: Annotated[StrictStr, Field(min_length=20)]
    treatment: Arm
    tags: Annotated[tuple[StrictStr, ...], OneOrMany] = ()
    space: dict[Variable, Dimension] = {}
    parent: Id | None = None
    proposed_by: Literal["person", "space", "model"] = "person"
    has_project_baseline: SkipJsonSchema[bool] = False
    """True if the baseline comes from `research.toml`, so that the treatment is a change on top of it."""

    @field_validator("space")
    @classmethod
    def _few_enough(cls, space: dict[str, Dimension]) -> dict[str, Dimension]:
        if len(space) > limits.DIMENSIONS:
            raise ValueError(f"can have at most {limits.DIMENSIONS} parameters; fix the others in 'env'")
        return space


def is_dockerfile(image: str) -> bool:
    """True if a `sandboxImage` is a file to build. An image's own name has no capitals before its tag."""
    name = PurePosixPath(image).name
    is_named_so = "Dockerfile" in name or "Containerfile" in name or name.endswith(".dockerfile")
    return is_named_so and ":" not in name
