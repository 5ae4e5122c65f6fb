"""The scorers are hidden from all sandboxes of a search."""

from pathlib import Path

from research._util.home import state_dir
from research.climb.problem import Problem
from research.climb.scorer import source_file
from research.errors import UsageError
from research.experiment.questions import PinnedBaseline

_BUNDLED = Path(__file__).resolve().with_name("problems")
_SHARED = ("bin", "site-packages", "dist-packages")


def without_scorers(pinned: PinnedBaseline, problem: Problem) -> PinnedBaseline:
    """Add mounts that hide the scorers, which can be among the interpreter's packages that Bubblewrap shows."""
    covers: dict[str, Path] = {}
    packages = pinned.runtime.site_packages
    shown = [Path("/usr"), *map(Path, packages)] if packages else []
    for scorer in filter(callable, (problem.score, problem.holdout)):
        if (file := source_file(scorer)) is None or not file.is_file():
            continue
        if exposed := [source for source in pinned.mounts.values() if file.is_relative_to(source)]:
            raise UsageError(f"The data {exposed[0]} holds the scorer, {file}. Move one of them.")
        if any(map(file.is_relative_to, shown)):
            covers |= _covers(file, shown)
    return pinned.model_copy(update={"mounts": pinned.mounts | covers})


def _covers(file: Path, shown: list[Path]) -> dict[str, Path]:
    """Return mounts that hide a scorer's package or folder with its data, or only the file if the folder is shared."""
    folder = file.parent
    while (folder.parent / "__init__.py").exists() and folder != _BUNDLED:
        folder = folder.parent
    if folder not in shown and folder.name not in _SHARED:
        return {str(folder): state_dir("empty")}
    (blank := state_dir("cache") / "blank").touch()
    compiled = file.parent / "__pycache__"
    return {str(file): blank} | ({str(compiled): state_dir("empty")} if compiled.is_dir() else {})
