"""Makes a sandbox's Python import the arm's code, where its environment has an installed copy of the project.

The copy's `__init__.py` is replaced by a stub that loads the workspace's package, as an editable install would.
A set-up that installs the project again replaces the stub in turn.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from importlib.resources import files
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec
from pydantic import TypeAdapter

from research._util.base_model import Frozen
from research._util.files import write_atomically
from research._util.home import cache_note
from research.sandbox.backends import backend
from research.sandbox.contract import WORKDIR, SandboxSpec
from research.workspace import dates, layers, trees

_INIT = "__init__.py"
_NOT_SOURCE = GitIgnoreSpec.from_lines(
    ["test/", "tests/", "testdata/", "fixtures/", "examples/", "docs/", "build/lib*/", "**/build/lib*/"]
)
_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
_NAME = re.compile(r"""(?m)(?:^\s*|setup\(\s*)name\s*=\s*["']?([\w.-]+)""")
_MOST_MODULES = 2_000


class InstalledFile(Frozen):
    """A file in the sandbox's Python environment."""

    path: str
    sha256: str
    is_own: bool
    """True if its distribution has the project's name. Otherwise only the module's name suggests a copy."""


_copies: dict[tuple[str, str], dict[str, str]] = {}


def stubs(box: SandboxSpec) -> dict[str, str]:
    """Return the stub for each installed file that stands for a module or package of the workspace."""
    tree = box.workspace.base
    if not _sources(tree):
        return {}
    if (key := (box.runtime.fingerprint, tree)) not in _copies:
        _copies[key] = dict(_stale(_installed(box), tree))
    workdir = box.runtime.details.get("workdir", WORKDIR)
    deleted = [path for path in dates.changed_in(tree) if box.workspace.entry(path) == trees.DELETED]
    return {place: _stub(place, str(workdir), source, deleted) for place, source in _copies[key].items()}


def _script(name: str) -> str:
    return files(__package__).joinpath("scripts", name).read_text()


def _stub(place: str, workdir: str, source: str, deleted: Collection[str]) -> str:
    package = source.removesuffix(_INIT)
    gone = [
        "." + path.removeprefix(package).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for path in deleted
        if path.startswith(package)
    ]
    arguments = f"{f'{workdir}/{source}'!a}, {posixpath.dirname(place)!a}, [__name__ + m for m in {gone!a}]"
    return f"{_script('redirect.py.txt')}_redirect(__name__, {arguments})\n"


@lru_cache(maxsize=8)
def _sources(tree: str) -> list[str]:
    """Return the Python files that an installation could hold."""
    return [path for path in trees.listing(tree) if path.endswith(".py") and not _NOT_SOURCE.match_file(path)]


def _installed(box: SandboxSpec) -> Mapping[str, InstalledFile]:
    """Return the installed files by their paths in a wheel. The sandbox's Python is asked once per environment."""
    tree = box.workspace.base
    named = (path for path in trees.listing(tree) if posixpath.basename(path) in _MANIFESTS)
    manifests = [path for path in named if not _NOT_SOURCE.match_file(path)]
    texts = (trees.read(tree, path).decode("utf-8-sig", errors="replace") for path in manifests)
    names = sorted({re.sub("[-_.]+", "-", m[1]).lower() for text in texts if (m := _NAME.search(text))})
    sources = sorted(_sources(tree), key=lambda path: path.count("/"))
    parts = dict.fromkeys(part for path in sources for part in path.removesuffix(".py").split("/"))
    arguments = [*names, "--", *[part for part in parts if part.isidentifier()][:_MOST_MODULES]]
    command = ["python3", "-c", _script("find_installed.py"), *arguments]
    note = cache_note([box.runtime.fingerprint, box.runtime.details, command])
    if not note.exists():
        with backend(box.runtime.backend).open(box.model_copy(update={"network": False})) as sandbox:
            outcome = sandbox.run(command, timeout=300)
        if not outcome.ok and outcome.exit_code != 127:
            return {}  # An arm's limits may have stopped it, so this is not remembered.
        write_atomically(note, outcome.stdout.splitlines()[-1] if outcome.ok else b"{}")
    return TypeAdapter(dict[str, InstalledFile]).validate_python(json.loads(note.read_bytes()))


def _stale(installed: Mapping[str, InstalledFile], tree: str) -> Iterator[tuple[str, str]]:
    """Yield each installed file to replace, with its source. A copy that equals its source in every arm stays."""
    listing, changed = trees.listing(tree), dates.changed_in(tree)
    found: dict[str, dict[str, str]] = defaultdict(dict)
    differs: set[str] = set()
    for name, source in _pairs(installed, tree):
        top = name.partition("/")[0]
        found[top][installed[name].path] = source
        theirs, ours = name.removesuffix(_INIT), source.removesuffix(_INIT)
        if any(path.startswith(ours) for path in changed):
            differs.add(top)
        for path in (path for path in listing if path.startswith(ours)):
            copy = installed.get(theirs + path.removeprefix(ours))
            if not listing[path].endswith(copy.sha256) if copy else path.endswith(".py"):
                differs.add(top)
    return (pair for top in differs for pair in found[top].items())


def _pairs(installed: Mapping[str, InstalledFile], tree: str) -> Iterator[tuple[str, str]]:
    """Yield each installed package or lone module, and its source, unless its parent's source holds that."""
    sources = set(_sources(tree))
    packages: dict[str, str] = {}
    for name in sorted((name for name in installed if name.endswith(".py")), key=lambda n: n.count("/")):
        place = name.removesuffix(f"/{_INIT}")
        parent = next((p for p in reversed(layers.parents(place)) if p in packages), None)
        if parent is not None:
            implied = packages[parent] + name.removeprefix(f"{parent}/")
            if place == name or implied in trees.listing(tree):
                continue
        if source := _source(name, installed, sources, tree):
            packages[place] = source.removesuffix(_INIT)
            yield name, source


def _source(
    name: str, installed: Mapping[str, InstalledFile], sources: Collection[str], tree: str
) -> str | None:
    """Return the workspace's file that was installed under this name. A build can rename a package's folder."""
    own, is_package = installed[name], name.endswith(f"/{_INIT}")
    folder = name.removesuffix(_INIT)
    members = [n.removeprefix(folder) for n in installed if n.startswith(folder) and n.endswith(".py")]

    def likeness(path: str) -> tuple[int, int]:
        """Count the installed modules that it matches by name, and by content."""
        shared = [m for m in members if path.removesuffix(_INIT) + m in trees.listing(tree)]
        entries = ((trees.listing(tree)[path.removesuffix(_INIT) + m], m) for m in shared)
        return len(shared), sum(entry.endswith(installed[folder + m].sha256) for entry, m in entries)

    def is_root(path: str) -> bool:
        """True if the path is the installed name below a folder that is not a package."""
        return f"/{path}".endswith(f"/{name}") and path.removesuffix(name) + _INIT not in sources

    candidates = list(filter(is_root, sources))
    if not candidates and own.is_own and is_package:
        others = (path for path in sources if PurePosixPath(path).name == _INIT)
        candidates = [p for p in others if likeness(p)[0] > len(members) / 2]
    return max(sorted(candidates), key=lambda path: (likeness(path), -path.count("/")), default=None)
