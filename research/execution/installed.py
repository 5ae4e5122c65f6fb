"""Makes a sandbox run the arm's code, where its Python environment has an installed copy of the project.

Each package, lone module and script of the copy gets a stub that loads the workspace's, as an editable install
would. A set-up that installs the project again replaces the stubs in turn.

A stem is the path of a module without its suffix, or the folder of a package.
"""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from importlib.resources import files
from typing import Literal, NamedTuple

from pathspec import GitIgnoreSpec

from research._util.base_model import Frozen
from research._util.files import write_atomically
from research._util.home import cache_note
from research.sandbox.backends import backend
from research.sandbox.contract import WORKDIR, SandboxSpec
from research.workspace import dates, layers, trees

_INIT = "/__init__.py"
_MODULE = re.compile(r"([\w/]+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.so)")
_SCRIPT = "../"
_NOT_SOURCE = GitIgnoreSpec.from_lines(
    ["test/", "tests/", "testdata/", "fixtures/", "examples/", "docs/", "build/lib*/", "**/build/lib*/"]
)
_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
_NAME = re.compile(r"""(?mi)(?:^\s*|setup\(\s*)name\s*=\s*["']?([\w.-]+)""")
_MOST_MODULES = 2_000


class InstalledFile(Frozen):
    """A file in the sandbox's Python environment."""

    path: str
    sha256: str
    owner: Literal["project", "local", "none"]
    """Its distribution: one with the project's name, another that was installed from a folder, or none."""
    sample: tuple[str, ...]
    """Its longest lines of code, if it is a script, or a module whose owner is `local`."""


class SiteContents(Frozen):
    """The installed files that may be copies of the project's."""

    files: dict[str, InstalledFile] = {}
    """The files by their paths in a wheel. A script has `../` before its name."""
    shared: tuple[str, ...] = ()
    """The folders that hold files of unrelated distributions."""


class _Copy(NamedTuple):
    """An installed package or lone module."""

    stem: str
    members: Mapping[str, InstalledFile]
    """Its files, by what follows the stem in their paths."""
    sources: list[str]
    """The stems that it can have in the workspace, the likeliest first."""
    is_shared: bool
    """True if it is a namespace package with more in it than its source has."""


_copies: dict[tuple[str, str], tuple[list[_Copy], dict[str, str]]] = {}


def stubs(box: SandboxSpec) -> dict[str, str | None]:
    """Return the stubs that lead to the workspace's code, and `None` for each file that is in their way."""
    tree = box.workspace.base
    if not _stems(tree) and not _manifests(tree):
        return {}
    if (key := (box.runtime.fingerprint, tree)) not in _copies:
        installed = _installed(box)
        _copies[key] = _stale(installed, tree), dict(_scripts(installed, tree))
    copies, scripts = _copies[key]
    workdir = box.runtime.details.get("workdir", WORKDIR)
    deleted = [path for path in dates.changed_in(tree) if box.workspace.entry(path) == trees.DELETED]
    replaced: dict[str, str | None] = {}
    for copy in copies:
        source = copy.sources[0]
        gone = {_stem(path).removeprefix(source) for path in deleted if path.startswith(f"{source}/")}
        end, member = next(iter(copy.members.items()))
        place = member.path.removesuffix(end)
        for tail, file in copy.members.items():
            # An import prefers a compiled module to the stub.
            if (module := _stem(f"_{tail}")[1:]) == "" or (copy.is_shared and module in gone):
                replaced[file.path] = None
        stems = [f"{workdir}/{stem}" for stem in copy.sources]
        arguments = stems, place, sorted(name.replace("/", ".") for name in gone), copy.is_shared
        stub = f"{_script('redirect.py.txt')}_redirect{arguments!a}\n"
        replaced[place + (_INIT if end.startswith("/") else ".py")] = stub
    return replaced | {place: _launcher(tree, path, f"{workdir}/{path}") for place, path in scripts.items()}


def _script(name: str) -> str:
    return files(__package__).joinpath("scripts", name).read_text()


