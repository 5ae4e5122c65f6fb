"""What a bubblewrap sandbox sees of the host, all of it read-only."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from research.frozen import digest
from research.home import home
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
_CODE = (".py", ".so", ".pth", "RECORD")
_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


def pin(request: RuntimeRequest, *, is_trial: bool = False) -> Runtime:
    """A trial of the sandbox is spared the look at each installed file, which takes longer than the trial."""
    environment = _environment(request.project)
    prefixes = [prefix for prefix in _prefixes(environment) if not _is_system(prefix)]
    parts = (prefix / part for prefix in prefixes for part in _PREFIX_PARTS)
    shown = [part for part in parts if part.is_file() or (part.is_dir() and any(part.iterdir()))]
    packages = sorted(environment.glob("lib/python*/site-packages"))
    workdir = str(request.workspace) if _installed_from(request.workspace, packages) else WORKDIR
    state = [
        machine.hardware(),
        _stamps(_matching(_PACKAGE_LISTS)),
        _stamps([(environment / "bin" / "python3").resolve()]),
        [data.fingerprint(folder, _CODE) for folder in packages if not is_trial],
        _stamps(_matching(["usr/local/bin/*"])),
    ]
    private = (request.project, home(), Path.home(), *request.private)
    return Runtime(
        backend="bubblewrap",
        label=f"bubblewrap, with the Python in {environment}",
        fingerprint=digest(state),
        site_packages=tuple(map(str, packages)),
        details={
            "system": tuple(_system(private)),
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
    """Empty folders over those of these that would show."""
    words = (*runtime.details["system"], *runtime.details["interpreter"])
    shown = [Path(source) for flag, source in pairwise(words) if flag == "--ro-bind"]
    places = {
        source / folder.relative_to(source.resolve())
        for folder in folders
        for source in shown
        if folder.is_relative_to(source.resolve()) and folder.is_dir()
    }
    return [
        word for place in sorted(places, reverse=True) for word in ("--size", "4096", "--tmpfs", str(place))
    ]


def _matching(patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(Path("/").glob(pattern)) if path.exists()]


def _stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    return [
        (path.parent.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.exists()
    ]


def _is_system(path: Path) -> bool:
    return path == Path("/") or any(path.is_relative_to(folder) for folder in _SYSTEM)


def _link_or_bind(path: Path) -> tuple[str, ...]:
    """A link such as /bin or a virtual environment's lib64 stays one, since each mount slows every run."""
    if path.is_symlink() and not path.readlink().is_absolute() and ".." not in path.readlink().parts:
        return "--symlink", str(path.readlink()), str(path)
    return bind(path, path)


def _system(private: Iterable[Path]) -> Iterator[str]:
    for folder in map(Path, _SYSTEM):
        if folder.is_dir():
            yield from _link_or_bind(folder)
    yield from bind(etc.folder(), "/etc")
    if Path(_TOPOLOGY).is_dir():
        yield from bind(_TOPOLOGY, _TOPOLOGY)
    for path in private:
        if len(path.parts) > 3 and _is_system(path) and path.is_dir():
            yield from ("--size", "4096", "--tmpfs", str(path))


def _environment(project: Path) -> Path:
    """The project's virtual environment, else the active one, else the harness's own."""
    active = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
    choices = (project / ".venv", project / "venv", *active)
    return next((choice for choice in choices if (choice / "bin" / "python3").exists()), Path(sys.prefix))


def _prefixes(environment: Path) -> list[Path]:
    """The environment, and every installation that its `python3` links through."""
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
    """Whether an editable install points into the workspace.

    Runs then get their copy at that same path, so that they import the arm's code.
    """
    pointers = (
        p
        for folder in packages
        for glob in ("*.pth", "_*editable*.py", "*.egg-link")
        for p in folder.glob(glob)
    )
    mention = re.compile(re.escape(os.fsencode(workspace)) + rb"(?![^/'\"\r\n])")
    return any(mention.search(pointer.read_bytes()) for pointer in pointers)
