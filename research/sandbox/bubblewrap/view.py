"""The parts of the host that a bubblewrap sandbox sees, all of them read-only."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from research._util.base_model import digest
from research._util.home import home
from research.sandbox import machine
from research.sandbox.bubblewrap import etc
from research.sandbox.contract import WORKDIR, Runtime, RuntimeRequest
from research.workspace import data

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_TOPOLOGY = "/sys/devices/system"
_PACKAGE_LISTS = (
    "var/lib/dpkg/status",
    "var/lib/rpm/*.sqlite",
    "var/lib/pacman/local",
    "lib/apk/db/installed",
)
# A prefix can be a home or a project, so only the parts that make up an interpreter are shown.
_PREFIX_PARTS = ("bin", "include", "lib", "lib64", "ssl", "pyvenv.cfg")
_SYSTEM_SOFTWARE = {
    "the programs in /usr": ("usr/bin", "usr/sbin", "usr/libexec", "bin", "sbin"),
    "the libraries in /usr": ("usr/lib/*-linux-*", "usr/lib64", "lib/*-linux-*", "lib64"),
    "the system's Python": ("usr/lib/python3*",),
    "/usr/local": ("usr/local",),
}
"""The folders whose files are each fingerprinted. The rest of the system is fingerprinted by folder."""
_MANUALS = ("/usr/share/doc", "/usr/share/info", "/usr/share/man", "/usr/local/share/man")
_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


def pin(request: RuntimeRequest, *, is_probe: bool = False) -> Runtime:
    """Pin the runtime. A probe skips the fingerprint of installed files, which takes longer than the probe."""
    environment = _environment(request.project)
    private = (request.project, home(), Path.home(), *request.private)
    hidden = [path for path in private if len(path.parts) > 3 and _is_system(path) and path.is_dir()]
    prefixes = [p for p in _prefixes(environment) if not _is_system(p) or any(map(p.is_relative_to, hidden))]
    parts = (prefix / part for prefix in prefixes for part in _PREFIX_PARTS)
    shown = [part for part in parts if part.is_file() or (part.is_dir() and any(part.iterdir()))]
    packages = sorted(environment.glob("lib/python*/site-packages"))
    workdir = str(request.workspace) if _installed_from(request.workspace, packages) else WORKDIR
    state = {} if is_probe else _system_state(private) | _python_state(environment, shown, packages)
    return Runtime(
        backend="bubblewrap",
        label=f"bubblewrap, with the Python in {environment}",
        fingerprint=digest(state),
        parts=state,
        site_packages=tuple(map(str, packages)),
        details={
            "system": tuple(_system(hidden)),
            "interpreter": tuple(word for path in shown for word in _link_or_bind(path)),
            "installable": tuple(
                str(part) for part in (environment / "bin", environment / "lib") if part in shown
            ),
            "workdir": workdir,
            "path": ":".join(dict.fromkeys([str(environment / "bin"), *_PATH])),
        },
    )


def bind(source: Path | str, place: Path | str) -> tuple[str, ...]:
    # Bubblewrap would make the missing parents readable by their owner only.
    return "--dir", os.path.dirname(place), "--ro-bind", str(source), str(place)  # noqa: PTH120


def hiding(folders: Iterable[Path], runtime: Runtime) -> list[str]:
    """Return the arguments that mount an empty folder over each of these folders that would be visible."""
    words = (*runtime.details["system"], *runtime.details["interpreter"])
    shown = [Path(source) for flag, source in pairwise(words) if flag == "--ro-bind"]
    places = {
        source / folder.relative_to(source.resolve())
        for folder in folders
        for source in shown
        if folder.is_relative_to(source.resolve()) and folder.is_dir()
    }
    return _empty_mounts(sorted(places, reverse=True))


def _empty_mounts(places: Iterable[Path]) -> list[str]:
    return [word for place in places for word in ("--size", "4096", "--tmpfs", str(place))]


def _matching(patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(Path("/").glob(pattern)) if path.exists()]


def _software(paths: Iterable[Path], without: Iterable[Path | str] = ()) -> str:
    """Fingerprint each of these folders once, although links such as /bin and lib64 give some two names."""
    left_out = frozenset(map(str, without))
    return digest([data.software(path, left_out) for path in dict.fromkeys(map(Path.resolve, paths))])


def _system_state(private: Iterable[Path]) -> dict[str, str]:
    """Fingerprint each part of the system. A project or its results under /usr are left out."""
    without = [*_MANUALS, *(str(path) for path in private if _is_system(path))]
    software = {name: _matching(patterns) for name, patterns in _SYSTEM_SOFTWARE.items()}
    covered = {*without, *(str(path) for paths in software.values() for path in paths)}
    rest = [path for path in map(Path, _SYSTEM) if path.is_dir() and not path.is_symlink()]
    return {
        **machine.parts(),
        "the system's packages": _software(_matching(_PACKAGE_LISTS)),
        **{name: _software(paths, without) for name, paths in software.items()},
        "other files in /usr": digest([data.outline(path, covered) for path in rest]),
        "the settings in /etc": etc.folder().name,
    }


def _python_state(environment: Path, shown: Sequence[Path], packages: Sequence[Path]) -> dict[str, str]:
    """Fingerprint each part of the Python environment, unless it is already part of the system's state."""
    own = [part for part in shown if part.parent.resolve() == environment.resolve()]
    programs = [part for part in own if part.name == "bin"]
    installed = [folder.resolve() for folder in packages]
    return {
        "the Python environment's programs": _software(programs),
        "the Python environment's packages": _software(installed),
        "the Python environment's libraries": _software((p for p in own if p not in programs), installed),
        "the base interpreter": _software(part for part in shown if part not in own),
    }


