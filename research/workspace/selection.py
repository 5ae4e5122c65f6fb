"""Selects the files of a folder that belong in its snapshot."""

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from research import limits
from research._util.text import some
from research.errors import Rejected, ResearchError
from research.workspace import git, outputs

_NEVER = re.compile(
    r"(^|/)(\.git|\.env|\.env\.(?!example$|sample$|template$)[^/]*|\.envrc|research-results"
    r"|[^/]*\.frozen\.(yaml|provenance\.json))(/|$)"
)
_CACHES = re.compile(r"(^|/)(__pycache__|\.(mypy|pytest|ruff)_cache|\.DS_Store)(/|$)")
_MARKS_FOLDER = re.compile(r"(.+/)(?:_runs/[^/]+/manifest\.json|pyvenv\.cfg)")
"""A file that shows its folder to hold results or a virtual environment, whatever that is called."""
_MARKS_BUILD = re.compile(
    r"(.+/)(?:CMakeCache\.txt|CACHEDIR\.TAG|\.ninja_log)"
    r"|((?:.+/)??(?:_?build[^/]*|target|out|obj)/)(?:lib(?:\.[^/]+)?/.+\.py|.+\.(?:o|class))"
)
"""A file that shows its folder to be the work of a build tool."""


class SelectedFiles(NamedTuple):
    files: dict[str, os.stat_result]
    untracked: frozenset[str]
    unseen: list[str]
    """The tracked files whose state on disk git was told to ignore, as in a sparse checkout."""


class _Listed(NamedTuple):
    tracked: list[str]
    others: list[str]
    unseen: list[str]


def select(root: Path, left_out: Collection[Path], *, builds: bool = True) -> SelectedFiles:
    """Select what git tracks or does not ignore or, outside a repository, what `.gitignore` does not ignore.

    Without `builds`, it leaves out the untracked folders that a build tool made.
    """
    # The hidden files of a home are its credentials and caches.
    hidden = Path.home().resolve().glob(".*") if Path.home().resolve().is_relative_to(root) else ()
    skipped = relative(root, [*left_out, *hidden, *outputs.known()])
    tracked, others, unseen = _listed_by_git(root) if _in_repository(root) else ([], _walk(root, skipped), [])
    if not builds:
        folders = tuple({match[1] or match[2] for path in others if (match := _MARKS_BUILD.fullmatch(path))})
        others = [path for path in others if not path.startswith(folders)]
    # A `prod.env` that nobody committed probably holds secrets.
    paths = tracked + [path for path in others if not path.endswith(".env")]
    # A folder that git lists may have become a link, and so lead to files elsewhere.
    is_linked = _in_folder(lambda folder: (root / folder).is_symlink())
    found: dict[str, os.stat_result] = {}
    for path in keep(paths, skipped):
        with suppress(FileNotFoundError, NotADirectoryError):
            status = os.lstat(f"{root}/{path}")
            is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
            if is_file and not is_linked(path):
                found[path] = status
    if sum(status.st_size for status in found.values()) > limits.WORKSPACE_BYTES:
        sizes: Counter[str] = Counter()
        for path, status in found.items():
            sizes[path.partition("/")[0]] += status.st_size
        raise _too_large(root, f"{limits.WORKSPACE_BYTES // limits.GIB} GiB", sizes)
    untracked = frozenset(found).difference(tracked) if tracked else frozenset()
    return SelectedFiles(found, untracked, keep(unseen, skipped))


def relative(root: Path, places: Iterable[Path]) -> frozenset[str]:
    return frozenset(p.relative_to(root).as_posix() for p in places if p.is_relative_to(root) and p != root)


def keep(paths: Iterable[str], skipped: Collection[str]) -> list[str]:
    paths = [path for path in paths if not _NEVER.search(path) and not _CACHES.search(path)]
    marked = {match[1] for path in paths if (match := _MARKS_FOLDER.fullmatch(path))}
    left_out = {*skipped, *(folder.rstrip("/") for folder in marked)}
    is_out = _in_folder(lambda folder: folder in left_out)
    return [path for path in paths if path not in left_out and not is_out(path)]


