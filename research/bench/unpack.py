"""Writes a study's attempts as plain files, for people and for tools that read ATIF."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

from research.bench.attempts import BenchStudy
from research.errors import ResearchError
from research.workspace import trees
from research.workspace.layers import inside


def write(study: BenchStudy, folder: Path, pattern: str = "*") -> int:
    if folder.exists() and any(folder.iterdir()):
        raise ResearchError(f"{folder} is not empty. Name a new folder.")
    chosen = [a for a in study.attempts if a.status != "unfinished" and fnmatchcase(a.task, pattern)]
    for attempt in chosen:
        place = folder / inside(attempt.task) / str(attempt.attempt)
        deleted = [change.path for change in attempt.changes if change.content is None]
        result = attempt.model_dump(exclude={"trajectory", "changes", "trace_error", "solution_error"})
        trees.put(place / "result.json", "file", json.dumps(result | {"deleted": deleted}, indent=2).encode())
        if attempt.trajectory is not None:
            trees.put(place / "trajectory.json", "file", attempt.trajectory.encode())
        for change in attempt.changes:
            if change.content is not None:
                trees.put(place / "changes" / inside(f"./{change.path}"), "file", change.content)
    return len(chosen)
