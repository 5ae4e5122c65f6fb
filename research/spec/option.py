"""How an option is declared. Its flag, flow parameter, form field and reference entry all derive from that."""

from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from research.spec.problems import explain


@dataclass(frozen=True)
class Option:
    """An annotation that makes a model's field an option. A field without it is only a key in research.toml."""

    help: str
    metavar: str | None = None
    flags: tuple[str, ...] = ()
    """Further spellings on the command line."""
    accepts: Any = None
    """The type that callers pass, if the field converts it to another."""
    is_flag: bool = True
    """False for an option that only Python and deployments can set."""
    has_negation: bool = False
    """True for a switch that has a `--no-` form."""


@dataclass(frozen=True)
class Declared:
    """An option together with its field."""

    option: Option
    field: FieldInfo

    @property
    def type(self) -> Any:
        return self.option.accepts or _plain(self.field.annotation)

    @property
    def annotation(self) -> Any:
        """The type of the flow's parameter. `None` means that it is not given, so research.toml decides."""
        kind = self.type if self.field.is_required() else self.type | None
        return Annotated[kind, Field(description=self.option.help)]

    def problem(self, value: object) -> str | None:
        """Return what is wrong with this value for the option, if anything."""
        try:
            TypeAdapter(self.field.rebuild_annotation()).validate_python(value)
        except ValidationError as error:
            return explain(error)
        return None


def declared(fields: dict[str, FieldInfo]) -> dict[str, Declared]:
    return {
        name: Declared(note, field)
        for name, field in fields.items()
        for note in field.metadata
        if isinstance(note, Option)
    }


def _plain(kind: Any) -> Any:
    """Return the type without `None` and without constraints."""
    origin = get_origin(kind)
    if origin in (Annotated, Union, UnionType):
        return _plain(next(part for part in get_args(kind) if part is not NoneType))
    return str if origin is Literal else kind
