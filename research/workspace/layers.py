"""An arm's files: a snapshot, and a layer made of its patch and its `files`."""

import codecs
import hashlib
import os
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from research._util.base_model import Frozen, digest
from research._util.files import scratch
from research.errors import Rejected
from research.workspace import git, trees
from research.workspace.snapshot import listing_of


class File(NamedTuple):
    kind: str
    content: bytes


class Workspace(Frozen):
    """A run's files, named by content. The layer lists only what really differs from the base."""

    base: str
    layer: str

    def entry(self, path: str) -> str:
        return trees.listing(self.layer).get(path) or trees.listing(self.base).get(path, trees.DELETED)

    def tree_with(self, path: str) -> str:
        return self.layer if path in trees.listing(self.layer) else self.base

    def file(self, path: str) -> File | None:
        return file_in(self.tree_with(path), path)

    def paths(self) -> list[str]:
        entries = {**trees.listing(self.base), **trees.listing(self.layer)}
        return sorted(path for path, entry in entries.items() if entry != trees.DELETED)

    def differences(self, other: "Workspace") -> list[str]:
        paths = {*trees.listing(self.layer), *trees.listing(other.layer)}
        paths |= trees.differences(self.base, other.base)
        return sorted(path for path in paths if self.entry(path) != other.entry(path))


def file_in(tree: str, path: str) -> File | None:
    entry = trees.listing(tree).get(path, trees.DELETED)
    return None if entry == trees.DELETED else File(entry.partition(":")[0], trees.read(tree, path))


def inside(path: str) -> str:
    """Return the normalised path, or raise `Rejected` if it does not name a file in the workspace."""
    plain = posixpath.normpath(path.replace("\\", "/"))
    parts = PurePosixPath(plain).parts
    if not parts or path.endswith("/"):
        raise Rejected(f"{path!r} names a folder, not a file")
    if plain.startswith(("/", "~/")) or parts[0] == ".." or re.match(r"[A-Za-z]:/", plain):
        raise Rejected(f"the path {path!r} leaves the workspace")
    if ".git" in parts:
        raise Rejected(f"the path {path!r} is inside .git, which runs do not get")
    if any(len(os.fsencode(part)) > 255 for part in parts):
        raise Rejected(f"the path {path!r} has a name longer than 255 bytes")
    return plain


def lay(base: str, *, files: Mapping[str, str], patch: bytes | None = None, prefix: str = "") -> Workspace:
    return over(Workspace(base=base, layer=_store(base, {})), files=files, patch=patch, prefix=prefix)


def over(
    below: Workspace, *, files: Mapping[str, str], patch: bytes | None = None, prefix: str = ""
) -> Workspace:
    """Apply a patch and then files. `prefix` is the workspace's folder in its repository, as in a patch's paths."""
    if patch is None and not files:
        return below
    layer = below.layer
    if patch is not None:
        key = ["patch", below, hashlib.sha256(patch).hexdigest(), prefix]
        layer = trees.remembered(key, lambda: patched(below, patch, prefix).layer)
    contents = {name: text.encode() for name, text in files.items()}
    return changed(Workspace(base=below.base, layer=layer), contents)


def patched(workspace: Workspace, patch: bytes, prefix: str = "") -> Workspace:
    return with_files(workspace, _apply_as_saved(workspace, patch, prefix))


def changed(workspace: Workspace, contents: Mapping[str, bytes]) -> Workspace:
    """Return the workspace with these file contents. An executable stays executable."""
    kinds = {name: workspace.entry(inside(name)).partition(":")[0] for name in contents}
    files = {inside(n): File("exec" if kinds[n] == "exec" else "file", data) for n, data in contents.items()}
    return with_files(workspace, files)


def replaced(data: bytes, old: bytes, new: bytes) -> bytes:
    """Replace the one occurrence of `old`, and keep all other bytes. A model sees CRLF as LF, and writes LF."""

    def crlf(text: bytes) -> bytes:
        return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")

    if 0 < data.count(b"\r\n") == data.count(b"\n") or old not in data:
        old, new = crlf(old), crlf(new)
    if (at := data.find(old)) < 0:
        raise Rejected("The file does not contain `old`. Read it again, and copy the text with its spaces.")
    if data.find(old, at + 1) >= 0:
        raise Rejected("The file contains `old` more than once. Include more of the text around it.")
    return data[:at] + new + data[at + len(old) :]