def _is_system(path: Path) -> bool:
    return path == Path("/") or any(path.is_relative_to(folder) for folder in _SYSTEM)


def _link_or_bind(path: Path) -> tuple[str, ...]:
    """Return the arguments that show a path. A link such as /bin stays a link, since each mount slows every run."""
    if path.is_symlink() and not path.readlink().is_absolute() and ".." not in path.readlink().parts:
        return "--symlink", str(path.readlink()), str(path)
    return bind(path, path)


def _system(hidden: Iterable[Path]) -> Iterator[str]:
    for folder in map(Path, _SYSTEM):
        if folder.is_dir():
            yield from _link_or_bind(folder)
    yield from bind(etc.folder(), "/etc")
    if Path(_TOPOLOGY).is_dir():
        yield from bind(_TOPOLOGY, _TOPOLOGY)
    yield from _empty_mounts(hidden)


def _environment(project: Path) -> Path:
    """Return the project's virtual environment, else the active one, else the harness's own."""
    active = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
    choices = (project / ".venv", project / "venv", *active)
    return next((choice for choice in choices if (choice / "bin" / "python3").exists()), Path(sys.prefix))


def _prefixes(environment: Path) -> list[Path]:
    """Return the environment, and every installation that its `python3` links through."""
    found = [environment]
    link = environment / "bin" / "python3"
    while link.is_symlink() and link.exists():
        link = Path(os.path.normpath(link.parent / link.readlink()))
        found.append(link.parent.parent)
    config = environment / "pyvenv.cfg"
    if config.exists() and (base := re.search(r"^home\s*=\s*(.+)$", config.read_text(), re.MULTILINE)):
        found.append(Path(base[1].strip()).parent)
    return list(dict.fromkeys([*found, *(prefix.resolve() for prefix in found)]))


def _installed_from(workspace: Path, packages: Iterable[Path]) -> bool:
    """True if an editable install points into the workspace.

    Runs then get their copy at that same path, so that they import the arm's code.
    """
    globs = ("*.pth", "_*editable*.py", "*.egg-link")
    pointers = (path for folder in packages for glob in globs for path in folder.glob(glob))
    mention = re.compile(re.escape(os.fsencode(workspace)) + rb"(?![^/'\"\r\n])")
    return any(mention.search(pointer.read_bytes()) for pointer in pointers)
