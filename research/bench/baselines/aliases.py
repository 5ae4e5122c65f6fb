"""Keeps the `@names` of baselines and constraints, in a project file that is meant to be committed."""

import os
from pathlib import Path
from typing import Literal, TypeAlias

from filelock import FileLock

from research._util.base_model import digest
from research._util.files import write_atomically
from research._util.home import state_dir
from research.errors import ResearchError, UsageError
from research.spec import yamlfile
from research.spec.fields import Id, Name, Section, is_id

FILE = "research-registry.yaml"
Kind: TypeAlias = Literal["baseline", "constraints"]


class Registry(Section):
    baseline: dict[Id, Name] = {}
    constraints: dict[Id, Name] = {}


def read(root: Path) -> Registry:
    return yamlfile.read(root / FILE, Registry) if (root / FILE).exists() else Registry()


def plain_name(name: str) -> str:
    if not is_id(plain := name.removeprefix("@").lower()):
        raise UsageError(f"{name!r} is no name for the registry. Use kebab-case, such as @last-release.")
    return plain


def resolve(kind: Kind, reference: str | Path, root: Path) -> Path:
    """Return the path that an `@name` or a plain path stands for."""
    if not str(reference).startswith("@"):
        path = Path(reference).expanduser()
        return path if path.exists() else root / path
    known: dict[str, str] = getattr(read(root), kind)
    if (name := plain_name(str(reference))) not in known:
        names = ", ".join(f"@{each}" for each in known)
        hint = f"It has {names}." if known else "See `research registry add`."
        raise ResearchError(f"The registry has no {kind} called @{name}. {hint}")
    return root / known[name]


def assign(kind: Kind, name: str, target: Path | None, root: Path, *, replace: bool = False) -> None:
    """Point a name at the target, or remove the name if there is no target."""
    name = plain_name(name)
    with FileLock(state_dir("leases") / digest(os.fsdecode(root / FILE))):
        data = read(root).model_dump()
        if target is None:
            resolve(kind, f"@{name}", root)
            del data[kind][name]
        else:
            place = target.resolve()
            path = str(place.relative_to(root) if place.is_relative_to(root) else place)
            if data[kind].get(name, path) != path and not replace:
                raise ResearchError(
                    f"@{name} is {data[kind][name]} already. Pass --force to point it elsewhere."
                )
            data[kind][name] = path
        write_atomically(root / FILE, yamlfile.dump(data).encode())
