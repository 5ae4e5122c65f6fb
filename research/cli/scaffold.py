"""The projects that `research init` and `research demo` write."""

from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from research.errors import ResearchError, TransportError
from research.sandbox import backends
from research.spec.project import CONFIG, QUEUE

_PACKAGE = Path(__file__).parents[1]
_PYTHON_IMAGE = "python:3.12-slim"
_IMAGE_LINE = f'sandboxImage = "{_PYTHON_IMAGE}"\n'


def _needs_image(sandbox: str | None) -> bool:
    """True if runs would use Docker, whose default image has no Python."""
    return backends.choose(sandbox, None).name == "docker"


def _write(folder: Path, contents: Mapping[Path, bytes]) -> list[Path]:
    for name, content in contents.items():
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            raise ResearchError(
                f"{folder / name} exists already, and nothing was written. Name another folder."
            )
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return [folder / name for name in contents]


def _contents(source: Path, pattern: str, place: Path) -> dict[Path, bytes]:
    found = (path for path in sorted(source.glob(pattern)) if path.is_file() and path.suffix != ".pyc")
    return {place / path.relative_to(source): path.read_bytes() for path in found}


def starter(folder: Path) -> list[Path]:
    contents = _contents(_PACKAGE / "starter", "**/*", Path())
    with suppress(TransportError):  # `research doctor` explains that, and the files are still worth having.
        if _needs_image(None):
            contents[Path(CONFIG)] = contents[Path(CONFIG)].replace(b"# sandboxImage", b"sandboxImage")
    return _write(folder, contents)


def benchmark(folder: Path) -> list[Path]:
    source = _PACKAGE / "bench"
    contents = {Path("bench.yaml"): (source / "starter.yaml").read_bytes()}
    return _write(folder, contents | _contents(source / "suite", "**/*", Path("tasks")))


def p_programs(folder: Path) -> list[Path]:
    return _write(folder, _contents(_PACKAGE / "infer" / "examples", "**/*", Path()))


def demo(folder: Path, sandbox: str | None) -> Path:
    """Write the demo's project, and return its queue's path."""
    source = Path(str(files("research.hypotheses").joinpath(QUEUE.name))).parent
    contents = _contents(source, QUEUE.name, QUEUE.parent) | _contents(source, "workload/*", QUEUE.parent)
    if _needs_image(sandbox):
        contents[Path(CONFIG)] = _IMAGE_LINE.encode()
    _write(folder, contents)
    return folder / QUEUE
