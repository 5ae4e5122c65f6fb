"""A frozen file: a spec or a queue's options, all that its seal covers, and the seal."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict

from research import limits
from research._util.base_model import Frozen, canonical, digest
from research._util.files import write_atomically
from research.errors import Drifted, ResearchError, UsageError
from research.spec import yamlfile
from research.spec.fields import Section
from research.spec.problems import parse_json, read_text

FORMAT = 1
SUFFIX = ".frozen.yaml"


def plain(value: object) -> Any:
    return json.loads(canonical(value))


def seal_of(flow: str, sealed: Mapping[str, Any]) -> str:
    """Return the seal of a frozen file. A queue's seal equals the one in its sweep's manifest."""
    return digest(sorted(map(digest, sealed.values()))) if flow == "sweep" else digest(sealed)


class _Header(Frozen):
    model_config = ConfigDict(extra="ignore")

    format: int | None = None
    seal: str | None = None


class FrozenFile(Section):
    format: int = FORMAT
    flow: Literal["bench", "sweep"]
    seal: str
    base: str = "."
    """The folder that the spec's paths start from, relative to this file."""
    spec: dict[str, Any]
    sealed: dict[str, Any]

    @classmethod
    def of(cls, flow: Literal["bench", "sweep"], spec: object, sealed: object) -> Self:
        return cls(flow=flow, seal=seal_of(flow, plain(sealed)), spec=plain(spec), sealed=plain(sealed))

    @classmethod
    def read(cls, path: Path) -> Self:
        if not is_frozen(path):
            raise UsageError(
                f"{path} is not frozen. Run `research freeze {path}`, and pass the file that it writes."
            )
        frozen = yamlfile.read(path, cls)
        if seal_of(frozen.flow, frozen.sealed) != frozen.seal:
            raise Drifted(f"{path} was edited: its seal does not fit what it seals. Freeze it again.")
        return frozen

    def write(self, path: Path, base: Path, provenance: Mapping[str, Any]) -> None:
        placed = self.model_copy(update={"base": os.path.relpath(base.resolve(), path.parent.resolve())})
        facts = {"seal": self.seal, "frozen_at": datetime.now(UTC), **provenance}
        if len(content := yamlfile.dump(placed.model_dump()).encode()) > limits.YAML_BYTES:
            most = limits.YAML_BYTES // limits.MIB
            raise ResearchError(
                f"{path} would be over {most} MiB, and could not be read. Freeze it in parts."
            )
        try:
            write_atomically(provenance_path(path), json.dumps(plain(facts), indent=1).encode())
            write_atomically(path, content)
        except OSError as error:
            raise ResearchError(
                f"Cannot write {path}: {error.strerror}. Name another file with -o."
            ) from None


def is_frozen(path: Path) -> bool:
    if path.suffix.lower() == ".json":
        return False
    header = yamlfile.read(path, _Header)
    if (header.format or 0) > FORMAT:
        raise ResearchError(f"{path} has the newer format {header.format}. Upgrade research-harness.")
    return header.seal is not None


def provenance_path(path: Path) -> Path:
    return path.with_suffix(".provenance.json")


def provenance(path: Path, seal: str) -> dict[str, Any]:
    """Return the provenance beside a frozen file, if there is any. It is optional, and is not sealed."""
    with suppress(ResearchError):
        facts = parse_json(read_text(provenance_path(path)), path)
        return facts if isinstance(facts, dict) and facts.get("seal") == seal else {}
    return {}


def refuse_drift(path: Path, changes: Iterable[str]) -> None:
    if found := list(dict.fromkeys(changes)):
        lines = [*found[:20], *([f"and {len(found) - 20:,} more"] if found[20:] else [])]
        raise Drifted(
            "\n  ".join([f"Since {path} was frozen, this has changed:", *lines])
            + "\nUndo that, or freeze it again, which starts a new study."
        )
