"""Finds the submodules of a commit, and the repositories on this machine that hold their files."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from research.errors import Rejected
from research.workspace import git, selection


class Repository(NamedTuple):
    folder: Path
    is_checkout: bool = True
    """False for a git folder under `modules/`, whose work tree may have moved or be gone."""

    def git(self, *arguments: str, ok: int = 0, env: dict[str, str] | None = None) -> bytes:
        place = () if self.is_checkout else ("--git-dir=.", "--work-tree=.")
        return git.git(self.folder, *place, *arguments, ok=ok, env=env)

    def has(self, commit: str) -> bool:
        return bool(self.git("rev-parse", "--quiet", "--verify", f"{commit}^{{commit}}", ok=1))


class Submodule(NamedTuple):
    path: str
    """The path from the top of the outermost repository."""
    commit: str
    source: Repository | None
    """The repository that has the commit, or `None` if snapshots lack this submodule."""


def submodules(root: Path, commit: str | None, left_out: Collection[Path]) -> list[Submodule]:
    """Return the workspace's submodules, nested ones too, in a commit or else in the working tree."""
    prefix, skipped = git.prefix(root), selection.relative(root, left_out)

    def is_wanted(path: str) -> bool:
        return path.startswith(prefix) and bool(selection.keep([path.removeprefix(prefix)], skipped))

    return list(_within(Repository(git.top(root)), commit, "", is_wanted))


def require_same_absent(root: Path, left_out: Collection[Path], old: str | None, new: str | None) -> None:
    """Raise `Rejected` if two commits differ in a submodule whose files are absent. `None` is the working tree."""
    if old == new:
        return
    before, after = (
        {(each.path, each.commit) for each in submodules(root, commit, left_out) if not each.source}
        for commit in (old, new)
    )
    if before != after:
        path, _ = pin = min(before ^ after)
        commit = old if pin in before else new
        where = f" with commit {commit[:12]} checked out" if commit else ""
        raise Rejected(
            f"the arms differ in the submodule {path}, which is not checked out; "
            f"run `git submodule update --init --recursive`{where}"
        )


def _within(
    repository: Repository, commit: str | None, base: str, is_wanted: Callable[[str], bool]
) -> Iterator[Submodule]:
    for name, pinned in _pins(repository, commit).items():
        if not is_wanted(path := base + name):
            continue
        checkout = Repository(repository.folder / name)
        is_checked_out = repository.is_checkout and (checkout.folder / ".git").exists()
        source = None
        if is_checked_out and (not commit or checkout.has(pinned)):
            source = checkout
        # One that the working tree has but did not check out stays absent from commits too.
        elif commit and (is_checked_out or not repository.is_checkout or name not in _pins(repository, None)):
            source = _stored(repository, commit, name, pinned)
        if is_checked_out and not source:
            raise Rejected(
                f"the submodule {path} lacks commit {pinned[:12]}; run `git fetch origin {pinned}` in it"
            )
        yield Submodule(path, pinned, source)
        if source:
            yield from _within(source, pinned if commit else None, f"{path}/", is_wanted)


def _pins(repository: Repository, commit: str | None) -> dict[str, str]:
    """Return the commit of each submodule by its path, as a commit or else the index has them."""
    listing = ("ls-tree", "-rdz", commit) if commit else ("ls-files", "-z", "--stage")
    rows = (row.partition("\t") for row in git.paths(repository.git(*listing)) if row.startswith("160000"))
    return {path: details.split()[2 if commit else 1] for details, _, path in rows}


def _stored(repository: Repository, commit: str, path: str, pinned: str) -> Repository | None:
    """Return the git folder that git keeps under the name in the commit's .gitmodules, if it has `pinned`."""
    query = ("config", "-z", "--blob", f"{commit}:.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    for key, _, value in (row.partition("\n") for row in git.paths(repository.git(*query, ok=1))):
        name = key.removeprefix("submodule.").removesuffix(".path")
        if value == path and ".." not in name.split("/"):  # Git ignores such a name too.
            folder = os.fsdecode(repository.git("rev-parse", "--git-path", f"modules/{name}")).rstrip("\n")
            stored = Repository(repository.folder / folder, is_checkout=False)
            if (stored.folder / "HEAD").exists() and stored.has(pinned):
                return stored
    return None
