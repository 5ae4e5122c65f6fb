"""File times for a run, chosen so that a build tool remakes the same outputs in every arm.

Most tools remake an output that is older than its source. So what looks like an output is dated before the
rest, and a file that any arm changes is dated last in all of them, the baseline too. An output that nothing here
recognises is then still remade in both arms or in neither.
"""

import re
from collections.abc import Collection

from research.workspace import trees

DAY = 86_400
CHANGED = trees.MTIME + 10 * DAY
_OUTPUT = re.compile(
    r"(^|/)(_?build|dist|target|out|obj)/|\.(o|a|so|obj|lo|la|rlib|class|jar|wasm|pyc|gch|pch|mod)$"
)


def is_output(tree: str, path: str) -> bool:
    """True if a build has probably made this file: it is compiled, or lies in a folder such as `build`."""
    if _OUTPUT.search(path):
        return True
    if not trees.listing(tree)[path].startswith("exec"):
        return False
    with (trees.folder(tree) / path).open("rb") as file:
        return b"\0" in file.read(64)


def of_changed(tree: str, path: str) -> int:
    """Return the time of a file that an arm changes."""
    return CHANGED - DAY if is_output(tree, path) else CHANGED


def changed_in(tree: str) -> list[str]:
    """Return the files of a dated tree that any arm changes, including those that only other arms have."""
    return [path for path, time in trees.dates(tree).items() if time > trees.MTIME]


def dated(tree: str, *, changed: Collection[str], untracked: Collection[str]) -> str:
    """Return a tree with the same files, dated for a run."""

    def time(path: str) -> int:
        if path in changed:
            return of_changed(tree, path)
        if is_output(tree, path):
            return trees.MTIME - 2 * DAY
        return trees.MTIME - DAY if path in untracked else trees.MTIME

    def make() -> str:
        times = {path: own for path in trees.listing(tree) if (own := time(path)) != trees.MTIME}
        times |= dict.fromkeys(set(changed).difference(trees.listing(tree)), CHANGED)
        return trees.compose(dict.fromkeys(trees.listing(tree), tree), times) if times else tree

    return trees.remembered(["dated", tree, sorted(changed), sorted(untracked)], make)
