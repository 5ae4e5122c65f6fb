"""Joins a Harbor trial's trajectory files into one ATIF document, and reads the end of its output.

An agent can write to its own folder, so nothing is read through a link that leads out of the trial.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from research._util.text import brief
from research.bench.atif import Json, links, tables
from research.bench.harbor.files import text_of
from research.limits import HARBOR_TRAJECTORY_FILES, STORED_TAIL_CHARS, TRACE_DEPTH

_MAIN = "trajectory.json"


def _is_within(path: Path, trial: Path) -> bool:
    return path.is_file() and path.resolve().is_relative_to(trial.resolve())


class _Joiner:
    """Joins the files. A missing or damaged one leaves its reference unresolved, which the audit reports."""

    def __init__(self, trial: Path) -> None:
        self._trial = trial
        self._seen: set[Path] = set()
        self.notes: list[str] = []

    def _load(self, folder: Path, name: str) -> Json | None:
        path = folder / name.removeprefix("/logs/agent/")
        try:
            if not _is_within(path, self._trial):
                raise ValueError("it is missing")
            if path.resolve() in self._seen or len(self._seen) >= HARBOR_TRAJECTORY_FILES:
                raise ValueError(f"it is named twice, or is one of over {HARBOR_TRAJECTORY_FILES:,}")
            self._seen.add(path.resolve())
            document = json.loads(text_of(path))
            if not isinstance(document, dict) or not isinstance(document.get("steps"), list):
                raise ValueError("it is not ATIF")
        except (OSError, ValueError, RecursionError) as error:
            shown = brief(os.path.relpath(path, self._trial))
            self.notes.append(f"{shown} was not read: {brief(str(error))}")
            return None
        return document

    def _embed(self, document: Json, folder: Path, depth: int) -> None:
        children = tables(document, "subagent_trajectories")
        for child in children if depth < TRACE_DEPTH else ():
            self._embed(child, folder, depth + 1)
        known = {str(child.get("trajectory_id")) for child in children if child.get("trajectory_id")}
        for link in links(document):
            if (name := link.get("trajectory_path")) and str(link.get("trajectory_id")) not in known:
                link["trajectory_id"] = name = str(name)
                is_wanted = name not in known and depth < TRACE_DEPTH
                if is_wanted and (found := self._read(folder, name, depth + 1)):
                    children.append(found | {"trajectory_id": name})
                    known.add(name)
        if children:
            document["subagent_trajectories"] = children

    def _read(self, folder: Path, name: str, depth: int) -> Json | None:
        if document := self._load(folder, name):
            while (following := document.get("continued_trajectory_ref")) and (
                more := self._load(folder, str(following))
            ):
                document["steps"] += more["steps"]
                document["subagent_trajectories"] = [
                    child for part in (document, more) for child in tables(part, "subagent_trajectories")
                ]
                document["continued_trajectory_ref"] = more.get("continued_trajectory_ref")
            self._embed(document, folder, depth)
        return document

    def whole(self, folder: Path) -> Json | None:
        """Return the folder's trajectory, with those beside it that it does not mention."""
        if document := self._read(folder, _MAIN, 0):
            for path in sorted(folder.glob("trajectory.*.json")):
                if not (path.is_file() and path.resolve() in self._seen):
                    _attach(document, path.name, self._read(folder, path.name, 1))
        return document


def _attach(document: Json, name: str, child: Json | None) -> None:
    link = {"results": [{"subagent_trajectory_ref": [{"trajectory_id": name}]}]}
    step = {"step_id": len(document["steps"]) + 1, "source": "system", "message": name, "observation": link}
    document["steps"].append(step)
    if child:
        children = tables(document, "subagent_trajectories")
        document["subagent_trajectories"] = [*children, child | {"trajectory_id": name}]


def trajectory(trial: Path, steps: Sequence[str]) -> tuple[str | None, list[str]]:
    """Return the trajectory, and notes on what is missing. The first step's trajectory holds the others'."""
    joiner = _Joiner(trial)
    folders = [PurePosixPath("steps", name, "agent") for name in steps] or [PurePosixPath("agent")]
    parts = {str(folder): joiner.whole(trial / folder) for folder in folders}
    if not (root := next(filter(None, parts.values()), None)):
        return None, joiner.notes
    for name, part in parts.items():
        if part is not root:
            _attach(root, name, part)
    return json.dumps(root), joiner.notes


def output(trial: Path, steps: Sequence[str]) -> str:
    """Return the end of the last step's logs."""
    folder = trial / "steps" / steps[-1] if steps else trial
    paths = [*sorted(folder.glob("agent/*.txt"))[:2], *sorted(folder.glob("verifier/test-std*.txt"))]
    tails = []
    for path in (path for path in paths if _is_within(path, trial) and os.access(path, os.R_OK)):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - STORED_TAIL_CHARS // 2))
            if tail := file.read().decode(errors="replace").strip():
                tails.append(f"[{path.relative_to(trial)}]\n{tail}")
    return "\n".join(tails)