def with_files(workspace: Workspace, files: Mapping[str, File | None]) -> Workspace:
    if not files:
        return workspace
    before = {path: file_in(workspace.layer, path) for path in trees.listing(workspace.layer)}
    return Workspace(base=workspace.base, layer=_store(workspace.base, before | dict(files)))


def copy_to(workspace: Workspace, folder: Path) -> None:
    for path in workspace.paths():
        trees.copy(trees.folder(workspace.tree_with(path)) / path, folder / path)


def readable(workspace: Workspace, work: Path) -> Path:
    """Return a folder that shows the workspace. It shares files with the cache, so nothing may write to it."""
    if not trees.listing(workspace.layer):
        return trees.folder(workspace.base)
    if not (folder := work / digest(workspace)).exists():
        folder.mkdir()
        for path in workspace.paths():
            tree = workspace.tree_with(path)
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            os.link(trees.folder(tree) / path, folder / path, follow_symlinks=False)
    return folder


@lru_cache(maxsize=8)
def _folders(tree: str) -> frozenset[str]:
    return frozenset(folder for path in trees.listing(tree) for folder in parents(path))


def parents(path: str) -> list[str]:
    return [path[: match.start()] for match in re.finditer("/", path)]


def _check_place(base: str, path: str, changes: Mapping[str, File | None]) -> None:
    if path in _folders(base):
        raise Rejected(f"{path!r} is a folder in the workspace")
    for parent in parents(path):
        entry = trees.listing(base).get(parent, "")
        if entry.startswith("link"):
            raise Rejected(
                f"the path {path!r} goes through the link {parent!r}, which may leave the workspace"
            )
        if entry or changes.get(parent):
            raise Rejected(f"the path {path!r} goes through {parent!r}, which is a file")


def _store(base: str, changes: Mapping[str, File | None]) -> str:
    entries = {}
    for path, file in changes.items():
        _check_place(base, path, changes)
        entry = trees.describe(*file) if file else trees.DELETED
        if entry != trees.listing(base).get(path, trees.DELETED):
            entries[path] = entry
    kept = {path: file for path, file in changes.items() if file}
    return trees.store(entries, lambda path, place: trees.put(place, *kept[path]))


def _apply_as_saved(workspace: Workspace, patch: bytes, prefix: str) -> dict[str, File | None]:
    """Apply a patch that an editor may have saved with other line ends, to files that may have CRLF."""
    saved = patch.removeprefix(codecs.BOM_UTF8).removesuffix(b"\n") + b"\n"
    plain = saved.replace(b"\r\n", b"\n")
    # Git never ends its own header lines with CRLF.
    first, second = (plain, saved) if re.search(rb"(?m)^\+\+\+ .*\r$", saved) else (saved, plain)
    if first != second:
        with suppress(Rejected):
            return _apply(workspace, first, prefix)
    return _apply(workspace, second, prefix)


def _apply(workspace: Workspace, patch: bytes, prefix: str) -> dict[str, File | None]:
    """Let git apply the patch to copies of only the files that it names."""
    with scratch() as work:
        plain = git.outside_any_repository(work)
        named: set[str] = set()
        for direction in ((), ("--reverse",)):  # Only the reverse names the source of a rename.
            counts = git.git(work, "apply", "--numstat", "-z", *direction, stdin=patch, env=plain)
            named |= {inside(row.split("\t", 2)[2]) for row in git.paths(counts)}
        top = prefix if all(path.startswith(prefix) for path in named) else ""
        paths = [path.removeprefix(top) for path in named]
        for path in paths:
            _check_place(workspace.base, path, {})
            if file := workspace.file(path):
                trees.put(work / top / path, *file)
        git.git(work, "apply", "--whitespace=nowarn", stdin=patch, env=plain)
        found = listing_of(work / top)
        result: dict[str, File | None] = dict.fromkeys(paths)
        for path, entry in found.items():
            place = work / top / path
            kind = entry.partition(":")[0]
            result[path] = File(kind, os.fsencode(place.readlink()) if kind == "link" else place.read_bytes())
        return result