def _launcher(tree: str, path: str, source: str) -> str:
    """Return the stub for a script. As in an installation, one in Python gets the environment's interpreter."""
    interpreter = _text(tree, path).splitlines()[0].removeprefix("#!")
    if "python" not in interpreter:
        return f'#!/bin/sh\nexec {interpreter} {shlex.quote(source)} "$@"\n'
    run = "exec(compile(__import__('pathlib').Path(__file__).read_bytes(), __file__, 'exec'))"
    return f"#!/usr/bin/env python3\n__file__ = {source!a}\n{run}\n"


def _text(tree: str, path: str) -> str:
    is_file = trees.listing(tree).get(path, "").startswith(("file", "exec"))
    return trees.read(tree, path).decode("utf-8-sig", errors="replace") if is_file else ""


def _stem(path: str) -> str:
    return module[1] if (module := _MODULE.fullmatch(path)) else path.removesuffix(_INIT).removesuffix(".py")


@lru_cache(maxsize=8)
def _stems(tree: str) -> dict[str, bool]:
    """Return the stems in any arm that an installation could hold, each with True if it has an `__init__.py`."""
    paths = {*trees.listing(tree), *dates.changed_in(tree)}
    sources = [path for path in paths if path.endswith(".py") and not _NOT_SOURCE.match_file(path)]
    stems = {stem for path in sources for stem in (*layers.parents(path), _stem(path))}
    return {stem: stem + _INIT in paths for stem in sorted(stems, key=lambda stem: (stem.count("/"), stem))}


@lru_cache(maxsize=8)
def _manifests(tree: str) -> list[str]:
    named = (path for path in trees.listing(tree) if posixpath.basename(path) in _MANIFESTS)
    return [path for path in named if not _NOT_SOURCE.match_file(path)]


def _installed(box: SandboxSpec) -> SiteContents:
    """Ask the sandbox's Python what is installed, once per environment."""
    tree = box.workspace.base
    texts = (_text(tree, path) for path in _manifests(tree))
    names = sorted({re.sub("[-_.]+", "-", m[1]).lower() for text in texts if (m := _NAME.search(text))})
    parts = dict.fromkeys(map(posixpath.basename, _stems(tree)))
    arguments = [*names, "--", *[part for part in parts if part.isidentifier()][:_MOST_MODULES]]
    command = ["python3", "-c", _script("find_installed.py"), *arguments]
    note = cache_note([box.runtime.fingerprint, box.runtime.details, command])
    if not note.exists():
        with backend(box.runtime.backend).open(box.model_copy(update={"network": False})) as sandbox:
            outcome = sandbox.run(command, timeout=300)
        if not outcome.ok and outcome.exit_code != 127:
            return SiteContents()  # An arm's limits may have stopped it, so this is not remembered.
        write_atomically(note, outcome.stdout.splitlines()[-1] if outcome.ok else b"{}")
    return SiteContents.model_validate_json(note.read_bytes())


def _stale(installed: SiteContents, tree: str) -> list[_Copy]:
    """Return the copies to replace. One that equals its source in every arm stays."""
    listing, changed = trees.listing(tree), dates.changed_in(tree)

    def differs(copy: _Copy) -> bool:
        prefixes = tuple(stem + end for stem in copy.sources for end in ("/", ".py"))
        own = (
            (p, copy.members.get(p.removeprefix(copy.sources[0]))) for p in listing if p.startswith(prefixes)
        )
        return any(path.startswith(prefixes) for path in changed) or any(
            not listing[path].endswith(file.sha256) if file else path.endswith(".py") for path, file in own
        )

    copies = list(_copies_in(installed, tree))
    tops = {copy.stem.partition("/")[0] for copy in copies if differs(copy)}
    return [copy for copy in copies if copy.stem.partition("/")[0] in tops]