def _in_folder(matches: Callable[[str], bool]) -> Callable[[str], bool]:
    """Return a test of whether any folder above a path matches. Each folder is tested only once."""

    @cache
    def is_within(folder: str) -> bool:
        return bool(folder) and (is_within(folder.rpartition("/")[0]) or matches(folder))

    return lambda path: is_within(path.rpartition("/")[0])


def _in_repository(root: Path) -> bool:
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return False
    try:
        # A folder that its repository ignores would otherwise be empty.
        return not git.prefix(root) or not git.git(root, "check-ignore", ".", ok=1)
    except Rejected as error:
        raise _unlistable(root, error) from None


def _listed_by_git(root: Path) -> _Listed:
    try:
        entries = git.paths(git.git(root, "ls-files", "-z", "--stage", "-v"))
        others = git.paths(git.git(root, "ls-files", "-z", "--others", "--exclude-standard"))
    except Rejected as error:
        raise _unlistable(root, error) from None
    # An entry starts with a letter and a mode. S is skip-worktree, and lower case is assume-unchanged.
    tags = {entry.partition("\t")[2]: entry[:8] for entry in entries}
    nested = [path for path, tag in tags.items() if tag.endswith("160000")]
    unseen = [path for path, tag in tags.items() if tag[0] in "Ssh" and path not in nested]
    listed = _Listed(list(tags), others, unseen)
    for folder in [*nested, *(path.rstrip("/") for path in others if path.endswith("/"))]:
        if (root / folder / ".git").exists():
            inner = _listed_by_git(root / folder)
            listed.tracked.extend(f"{folder}/{path}" for path in inner.tracked)
            listed.others.extend(f"{folder}/{path}" for path in inner.others)
    _check_count(root, listed.tracked + listed.others)
    return listed


def _walk(root: Path, skipped: Collection[str]) -> list[str]:
    paths = list(islice(_descend(root, "", [], skipped), limits.WORKSPACE_FILES + 1))
    _check_count(root, paths)
    return paths


def _descend(
    root: Path, base: str, rules: list[tuple[str, GitIgnoreSpec]], skipped: Collection[str]
) -> Iterator[str]:
    folder = root / base
    if base and (folder / "pyvenv.cfg").exists():
        return
    if (ignore := folder / ".gitignore").is_file():
        lines = ignore.read_text("utf-8-sig", errors="replace").splitlines()
        rules = [(base, GitIgnoreSpec.from_lines(lines)), *rules]
    with os.scandir(folder) as scan:
        entries = list(scan)
    for entry in entries:
        path = base + entry.name
        suffix = "/" if entry.is_dir(follow_symlinks=False) else ""
        matches = (spec.check_file(path.removeprefix(top) + suffix).include for top, spec in rules)
        if path in skipped or _NEVER.search(path) or next((o for o in matches if o is not None), False):
            continue
        yield from _descend(root, path + "/", rules, skipped) if suffix else [path]


def _check_count(root: Path, paths: list[str]) -> None:
    if len(paths) > limits.WORKSPACE_FILES:
        counts = Counter(path.partition("/")[0] for path in paths)
        raise _too_large(root, f"{limits.WORKSPACE_FILES:,} files", counts)


def _too_large(root: Path, limit: str, weights: Counter[str]) -> ResearchError:
    largest = some(name for name, _ in weights.most_common(3))
    return ResearchError(
        f"The workspace {root} holds over {limit}, mostly in {largest}. "
        "Mount large folders with `data`, list them in .gitignore, or name a smaller `workspace`."
    )


def _unlistable(root: Path, error: Rejected) -> ResearchError:
    return ResearchError(f"git cannot list the files of {root}: {error}")
