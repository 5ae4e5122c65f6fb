"""A user's project: its folder, queue, results and `research.toml`."""

import os
import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from research.errors import MalformedInput, UsageError
from research.frozen import Frozen
from research.spec.fields import Id, Variable
from research.spec.hypothesis import Dimension, Shared
from research.spec.options import Options
from research.spec.problems import explain, read_text

QUEUE = Path("hypotheses/queue.json")
CONFIG = "research.toml"
RESULTS = "research-results"


class Config(Shared):
    """`research.toml`: defaults for every hypothesis, and for the sweep's options."""

    space: dict[Variable, Dimension] = {}
    parent: Id | None = None
    sweep: Options = Options()


class Project(Frozen):
    root: Path
    queue: Path
    results: Path
    defaults: dict[str, Any]
    """Hypothesis keys from `research.toml`, as written."""
    options: Options

    @classmethod
    def locate(
        cls, queue: Path | str | None = None, results_dir: Path | str | None = None, **options: object
    ) -> Self:
        """Find the project from its queue, or else from the current folder. Options of `None` are not set."""
        if queue is None:
            root = _enclosing_project(Path.cwd())
            path = root / QUEUE
        else:
            path = Path(os.path.abspath(Path(queue).expanduser()))  # noqa: PTH100
            path = path / QUEUE if path.is_dir() else path
            root = _root_of(path)
        return cls.at(root, path, results_dir, **options)

    @classmethod
    def at(cls, root: Path, queue: Path, results_dir: Path | str | None, **options: object) -> Self:
        root = root.resolve()
        defaults, configured = _read_config(root / CONFIG)
        given = {name: value for name, value in options.items() if value is not None and value is not False}
        try:
            chosen = Options.model_validate(configured.model_dump(exclude_unset=True) | given)
        except ValidationError as error:
            raise UsageError(explain(error)) from None
        if "://" in str(results_dir):
            raise UsageError(f"The results folder must be a local path, not {results_dir}.")
        results = Path(results_dir).expanduser().resolve() if results_dir else root / RESULTS
        queue = queue.parent.resolve() / queue.name
        return cls(root=root, queue=queue, results=results, defaults=defaults, options=chosen)

    def show(self, path: Path) -> str:
        """A path as the user would type it here."""
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _enclosing_project(here: Path) -> Path:
    marks = (QUEUE, CONFIG, ".git")
    # A home folder under git (dotfiles) is nobody's project.
    folders = (folder for folder in (here, *here.parents) if folder != Path.home())
    return next((folder for folder in folders if any((folder / mark).exists() for mark in marks)), here)


def _root_of(queue: Path) -> Path:
    """The folder above `hypotheses`. A queue kept elsewhere belongs to the project that it is in."""
    if queue.parent.name == QUEUE.parent.name:
        return queue.parent.parent
    return _enclosing_project(queue.parent)


def _read_config(path: Path) -> tuple[dict[str, Any], Options]:
    if not path.exists():
        return {}, Options()
    try:
        data = tomllib.loads(read_text(path).removeprefix("\ufeff"))
        config = Config.model_validate(data)
    except tomllib.TOMLDecodeError as error:
        raise MalformedInput(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise MalformedInput(f"{path} nests too deeply. Simplify it.") from None
    except ValidationError as error:
        raise MalformedInput(f"{path}: {explain(error)}") from None
    return {key: value for key, value in data.items() if to_snake(key) != "sweep"}, config.sweep
