"""Stores a task's files by content, and packs them for a sandbox."""

import io
import os
import shutil
import stat
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pathspec import GitIgnoreSpec

from research import limits
from research.errors import MalformedInput, ResearchError
from research.workspace import trees

IGNORE = ".harborignore"
_EMPTY_FOLDER = trees.describe("folder", b"")


def snapshot(root: Path, *, keep_links: str = "environment/") -> str:
    """Store a folder, and return its tree. Links below `keep_links` stay links, and the others are followed."""
    try:
        found = dict(_walk(root, keep_links))
        entries = {
            path: _EMPTY_FOLDER if stat.S_ISDIR(mode) else trees.describe_file(source, mode)
            for path, (source, mode) in sorted(found.items())
        }

        def write(path: str, place: Path) -> None:
            source, mode = found[path]
            (place if stat.S_ISDIR(mode) else place.parent).mkdir(parents=True, exist_ok=True)
            if not stat.S_ISDIR(mode):
                shutil.copyfile(source, place, follow_symlinks=False)
                if not stat.S_ISLNK(mode):
                    place.chmod(0o755 if trees.kind_of(mode) == "exec" else 0o644)
                if trees.describe_file(place, mode) != entries[path]:
                    raise ResearchError(f"{source} changed while it was read. Try again.")

        return trees.store(entries, write)
    except OSError as error:
        raise MalformedInput(f"Cannot read {error.filename or root}: {error.strerror}.") from None


def _walk(root: Path, keep_links: str) -> Iterator[tuple[str, tuple[Path, int]]]:
    top = root.resolve()
    waiting, files, size = [("", top)], 0, 0
    while waiting:
        prefix, folder = waiting.pop()
        # A repository's own records differ between two clones of it.
        sources = [source for source in folder.iterdir() if prefix or source.name != ".git"]
        if prefix and not sources:
            yield prefix[:-1], (folder, stat.S_IFDIR)
        for source in sources:
            path, real = prefix + source.name, source
            if source.is_symlink() and not path.startswith(keep_links):
                real = Path(os.path.realpath(source))
                if not real.is_relative_to(top) or not real.exists():
                    raise MalformedInput(
                        f"{root / path} links to nothing in {root}. Put a copy in its place."
                    )
            status = real.lstat()
            files, size = files + 1, size + status.st_size
            if (
                files > limits.WORKSPACE_FILES
                or size > limits.WORKSPACE_BYTES
                or path.count("/") > limits.NESTING
            ):
                raise MalformedInput(
                    f"{root} has over {limits.WORKSPACE_FILES:,} files, {limits.WORKSPACE_BYTES // limits.GIB} GiB "
                    f"or {limits.NESTING} levels. Look for a link that loops, or move data into an image."
                )
            if stat.S_ISDIR(status.st_mode):
                waiting.append((f"{path}/", real))
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield path, (real, status.st_mode)
            else:
                raise MalformedInput(f"{root / path} is no file, folder or link. Remove it.")


def below(tree: str, folder: str) -> dict[str, str]:
    """Return a folder's entries, by their paths in it."""
    prefix = f"{folder}/"
    return {
        path[len(prefix) :]: entry for path, entry in trees.listing(tree).items() if path.startswith(prefix)
    }


def placed(tree: str, folders: Iterable[str], place: str, *, filtered: bool = True) -> dict[str, str]:
    """Map each file's place in a sandbox to its path in the tree. A later folder overrides an earlier one."""
    return {
        f"{place.rstrip('/')}/{path}": f"{folder}/{path}"
        for folder in folders
        for path in (_not_ignored(tree, folder) if filtered else below(tree, folder))
    }


def _not_ignored(tree: str, folder: str) -> Iterator[str]:
    paths = below(tree, folder)
    rules = {
        path.removesuffix(IGNORE): GitIgnoreSpec.from_lines(
            trees.read(tree, f"{folder}/{path}").decode("utf-8-sig", errors="replace").splitlines()
        )
        for path in sorted(paths, key=len)
        if Path(path).name == IGNORE
    }

    def is_ignored(path: str) -> bool:
        """True if the nearest ignore file with a matching rule ignores the path."""
        votes = [
            rule.check_file(path[len(top) :]).include for top, rule in rules.items() if path.startswith(top)
        ]
        return next((vote for vote in reversed(votes) if vote is not None), False)

    for path in paths:
        parents = (f"{parent}/" for parent in Path(path).parents[:-1])
        if not rules or not (Path(path).name == IGNORE or any(map(is_ignored, (*parents, path)))):
            yield path


def pack(tree: str, places: Mapping[str, str], written: Mapping[str, bytes] | None = None) -> bytes:
    """Return an archive of the tree's files and the `written` ones, to unpack at the root."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        items = [
            (place, kind, b"" if kind == "folder" else trees.read(tree, path))
            for place, path in places.items()
            for kind in [trees.listing(tree)[path].partition(":")[0]]
        ]
        items += [(place, "file", data) for place, data in (written or {}).items()]
        for place, kind, content in items:
            member = tarfile.TarInfo(place.lstrip("/"))
            is_entry = place in ("/tests/test.sh", "/solution/solve.sh")
            member.mode, member.mtime = 0o644 if kind == "file" and not is_entry else 0o755, trees.MTIME
            if kind == "link":
                member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(content)
            elif kind == "folder":
                member.type = tarfile.DIRTYPE
            else:
                member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
