"""The one folder that an agent's file tools can reach."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from research._util.files import write_atomically
from research._util.text import brief
from research.agent.errors import ToolError
from research.errors import UsageError
from research.limits import MIB, TOOL_FILE_BYTES
from research.workspace import selection


@contextmanager
def reported(path: str) -> Iterator[None]:
    """Turn an OSError into a ToolError. The system's message would show the model the path on the host."""
    try:
        yield
    except FileNotFoundError:
        raise ToolError(f"There is no {brief(path)!r}. Use list_dir to see what there is.") from None
    except OSError as error:
        raise ToolError(f"Cannot use {brief(path)!r}: {error.strerror}.") from None


class ToolFolder:
    """A folder that confines file access. Its methods take paths that `locate` or `entries` returned."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).expanduser().resolve()
        self._home = Path.home().resolve()
        if not self.root.is_dir():
            raise UsageError(f"{root} is not a folder. File tools need one that exists.")

    def name(self, place: Path) -> str:
        """Return the path relative to the folder, as valid UTF-8 that can be sent to a model."""
        return os.fsencode(place.relative_to(self.root)).decode(errors="replace")

    def locate(self, path: str) -> Path:
        """Resolve a model's path, following all links, and refuse it if it is outside the folder or withheld."""
        try:
            place = Path(os.path.realpath(self.root / path))
        except ValueError:
            raise ToolError(f"{brief(path)!r} has a character that no path can hold.") from None
        # At a loop of links, realpath gives up and leaves the rest of the path unresolved.
        if not place.is_relative_to(self.root) or Path(os.path.realpath(place)) != place:
            raise ToolError(f"{brief(path)!r} leads out of the folder. Give a path relative to it.")
        if self._withheld(place):
            raise ToolError(
                f"{brief(path)!r} is withheld, like all secrets, caches, results and git's files."
            )
        return place

    def _withheld(self, place: Path) -> bool:
        """True for what no sandbox gets. Secrets must stay out of prompts, and a git hook would run on the host."""
        name = self.name(place).lower()  # Some file systems ignore case.
        if self._home.is_relative_to(self.root) and f"{place}".startswith(f"{self._home}/."):
            return True
        return name.endswith(".env") or not selection.keep([name], ())

    def entries(self, place: Path) -> list[os.DirEntry[str]]:
        with os.scandir(place) as scan:
            return sorted((e for e in scan if not self._withheld(Path(e.path))), key=lambda e: e.name)

    def walk(self, top: Path) -> Iterator[Path]:
        """Yield the regular files below `top`, without following links or entering virtual environments."""
        waiting = [top]
        while waiting:
            with suppress(OSError):
                entries = self.entries(waiting.pop())
                yield from (Path(e.path) for e in entries if e.is_file(follow_symlinks=False))
                folders = [Path(e.path) for e in reversed(entries) if e.is_dir(follow_symlinks=False)]
                waiting += [folder for folder in folders if not os.path.lexists(folder / "pyvenv.cfg")]

    def _regular(self, place: Path) -> os.stat_result:
        """Return the status of a regular file, and refuse any other: opening a pipe or a device is not safe."""
        status = place.lstat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise ToolError(f"{self.name(place)!r} is {kind}.")
        return status

    def read(self, place: Path) -> bytes:
        if self._regular(place).st_size > TOOL_FILE_BYTES:
            raise ToolError(f"{self.name(place)!r} is larger than {TOOL_FILE_BYTES // MIB} MiB.")
        with os.fdopen(os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if b"\0" in (start := file.read(8192)):
                raise ToolError(f"{self.name(place)!r} is binary, or text in another encoding than UTF-8.")
            return start + file.read()

    def write(self, place: Path, data: bytes) -> None:
        """Write by replacing the file, so that a hard link to it from elsewhere keeps the old content."""
        if len(data) > TOOL_FILE_BYTES:
            raise ToolError(f"{self.name(place)!r} would be larger than {TOOL_FILE_BYTES // MIB} MiB.")
        mode = self._regular(place).st_mode & 0o777 if os.path.lexists(place) else None
        if mode is not None and not mode & stat.S_IWUSR:
            raise ToolError(f"{self.name(place)!r} is read-only.")
        place.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(place, data, mode=mode)
