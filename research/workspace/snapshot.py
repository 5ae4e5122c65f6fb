"""Trees made from a working folder or from a commit."""

import json
import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from research.errors import Rejected, ResearchError
from research.files import scratch, write_atomically
from research.frozen import digest
from research.home import state_dir
from research.workspace import git, selection, trees

_MAKEFILE = re.compile(r"(^|/)(GNUm|M|m)akefile$")
_SETTLED_NS = 2 * 10**9
"""A file changed more recently could change again without its times showing it."""


class _Edited(Exception):
    """A file changed between hashing and copying."""


def snapshot(root: Path, left_out: Collection[Path] = ()) -> str:
    """The folder as it is now. Only files that changed since the last snapshot are read."""
    for _ in range(3):
        try:
            return _snapshot(root, left_out)
        except _Edited as error:
            restless = str(error)
        except PermissionError as error:
            raise ResearchError(
                f"Cannot read {error.filename}. Make it readable, or list it in .gitignore."
            ) from None
    raise ResearchError(f"{restless} keeps changing while the workspace is copied. List it in .gitignore.")


def _snapshot(root: Path, left_out: Collection[Path]) -> str:
    note = state_dir("cache", "notes") / digest(["folder", str(root)])
    last = json.loads(note.read_bytes()) if note.exists() else {"tree": None, "files": {}, "aged": []}
    settled = time.time_ns() - _SETTLED_NS
    files: dict[str, list[str]] = {}
    chosen = selection.select(root, left_out)
    # Among equally old files, make would take a stale build output for a current one.
    aged = chosen.untracked if any(_MAKEFILE.search(path) for path in chosen.files) else frozenset()
    for path, status in chosen.files.items():
        stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        old_stamp, entry = last["files"].get(path, ("", ""))
        try:
            entry = entry if stamp == old_stamp else trees.describe_file(root / path, status.st_mode)
        except FileNotFoundError:
            raise _Edited(root / path) from None
        files[path] = [stamp if status.st_ctime_ns < settled else "", entry]

    previous = trees.folder(last["tree"]) if last["tree"] else None
    redated = aged.symmetric_difference(last["aged"])

    def write(path: str, place: Path) -> None:
        place.parent.mkdir(parents=True, exist_ok=True)
        entry = files[path][1]
        if previous and last["files"].get(path, ("", ""))[1] == entry and path not in redated:
            with suppress(OSError):
                return os.link(previous / path, place, follow_symlinks=False)
        with suppress(FileNotFoundError):
            if _copy(root / path, place) == entry:
                return None
        raise _Edited(root / path)

    tree = trees.store({path: entry for path, (_, entry) in files.items()}, write, aged)
    if (state := {"tree": tree, "files": files, "aged": sorted(aged)}) != last:
        write_atomically(note, json.dumps(state).encode())
    return tree


def _copy(source: Path, place: Path) -> str:
    mode = source.lstat().st_mode
    shutil.copyfile(source, place, follow_symlinks=False)
    if not stat.S_ISLNK(mode):
        place.chmod(0o755 if trees.kind_of(mode) == "exec" else 0o644)
    return trees.describe_file(place, mode)


def snapshot_commit(root: Path, commit: str, left_out: Collection[Path] = ()) -> str:
    """The folder as it was in a commit, with the submodules that are checked out now."""
    skipped = selection.relative(root, left_out)
    prefix = git.prefix(root)

    def make() -> str:
        with scratch() as work:
            top = Path(git.line(root, "rev-parse", "--show-toplevel"))
            _check_out(top, commit, work / "files", work)
            source = work / "files" / prefix
            if not source.is_dir():
                raise Rejected(f"commit {commit[:12]} has no folder {prefix}")
            found = listing_of(source)

            def write(path: str, place: Path) -> None:
                place.parent.mkdir(parents=True, exist_ok=True)
                _copy(source / path, place)

            return trees.store({path: found[path] for path in selection.keep(found, skipped)}, write)

    return trees.remembered(["commit", commit, prefix, sorted(skipped)], make)


def _check_out(repository: Path, commit: str, target: Path, work: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    index = {"GIT_INDEX_FILE": str(work / f"index-{commit}")}
    plain = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
    git.git(repository, *plain, "read-tree", commit, env=index)
    git.git(repository, *plain, "checkout-index", "--all", f"--prefix={target}/", env=index)
    for entry in git.paths(git.git(repository, *plain, "ls-files", "-z", "--stage", env=index)):
        details, _, path = entry.partition("\t")
        mode, pinned, _ = details.split()
        if mode == "160000" and (repository / path / ".git").exists():
            _check_out(repository / path, pinned, target / path, work)


def listing_of(root: Path) -> Mapping[str, str]:
    found = {}
    for parent, folders, names in os.walk(root):
        for place in (Path(parent, name) for name in (*folders, *names)):
            if not stat.S_ISDIR(mode := place.lstat().st_mode):
                found[place.relative_to(root).as_posix()] = trees.describe_file(place, mode)
    return found
