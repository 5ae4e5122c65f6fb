"""Events and their payloads' fields, as the templates combine them."""

from collections.abc import Iterator
from dataclasses import dataclass

from research.infer.language.declarations import Type

_MOST_VALUES = 4


@dataclass(frozen=True)
class Field:
    path: str
    """The path, such as `.trans.id`. It is empty for the whole payload."""
    type: Type

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    def __str__(self) -> str:
        return self.path[1:] or "payload"

    @property
    def declared(self) -> str:
        return "machine" if self.type.kind == "machine" else self.type.text

    def matches(self, other: "Field") -> bool:
        """True if the two fields may hold the same thing. Machines match under any name."""
        is_alike = self.type.kind == other.type.kind and self.type.values == other.type.values
        return is_alike and (
            self.type.kind == "machine" or not (self.name and other.name) or self.name == other.name
        )


@dataclass(frozen=True)
class EventType:
    """An event or, with a `guard`, only those of its occurrences in which a field has some value."""

    name: str
    payload: Type | None
    guard: tuple[str, str] | None = None

    @property
    def fields(self) -> list[Field]:
        return list(_fields("", self.payload)) if self.payload else []

    def of_kind(self, *kinds: str) -> list[Field]:
        return [field for field in self.fields if field.type.kind in kinds]

    def variants(self) -> list["EventType"]:
        choices = [(f.path, f.type.values or ("true", "false")) for f in self.of_kind("enum", "bool")]
        guards = [(path, value) for path, values in choices[:2] for value in values[:_MOST_VALUES]]
        return [self, *(EventType(self.name, self.payload, guard) for guard in guards)]

    def __str__(self) -> str:
        return f"{self.name}({self.guard[0][1:] or 'payload'} = {self.guard[1]})" if self.guard else self.name


def _fields(path: str, kind: Type) -> Iterator[Field]:
    if kind.kind != "tuple":
        yield Field(path, kind)
    for name, inner in kind.fields.items() if kind.kind == "tuple" and path.count(".") < 2 else ():
        yield from _fields(f"{path}.{name}", inner)
