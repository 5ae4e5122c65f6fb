"""The mounts that bring an installed program, and no other files, into a sandbox."""

import hashlib
import os
import platform
import re
import shutil
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from research._util.base_model import digest
from research.coding.program import AgentProgram
from research.errors import ResearchError, UsageError

PLACE = "/opt/research-agent"
_BUNDLE = "codex-package.json"
_BUNDLE_PARTS = (_BUNDLE, "bin/codex*", "codex-path", "codex-resources")
_NPM_PLATFORM = {"x86_64": "linux-x64", "aarch64": "linux-arm64"}.get(platform.machine(), "other")


class Installation(NamedTuple):
    command: tuple[str, ...]
    mounts: dict[str, Path]

    def hash(self) -> str:
        hashes = {
            f"{place}/{file.relative_to(source)}": _hash(file, file.stat().st_size, file.stat().st_ctime_ns)
            for place, source in self.mounts.items()
            for file in (source.rglob("*") if source.is_dir() else [source])
            if file.is_file() and not file.is_symlink()
        }
        return digest(hashes)


@lru_cache(maxsize=4096)
def _hash(file: Path, *_version: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def find(program: AgentProgram, executable: str | Path | None) -> Installation:
    install = f"`npm install -g {program.package}`"
    found = shutil.which(Path(executable or program.executable).expanduser())
    if found is None and executable:
        raise UsageError(f"{executable} is no executable file. Give the path of {program.executable}.")
    if found is None:
        raise ResearchError(f"{program.executable} is not on the PATH. Install it with {install}.")
    path = Path(found).resolve()
    with path.open("rb") as file:
        start = file.readline(256)
    if not start.startswith((b"\x7fELF", b"#!")):
        raise ResearchError(
            f"{path} is no Linux program, so a sandbox cannot run it. Install it again with {install} "
            "or, on another system, give a Linux build as `executable`."
        )
    if re.match(rb"#!.*\bnode\b", start):
        return _script(path, program.executable)
    if path.parent.name == "bin" and (path.parent.parent / _BUNDLE).is_file():
        return _bundle(path.parent.parent, path.name)
    return Installation((f"{PLACE}/{program.executable}",), {f"{PLACE}/{program.executable}": path})


def _bundle(folder: Path, name: str) -> Installation:
    """Mount a bundle part by part, since it may have been unpacked into a folder that holds other things."""
    parts = [part for pattern in _BUNDLE_PARTS for part in sorted(folder.glob(pattern))]
    mounts = {f"{PLACE}/{part.relative_to(folder)}": part for part in [*parts, folder / "bin" / name]}
    return Installation((f"{PLACE}/bin/{name}",), mounts)


def _script(path: Path, name: str) -> Installation:
    """Mount a Node script, with its package only if that is in node_modules: another may be the user's home."""
    inside = re.match(r".*/node_modules/((?:@[^/]+/)?[^/]+)(?=/)", os.fspath(path))
    source, package = (Path(inside[0]), inside[1]) if inside else (path, name)
    mounts = {f"{PLACE}/node_modules/{package}": source}
    # npm puts a package's native part inside it or beside it.
    native = f"{package}-{_NPM_PLATFORM}"
    for folder in (source / "node_modules" / native, source.with_name(Path(native).name)) if inside else ():
        if bundle := next(folder.glob(f"vendor/*/{_BUNDLE}"), None):
            # The script only starts this, which needs neither node nor the image's libraries.
            return _bundle(bundle.parent.resolve(), name)
        if folder.is_dir() and not folder.is_relative_to(source):
            mounts[f"{PLACE}/node_modules/{native}"] = folder.resolve()
    if (node := shutil.which("node")) is None:
        raise ResearchError(f"{path} needs node, which is not on the PATH. Install Node.js.")
    script = Path(PLACE, "node_modules", package, path.relative_to(source))
    return Installation((f"{PLACE}/node", str(script)), mounts | {f"{PLACE}/node": Path(node).resolve()})
