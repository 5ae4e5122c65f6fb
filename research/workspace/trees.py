"""The cache of trees: folders that never change, each named by the hash of its listing.

A snapshot is a tree. So is a layer: the files that an arm changes, whose listing also names what it deletes.
"""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

from research._util.base_model import digest
from research._util.files import scratch, write_atomically
from research._util.home import cache_note, state_dir

Listing: TypeAlias = Mapping[str, str]
"""Maps each path to `kind:sha256`, where the kind is `file`, `exec` or `link`, or to `DELETED`."""
DELETED = "deleted"
UNPRIVILEGED = 65534
"""Under root, sandboxed commands run as this user, who must own the files that they are to change."""
MTIME = 946_684_800
"""A tree's files have this time unless it dates them, so that what a build tool does never depends on the host."""


def kind_of(mode: int) -> str:
    return "link" if stat.S_ISLNK(mode) else "exec" if mode & stat.S_IXUSR else "file"


def describe(kind: str, content: bytes) -> str:
    return f"{kind}:{hashlib.sha256(content).hexdigest()}"


def describe_file(path: Path, mode: int) -> str:
    if stat.S_ISLNK(mode):
        return describe("link", os.fsencode(path.readlink()))
    with path.open("rb") as file:
        return f"{kind_of(mode)}:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def location(tree: str) -> Path:
    return state_dir("cache", "trees") / tree


def folder(tree: str) -> Path:
    return location(tree) / "files"


@lru_cache(maxsize=256)
def listing(tree: str) -> Listing:
    entries: Listing = json.loads((location(tree) / "listing.json").read_bytes())
    return entries


def differences(one: str, other: str) -> set[str]:
    return set() if one == other else {path for path, _ in listing(one).items() ^ listing(other).items()}


@lru_cache(maxsize=16)
def dates(tree: str) -> Mapping[str, int]:
    """Return the time of each file whose time is not `MTIME`."""
    note = location(tree) / "dates.json"
    return json.loads(note.read_bytes()) if note.exists() else {}


def read(tree: str, path: str) -> bytes:
    """Return a file's content or a link's target. Links are never followed, since they may point at the host."""
    place = folder(tree) / path
    return os.fsencode(place.readlink()) if place.is_symlink() else place.read_bytes()


def put(place: Path, kind: str, content: bytes) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    if kind == "link":
        place.symlink_to(os.fsdecode(content))
    else:
        place.write_bytes(content)
        place.chmod(0o755 if kind == "exec" else 0o644)


def copy(source: Path, place: Path) -> None:
    """Copy a file or a link, without holding it in memory. Of its mode, only the executable bit counts."""
    place.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, place, follow_symlinks=False)
    if (kind := kind_of(source.lstat().st_mode)) != "link":
        place.chmod(0o755 if kind == "exec" else 0o644)


def touch(tree: str) -> bool:
    """Mark a tree as in use, if it is there."""
    with suppress(FileNotFoundError):
        os.utime(location(tree))
        return True
    return False


def store(
    entries: Listing, write: Callable[[str, Path], None], times: Mapping[str, int] | None = None
) -> str:
    """Make the tree with this listing unless it exists, calling `write(path, place)` for each file."""
    times = times or {}
    tree = digest([entries, times] if times else entries)
    if touch(tree):
        return tree
    with scratch() as work:
        files = work / "tree" / "files"
        files.mkdir(parents=True)
        for path, entry in entries.items():
            if entry != DELETED:
                write(path, files / path)
        give_to_sandbox_user(files, lambda path: times.get(path.removeprefix(f"{files}/"), MTIME))
        if times:
            (work / "tree" / "dates.json").write_text(json.dumps(times))
        (work / "tree" / "listing.json").write_text(json.dumps(entries))
        try:
            (work / "tree").rename(location(tree))
        except OSError:
            if not touch(tree):  # Otherwise another process made the same tree first.
                raise
    return tree


def compose(sources: Mapping[str, str], times: Mapping[str, int] | None = None) -> str:
    """Return the tree that takes each path from the tree that `sources` names for it."""

    def write(path: str, place: Path) -> None:
        source = sources[path]
        if dates(source).get(path) == (times or {}).get(path):  # Hard links share their time.
            place.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):
                return os.link(folder(source) / path, place, follow_symlinks=False)
        return copy(folder(source) / path, place)

    return store({path: listing(tree)[path] for path, tree in sources.items()}, write, times)


def give_to_sandbox_user(root: Path, mtime: Callable[[str], int] | None = None) -> None:
    """Give a folder's contents to the user that sandboxed commands run as."""
    is_root = os.geteuid() == 0
    for parent, folders, names in os.walk(root):
        os.chmod(parent, 0o755)  # noqa: PTH101
        for path in (parent, *(f"{parent}/{name}" for name in (*folders, *names))):
            if is_root:
                os.lchown(path, UNPRIVILEGED, UNPRIVILEGED)
            if mtime is not None:
                os.utime(path, (mtime(path),) * 2, follow_symlinks=False)


def remembered(key: object, make: Callable[[], str]) -> str:
    """Return the tree that `make` gave for this key before, or else call `make` and cache its tree."""
    note = cache_note(key)
    if note.exists() and touch(tree := note.read_text()):
        os.utime(note)
        return tree
    tree = make()
    write_atomically(note, tree.encode())
    return tree


def in_pieces(tree: str, size: int) -> Iterator[list[tuple[str, bytes]]]:
    """Yield each distinct content once, by its hash, in messages of about this many bytes."""
    paths = {entry.partition(":")[2]: path for path, entry in listing(tree).items() if entry != DELETED}
    message: list[tuple[str, bytes]] = []
    total = 0
    for content_hash, path in paths.items():
        for piece in read_pieces(tree, path, size):
            message.append((content_hash, piece))
            total += len(piece)
            if total >= size:
                yield message
                message, total = [], 0
    if message:
        yield message


def read_pieces(tree: str, path: str, size: int) -> Iterator[bytes]:
    """Yield a file's content in at least one piece."""
    place = folder(tree) / path
    if place.lstat().st_size <= size or place.is_symlink():
        yield read(tree, path)
        return
    with place.open("rb") as file:
        yield from iter(lambda: file.read(size), b"")
