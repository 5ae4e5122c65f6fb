"""The base of each flow's options: its own fields, and the names of the shared options that it takes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import PrivateAttr

from research.errors import UsageError
from research.spec.fields import Section
from research.spec.option import Declared, Option, declared
from research.spec.options import Options
from research.spec.problems import explaining
from research.spec.project import MODEL_OPTIONS, Project
from research.spec.settings import ModelSettings


class _OfProject(Section):
    """The options that are no keys of `[sweep]`."""

    queue: Annotated[
        Path | None, Option("The queue file. By default, the project's hypotheses/queue.json.", "FILE")
    ] = None
    check: Annotated[
        Sequence[str | Sequence[str]] | str,
        Option(
            "A command that a correct change passes, such as the tests. Can be repeated.",
            "COMMAND",
            accepts=Sequence[str | Sequence[str]] | str,
        ),
    ] = ()


_OF_MODEL = declared(ModelSettings.model_fields)
SHARED = {
    **declared(_OfProject.model_fields),
    **declared(Options.model_fields),
    **{name: _OF_MODEL[key] for name, key in MODEL_OPTIONS.items()},
}
AFTER_A_WIN = ("watch_runs", "rebuild")
MODEL = ("model", "base_url", "api_key_env")


class FlowOptions(Section):
    positional: ClassVar[tuple[str, ...]] = ("queue",)
    """The options that a Python caller may pass without their names."""
    shared: ClassVar[tuple[str, ...]] = ("queue", "results_dir", "sandbox", "jobs", "fresh", "max_usd")
    has_table: ClassVar[bool] = False
    """True if a table of the flow's name in research.toml holds defaults for its own fields."""
    _shared_values: dict[str, Any] = PrivateAttr(default_factory=dict)

    @classmethod
    def declared(cls) -> dict[str, Declared]:
        """Return every option of the flow, the positional ones first."""
        every = declared(cls.model_fields) | {name: SHARED[name] for name in cls.shared}
        return {name: every[name] for name in (*cls.positional, *every)}

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate a flow's arguments. An option that is `None` or an empty sequence is not given."""
        given = {name: value for name, value in values.items() if value not in (None, (), [])}
        with explaining(UsageError):
            options = cls.model_validate({name: given[name] for name in given if name not in cls.shared})
        options._shared_values = {name: given[name] for name in given if name in cls.shared}
        return options

    @property
    def shared_values(self) -> dict[str, Any]:
        """The shared options that were given, as `Project.locate` takes them."""
        return dict(self._shared_values)

    def locate(self) -> Project:
        return Project.locate(**self._shared_values)
