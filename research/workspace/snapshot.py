"""Trees made from a working folder or from a commit."""

import json
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from research._util.files import scratch, write_atomically
from research._util.home import cache_note
from research.errors import Rejected, ResearchError
from research.workspace import git, selection, trees
from research.workspace.data import SETTLED_NS
from research.workspace.submodules import Repository, submodules

_FULL_INDEX = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "index.sparse=false")


class _Edited(Exception):
    """A file changed between hashing and copying."""


class Snapshot(NamedTuple):
    tree: str
    untracked: frozenset[str]


def snapshot(
    root: Path, left_out: Collection[Path] = (), *, builds: bool = True, hidden_edits: bool = True
) -> Snapshot:
    """Snapshot the folder as it is now, with the files that a sparse checkout lacks.

    Without `builds`, it lacks the untracked folders that a build tool made. Without `hidden_edits`, a file
    whose edits git was told to ignore is as git has it.
    """
    for _ in range(3):
        try:
            chosen = selection.select(root, left_out, builds=builds)
            tree = _copied(root, chosen.files)
            wanted = [path for path in chosen.unseen if not hidden_edits or path not in chosen.files]
            return Snapshot(_with_staged(tree, root, wanted) if wanted else tree, chosen.untracked)
        except _Edited as error:
            edited = str(error)
        except PermissionError as error:
            raise ResearchError(
                f"Cannot read {error.filename}. Make it readable, or list it in .gitignore."
            ) from None
    raise ResearchError(f"{edited} keeps changing while the workspace is copied. List it in .gitignore.")


def _copied(root: Path, statuses: Mapping[str, os.stat_result]) -> str:
    """Return the tree of these files. Only those that changed since the last snapshot are read."""
    note = cache_note(["snapshot", str(root)])
    last = json.loads(note.read_bytes()) if note.exists() else {"tree": None, "files": {}}
    settled = time.time_ns() - SETTLED_NS
    files: dict[str, list[str]] = {}
    for path, status in statuses.items():
        stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        old_stamp, entry = last["files"].get(path, ("", ""))
        try:
            entry = entry if stamp == old_stamp else trees.describe_file(root / path, status.st_mode)
        except FileNotFoundError:
            raise _Edited(root / path) from None
        files[path] = [stamp if status.st_ctime_ns < settled else "", entry]

    previous = trees.folder(last["tree"]) if last["tree"] else None

    def write(path: str, place: Path) -> None:
        place.parent.mkdir(parents=True, exist_ok=True)
        entry = files[path][1]
        if previous and last["files"].get(path, ("", ""))[1] == entry:
            with suppress(OSError):
                return os.link(previous / path, place, follow_symlinks=False)
        with suppress(FileNotFoundError):
            trees.copy(root / path, place)
            if trees.describe_file(place, place.lstat().st_mode) == entry:
                return None
        raise _Edited(root / path)

    tree = trees.store({path: entry for path, (_, entry) in files.items()}, write)
    if (state := {"tree": tree, "files": files}) != last:
        write_atomically(note, json.dumps(state).encode())
    return tree


def _with_staged(tree: str, root: Path, paths: Collection[str]) -> str:
    """Return the tree with these files as git's index has them."""
    prefix, wanted = git.prefix(root), set(paths)
    listed = git.paths(git.git(root, "ls-files", "-z", "--stage", "--full-name"))
    entries = [entry for entry in listed if entry.partition("\t")[2].removeprefix(prefix) in wanted]

    def make() -> str:
        with scratch() as work:
            top, index = git.top(root), {"GIT_INDEX_FILE": str(work / "index")}
            rows = b"".join(os.fsencode(entry) + b"\0" for entry in entries)
            git.git(top, *_FULL_INDEX, "update-index", "-z", "--index-info", stdin=rows, env=index)
            git.git(top, *_FULL_INDEX, "checkout-index", "--all", f"--prefix={work}/files/", env=index)
            staged = tree_of(work / "files" / prefix)
        return trees.compose({path: source for source in (tree, staged) for path in trees.listing(source)})

    return trees.remembered(["staged", tree, prefix, entries], make)


def snapshot_commit(root: Path, commit: str, left_out: Collection[Path] = ()) -> str:
    """Snapshot the folder as it was in a commit, with those of its submodules whose files are at hand."""
    skipped = selection.relative(root, left_out)
    prefix = git.prefix(root)
    present = [
        (path, pinned, source) for path, pinned, source in submodules(root, commit, left_out) if source
    ]

    def make() -> str:
        with scratch() as work:
            for path, pinned, repository in [("", commit, Repository(git.top(root))), *present]:
                _check_out(repository, pinned, work / "files" / path, work)
            source = work / "files" / prefix
            if not source.is_dir():
                raise Rejected(f"commit {commit[:12]} has no folder {prefix}")
            return tree_of(source, lambda found: selection.keep(found, skipped))

    return trees.remembered(["commit", commit, prefix, sorted(skipped), [path for path, *_ in present]], make)


def _check_out(repository: Repository, commit: str, target: Path, work: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    index = {"GIT_INDEX_FILE": str(work / f"index-{commit}")}
    repository.git(*_FULL_INDEX, "read-tree", commit, env=index)
    repository.git(*_FULL_INDEX, "checkout-index", "--all", f"--prefix={target}/", env=index)


def tree_of(folder: Path, choose: Callable[[Iterable[str]], Iterable[str]] = list) -> str:
    """Return the tree of a folder that the harness itself has filled."""
    found = listing_of(folder)
    entries = {path: found[path] for path in choose(found)}
    return trees.store(entries, lambda path, place: trees.copy(folder / path, place))


def listing_of(root: Path) -> Mapping[str, str]:
    found = {}
    for parent, folders, names in os.walk(root):
        for place in (Path(parent, name) for name in (*folders, *names)):
            if not stat.S_ISDIR(mode := place.lstat().st_mode):
                found[place.relative_to(root).as_posix()] = trees.describe_file(place, mode)
    return found
