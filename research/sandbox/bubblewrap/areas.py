"""The folders that commands can write to, and how a checkpoint keeps them.

Each is an overlay whose writes go to disk or, where overlays do not work, a copy.
"""

import os
import stat
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from research import limits
from research._util.home import state_dir
from research.errors import TransportError
from research.sandbox.contract import SandboxSpec
from research.workspace import dates, trees

HOME = "/home/sandbox"


def checkpoint_folder(key: str, *, overlay: bool) -> Path:
    return state_dir("cache", "setups") / f"{key}-{'layers' if overlay else 'copies'}"


@dataclass(frozen=True)
class _Area:
    place: str
    writes: Path
    below: tuple[Path, ...]
    """The folders that the area starts from, lowest first."""


class Areas:
    def __init__(self, spec: SandboxSpec, work: Path, *, overlay: bool) -> None:
        self._work, self._overlay = work, overlay
        details = spec.runtime.details
        kept = checkpoint_folder(spec.checkpoint, overlay=overlay) if spec.checkpoint else None
        # So that `pip install` works in a set-up as it does in a container. Copying these would take too long.
        installable = details["installable"] if overlay and (spec.for_setup or kept) else ()
        origins = [
            (str(details["workdir"]), [trees.folder(spec.workspace.base)]),
            (HOME, []),
            *((place, [Path(place)]) for place in installable),
        ]
        self._workspace, self._home, *self._environment = areas = [
            _Area(place, work / "writes" / str(i), (*below, *([kept / str(i)] if kept else [])))
            for i, (place, below) in enumerate(origins)
        ]
        (work / "writes").mkdir()
        for area in areas:
            self._create(area)
        if not kept:
            self._add_layer(spec.workspace.layer)
        for area in self._environment if spec.for_setup and os.geteuid() == 0 else ():
            # The folders are root's. An overlay takes a folder's owner from its upper layer.
            for parent, _, _ in os.walk(area.place):
                (area.writes / os.path.relpath(parent, area.place)).mkdir(exist_ok=True)
        self._replacements = list(self._replace(spec.replaced, is_kept=bool(kept)))
        for area in areas:
            if overlay or not kept:
                trees.give_to_sandbox_user(area.writes)

    def _create(self, area: _Area) -> None:
        if area.below and not self._overlay:
            copy = ["cp", "-a", "--reflink=auto", str(area.below[-1]), str(area.writes)]
            if (copied := subprocess.run(copy, capture_output=True, text=True, check=False)).returncode:
                raise TransportError(f"Cannot copy the workspace: {copied.stderr[:300]}")
            return
        area.writes.mkdir()
        if area.below:
            self._overlay_state(area).mkdir()

    def _overlay_state(self, area: _Area) -> Path:
        return self._work / f"overlay-{area.writes.name}"

    def _add_layer(self, layer: str) -> None:
        for path in trees.listing(layer):
            place = self._workspace.writes / path
            place.unlink(missing_ok=True)
            if trees.listing(layer)[path] != trees.DELETED:
                trees.copy(trees.folder(layer) / path, place)
                os.utime(place, (dates.of_changed(layer, path),) * 2, follow_symlinks=False)
            elif self._overlay:
                place.parent.mkdir(parents=True, exist_ok=True)
                os.mknod(place, stat.S_IFCHR, 0)  # How an overlay records a deleted file.

    def _replace(self, files: Mapping[str, str | None], *, is_kept: bool) -> Iterator[str]:
        """Replace files: in the set-up's layer if it can install there, and otherwise by mounts."""
        mounted: dict[Path, dict[Path, Path | None]] = defaultdict(dict)
        for number, (name, content) in enumerate(files.items()):
            place, spare = Path(name), self._work / f"replaced-{number}"
            for area in self._environment:
                if place.is_relative_to(folder := Path(area.place).resolve()):
                    spare = area.writes / place.relative_to(folder)
                    break
            else:
                mounted[place.parent][place] = None if content is None else spare
            if is_kept and place not in mounted.get(place.parent, ()):
                continue
            if content is not None:
                trees.put(spare, "exec", content.encode())
            elif place not in mounted.get(place.parent, ()):
                spare.parent.mkdir(parents=True, exist_ok=True)
                os.mknod(spare, stat.S_IFCHR, 0)
        for folder, sources in sorted(mounted.items()):
            # A mount cannot add a name to a read-only folder or remove one, so such a folder is made anew.
            is_remade = not all(source and place.exists() for place, source in sources.items())
            entries = {entry: entry for entry in folder.iterdir()} if is_remade else {}
            yield from ("--tmpfs", str(folder)) if is_remade else ()
            for place, source in (entries | sources).items():
                yield from ("--ro-bind-try", str(source), str(place)) if source else ()
            yield from ("--remount-ro", str(folder)) if is_remade else ()

    def _mount(self, area: _Area) -> Iterator[str]:
        yield from ("--dir", area.place)
        if self._overlay and area.below:
            yield from (word for source in area.below for word in ("--overlay-src", str(source)))
            yield from ("--overlay", str(area.writes), str(self._overlay_state(area)), area.place)
        else:
            yield from ("--bind", str(area.writes), area.place)

    def before_interpreter(self) -> list[str]:
        """Return the mounts that precede the interpreter's, since the interpreter can lie in the workspace."""
        return [*self._mount(self._home), *self._mount(self._workspace)]

    def after_interpreter(self) -> list[str]:
        return [*(word for area in self._environment for word in self._mount(area)), *self._replacements]

    def written(self, path: str) -> bytes | None:
        """Read a regular file that a command wrote. No command is running, so no link can be swapped in."""
        place = self._workspace.writes / path
        with suppress(OSError, RuntimeError):
            is_regular = place.resolve() == place and place.is_file()
            if is_regular and place.stat().st_size < limits.EXPORT_BYTES // 16:
                return place.read_bytes()
        return None

    def release(self) -> None:
        """Make the overlays' state removable. The kernel leaves a folder there that its owner cannot read."""
        for area in (self._workspace, self._home, *self._environment):
            with suppress(FileNotFoundError):
                (self._overlay_state(area) / "work").chmod(0o700)

    def keep(self, key: str) -> None:
        (self._work / "writes").rename(checkpoint_folder(key, overlay=self._overlay))