def _copies_in(installed: SiteContents, tree: str) -> Iterator[_Copy]:
    """Yield each installed package or lone module that has a source, unless its parent's stub leads there."""
    contents: dict[str, dict[str, InstalledFile]] = defaultdict(dict)
    for name, file in installed.files.items():
        for stem in {*layers.parents(name), _stem(name)} if not name.startswith(_SCRIPT) else ():
            contents[stem][name.removeprefix(stem)] = file
    modules = {_stem(name) for name in installed.files if _MODULE.fullmatch(name)}
    namespaces = {parent for stem in modules for parent in layers.parents(stem)} - modules
    known: dict[str, str] = {}
    for stem in sorted(modules | namespaces, key=lambda stem: (stem.count("/"), stem)):
        members = contents[stem]
        if parent := next((p for p in reversed(layers.parents(stem)) if p in known), None):
            is_implied = known[parent] + stem.removeprefix(parent) in _stems(tree)
            if parent in modules and (is_implied or _INIT not in members):
                continue
            if is_implied and stem in modules:
                known[stem] = known[parent] + stem.removeprefix(parent)
                continue
        if sources := _sources(stem, members, tree):
            known[stem] = sources[0]
            inner = (sources[0] + m.removeprefix(stem) for m in modules if m.startswith(f"{stem}/"))
            has_more = any(f"{folder}/".startswith(f"{stem}/") for folder in installed.shared)
            has_more = has_more or any(module not in _stems(tree) for module in inner)
            yield _Copy(stem, members, sources, stem in namespaces and has_more)


def _sources(stem: str, members: Mapping[str, InstalledFile], tree: str) -> list[str]:
    """Return the best source of an installed stem, and those that an arm may have moved it to."""
    listing, stems, changed = trees.listing(tree), _stems(tree), dates.changed_in(tree)
    code = {end: file for end, file in members.items() if end.endswith(".py")}
    is_namespace = all(_stem(f"_{end}") != "_" for end in members)

    def likeness(source: str) -> tuple[int, int]:
        """Count the installed modules that a source matches by name, and by content."""
        shared = [end for end in code if source + end in listing or source + end in changed]
        return len(shared), sum(listing.get(source + end, "").endswith(code[end].sha256) for end in shared)

    def is_changed(source: str) -> bool:
        return any(path.startswith((f"{source}/", f"{source}.py")) for path in changed)

    def is_root(source: str) -> bool:
        """True if the source is the installed name below a folder that is not a package."""
        return f"/{source}".endswith(f"/{stem}") and not stems.get(source.removesuffix(stem).rstrip("/"))

    def is_module(source: str) -> bool:
        return stems[source] or f"{source}.py" in listing or f"{source}.py" in changed

    roots = [s for s in filter(is_root, stems) if likeness(s)[0] or (is_module(s) and not is_namespace)]
    if (
        not roots and _INIT in code and code[_INIT].owner == "project"
    ):  # A build can rename a package's folder.
        roots = [s for s in stems if stems[s] and likeness(s)[0] > len(code) / 2]
    roots.sort(key=likeness, reverse=True)
    texts = {end: _text(tree, root + end) for root in roots[:1] for end in code if code[end].sample}
    shown = {end: file for end, file in code.items() if not is_namespace or texts.get(end)}
    if all(file.owner == "local" for file in members.values()) and not _is_copy(shown, texts):
        return []
    return [*roots[:1], *(s for s in roots[1:] if is_changed(s) and is_changed(roots[0]))]


def _is_copy(installed: Mapping[str, InstalledFile], texts: Mapping[str, str]) -> bool:
    """True if the texts have at least half of the lines that were sampled from the files of the same keys."""
    found = [line in texts.get(key, "") for key, file in installed.items() for line in file.sample]
    return any(found) and sum(found) >= len(found) / 2


def _scripts(installed: SiteContents, tree: str) -> Iterator[tuple[str, str]]:
    """Yield the place of each installed script that the workspace has too, and its source."""
    for name, file in installed.files.items():
        if name.startswith(_SCRIPT) and file.sample:  # A compiled program has none.
            named = (path for path in trees.listing(tree) if f"/{path}".endswith(name.removeprefix("..")))
            texts = {path: _text(tree, path) for path in named if not _NOT_SOURCE.match_file(path)}
            sources = [
                path
                for path, text in texts.items()
                if text.startswith("#!") and (file.owner == "project" or _is_copy({path: file}, texts))
            ]
            if sources:
                yield file.path, max(sources, key=lambda p: sum(line in texts[p] for line in file.sample))
