"""A P project's files, read once. The project itself is never written to, or shown to the checker."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

from research import limits
from research._util.base_model import digest
from research._util.text import brief, printable, some
from research.errors import MalformedInput, Rejected, ResearchError
from research.infer.language.declarations import PProgram
from research.infer.language.tokens import Code
from research.spec.problems import read_text
from research.workspace import trees

_GENERATED = ("PGenerated", "PCheckerOutput", "POutput", "research-results")
_DOCS = (".md", ".txt", ".rst")


@dataclass(frozen=True)
class Sources:
    folder: Path
    files: Mapping[str, str]
    """The text of each file, by its path from the folder that holds all of them."""

    @classmethod
    def read(cls, project: Path, without: Path | None = None) -> Self:
        project = project.expanduser().resolve()
        if not project.exists():
            raise ResearchError(
                f"There is no P project at {project}. Name a .pproj file, a .p file or a folder."
            )
        if project.is_dir():
            described = sorted(project.glob("*.pproj"))
        else:
            described = [project] if project.suffix.lower() == ".pproj" else []
        if described[1:]:
            raise ResearchError(f"{project} holds {some(path.name for path in described)}. Name one of them.")
        folder = project if project.is_dir() else project.parent
        found = _listed(described[0], set()) if described else _under(project, (".p",))
        paths = sorted(set(found) - {without and without.resolve()})
        if not any(path.suffix.lower() == ".p" for path in paths):
            raise ResearchError(f"{project} has no .p file.")
        if len(paths) > limits.P_FILES or sum(path.stat().st_size for path in paths) > limits.P_BYTES:
            raise MalformedInput(
                f"{project} is over {limits.P_FILES:,} files or {limits.P_BYTES // limits.MIB} MiB."
            )
        top = os.path.commonpath([folder, *paths])
        return cls(folder, {printable(os.path.relpath(path, top)): _text(path) for path in paths})

    @cached_property
    def codes(self) -> dict[str, Code]:
        found = {}
        for name, text in self.files.items():
            try:
                if "\0" in text:
                    raise Rejected("which is not UTF-8. Save it as that")
                found[name] = Code(text if name.lower().endswith(".p") else "")
            except Rejected as error:
                raise ResearchError(f"The project does not compile: {name}, {error}.") from None
        return found

    @cached_property
    def program(self) -> PProgram:
        try:
            return PProgram(self.codes.values())
        except Rejected as error:
            raise ResearchError(f"The project does not compile: {error}.") from None

    @cached_property
    def tree(self) -> str:
        """A digest of the files' content."""
        return digest(self.files)

    def with_docs(self) -> dict[str, str]:
        """Return the files that a model may read: the sources, and the docs beside them."""
        paths = [path for path in _under(self.folder, _DOCS) if path.stat().st_size < limits.MIB][:200]
        docs = {printable(str(p.relative_to(self.folder))): _text(p) for p in paths}
        return {**docs, **self.files}

    @property
    def identity(self) -> str:
        """A name for the project that stays the same while its files are edited."""
        return digest(os.fsdecode(self.folder))


def _text(path: Path) -> str:
    """Read a file leniently. The checker refuses a BOM, and takes any bytes in a comment."""
    try:
        return path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise ResearchError(f"Cannot read {path}: {error.strerror}.") from None


def tree_of(files: Mapping[str, str]) -> str:
    entries = {name: trees.describe("file", text.encode()) for name, text in files.items()}
    return trees.store(entries, lambda name, place: trees.put(place, "file", files[name].encode()))


def _under(place: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    if place.is_file():
        yield place
    for parent, folders, names in os.walk(place):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _GENERATED)
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if path.suffix.lower() in suffixes and path.is_file())


def _listed(project: Path, seen: set[Path], depth: int = 0) -> Iterator[Path]:
    if project in seen:
        return
    seen.add(project)
    if depth > limits.NESTING:
        raise MalformedInput(f"{project} is included over {limits.NESTING} deep. Include it directly.")
    if "<!ENTITY" in (text := read_text(project, limits.YAML_BYTES)):
        raise MalformedInput(f"{project} declares an entity. Write its value out.")
    try:
        root = ElementTree.fromstring(text.removeprefix("\ufeff").strip())
    except ElementTree.ParseError as error:
        raise MalformedInput(f"{project} is not valid XML: {error}.") from None
    for element in (*root.iter("PFile"), *root.iter("IncludeProject")):
        path = project.parent / (element.text or "").strip().replace("\\", "/")
        if not os.path.exists(path):  # noqa: PTH110  Path's own raises on too long a name.
            raise MalformedInput(f"{project} names {brief(str(path), 500)}, which does not exist.")
        path = path.resolve()
        yield from _under(path, (".p", ".cs")) if element.tag == "PFile" else _listed(path, seen, depth + 1)
