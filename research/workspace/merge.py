"""Three-way merges of workspaces, outside the user's repository."""

import os
from collections.abc import Collection
from pathlib import Path

from research._util.files import scratch
from research._util.text import some
from research.errors import Rejected
from research.workspace import git, layers, trees
from research.workspace.layers import Workspace
from research.workspace.snapshot import tree_of


def merged(ours: Workspace, *, base: str, theirs: str) -> str:
    """Return the tree that is `ours` with the changes from `base` to `theirs`. A conflict raises `Rejected`."""
    return trees.remembered(["merge", ours, base, theirs], lambda: _merged(ours, base, theirs))


def _merged(ours: Workspace, base: str, theirs: str) -> str:
    before, after = trees.listing(base), trees.listing(theirs)
    paths, source = trees.differences(base, theirs), theirs
    contested = [
        p for p in paths if ours.entry(p) not in (before.get(p, trees.DELETED), after.get(p, trees.DELETED))
    ]
    if any(ours.entry(path) == trees.DELETED for path in contested):
        paths |= {path for path in ours.paths() if path not in before}  # One may be its new name.
    if contested:
        source = _by_git(ours, base, theirs, paths)
    sources = {path: ours.tree_with(path) for path in ours.paths() if path not in paths}
    sources |= {path: source for path in paths if path in trees.listing(source)}
    if blocked := {folder for path in sources for folder in layers.parents(path) if folder in sources}:
        raise _conflict(blocked)
    return trees.compose(sources)


def _by_git(ours: Workspace, base: str, theirs: str, paths: Collection[str]) -> str:
    """Merge only these paths with git, and return their tree."""
    own = trees.compose({path: ours.tree_with(path) for path in paths if ours.entry(path) != trees.DELETED})
    with scratch() as work:
        env = git.outside_any_repository(work) | {"GIT_DIR": str(work / "git")}
        git.git(work, "init", "--bare", "--template=", env=env)
        trees.put(work / "git/info/attributes", "file", b"* -text -filter -ident -working-tree-encoding\n")

        def run(folder: Path, *arguments: str, stdin: bytes = b"", ok: int = 0) -> bytes:
            return git.git(folder, *arguments, stdin=stdin, ok=ok, env=env | {"GIT_WORK_TREE": str(folder)})

        def stored(tree: str) -> str:
            names = b"".join(os.fsencode(path) + b"\0" for path in paths if path in trees.listing(tree))
            (work / "git/index").unlink(missing_ok=True)
            run(trees.folder(tree), "update-index", "--add", "-z", "--stdin", stdin=names)
            return run(work, "write-tree").decode().strip()

        old, other, new = map(stored, (base, theirs, own))
        (files := work / "files").mkdir()
        run(files, "checkout-index", "--all", "--index")
        run(files, "-c", "merge.directoryRenames=false", "merge-recursive", old, "--", new, other, ok=1)
        if unmerged := git.paths(run(files, "ls-files", "-z", "--unmerged")):
            raise _conflict({entry.partition("\t")[2] for entry in unmerged})
        return tree_of(files)


def _conflict(paths: Collection[str]) -> Rejected:
    return Rejected(f"it conflicts with the baseline in {some(sorted(paths))}; rebase it")
