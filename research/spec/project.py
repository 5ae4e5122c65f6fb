"""A user's project: its folder, queue, results and `research.toml`."""

import os
import re
from pathlib import Path
from typing import Any, Self

from pydantic import create_model
from pydantic.alias_generators import to_snake

from research import registry
from research._util.base_model import Frozen, digest
from research._util.home import home
from research.errors import MalformedInput, UsageError
from research.spec.fields import Id, Name, Variable, slug, words
from research.spec.hypothesis import Dimension, Shared
from research.spec.options import Options
from research.spec.problems import explaining, parse_toml, read_text
from research.spec.settings import BudgetLimits, ModelSettings, Price

QUEUE = Path("hypotheses/queue.json")
CONFIG = "research.toml"
RESULTS = "research-results"
_LEDGER = "_ledger/ledger.sqlite"
_TABLES = ("sweep", "model", "budget", "prices")
_SHARED_OPTIONS = {"results_dir", "sandbox", "jobs", "max_usd", "watch_runs", "rebuild"}
MODEL_OPTIONS = {
    "model": "name",
    "base_url": "base_url",
    "api_key_env": "api_key_env",
    "temperature": "temperature",
}


class Config(Shared):
    """`research.toml`: defaults for every hypothesis, and for the sweep's options."""

    space: dict[Variable, Dimension] = {}
    parent: Id | None = None
    sweep: Options = Options()
    model: ModelSettings = ModelSettings()
    budget: BudgetLimits = BudgetLimits()
    prices: dict[Name, Price] = {}


class Project(Frozen):
    root: Path
    queue: Path
    results: Path | str
    """The results' folder, or an `s3://` address."""
    defaults: dict[str, Any]
    """Hypothesis keys from `research.toml`, as written."""
    options: Options
    flags: Options
    """The options without what research.toml says."""
    model: ModelSettings
    model_flags: ModelSettings
    """The model's settings without what research.toml says."""
    budget: BudgetLimits
    prices: dict[str, Price]
    tables: dict[str, Any]
    """The tables of `research.toml` that belong to other flows than the sweep, by flow, as written."""
    ledger: Path

    @classmethod
    def locate(
        cls, queue: Path | str | None = None, results_dir: Path | str | None = None, **options: object
    ) -> Self:
        """Find the project from its queue, or else from the current folder. Options of `None` are not set."""
        if queue is None:
            root = _enclosing_project(Path.cwd())
            path = root / QUEUE
        else:
            path = _in_utf8(Path(os.path.abspath(Path(queue).expanduser())))  # noqa: PTH100
            path = path / QUEUE if path.is_dir() else path
            root = _root_of(path)
        return cls.at(root, path, results_dir, **options)

    @classmethod
    def at(cls, root: Path, queue: Path, results_dir: Path | str | None, **options: object) -> Self:
        root = root.resolve()
        defaults, tables, config = _read_config(root / CONFIG)
        given = {name: value for name, value in options.items() if value is not None}
        if given.get("fresh") is False:  # A flag that is left out arrives as this.
            del given["fresh"]
        if checks := given.pop("check", None):
            defaults["check"] = _commands(checks)
        flags = {key: given.pop(name) for name, key in MODEL_OPTIONS.items() if name in given}
        with explaining(UsageError):
            chosen = Options.model_validate(config.sweep.model_dump(exclude_unset=True) | given)
            model = ModelSettings.model_validate(_kept(config.model, flags) | flags)
        configured_place = chosen.results_dir or RESULTS
        if "://" not in configured_place:
            configured_place = str(root / Path(configured_place).expanduser())
        results = location(results_dir or configured_place)
        queue = queue.parent.resolve() / queue.name
        return cls(
            root=root,
            queue=queue,
            results=results,
            defaults=defaults,
            options=chosen,
            flags=Options.model_validate(given),
            model=model,
            model_flags=ModelSettings.model_validate(flags),
            budget=config.budget,
            prices=config.prices,
            tables=tables,
            ledger=_ledger(root, config.budget, location(configured_place), results),
        )

    def without_sweep_options(self) -> Self:
        """The project for a flow that is no sweep. Of `[sweep]`, it takes only the options that are shared."""
        shared = self.options.model_dump(include=_SHARED_OPTIONS, exclude_unset=True)
        options = Options.model_validate(shared | self.flags.model_dump(exclude_unset=True))
        return self.model_copy(update={"options": options})

    @property
    def local_results(self) -> list[Path]:
        """The folders that the harness writes to, which no run may see."""
        ledger = [] if self.ledger.is_relative_to(self.results) else [self.ledger.parent]
        return [place for place in (self.results, *ledger) if isinstance(place, Path)]

    @property
    def memory(self) -> Path:
        """The file that holds what searches have learned."""
        return self.ledger.with_name("lessons.sqlite")

    def show(self, path: Path | str) -> str:
        """A path as the user would type it here."""
        return str(path).removeprefix(f"{Path.cwd()}/")


def _commands(given: Any) -> list[Any]:
    """Return the argument vectors of `--check`, whose items are lines for a shell or vectors already."""
    lines = [given] if isinstance(given, str) else given
    try:
        return [words(each) if isinstance(each, str) else list(each) for each in lines]
    except ValueError as error:
        raise UsageError(f"Cannot split the check into words: {error}.") from None


def _kept(configured: ModelSettings, flags: dict[str, object]) -> dict[str, Any]:
    """Return the configured settings that still apply. A key and a protocol stay with their endpoint."""
    moved = (
        configured.base_url
        and str(flags.get("base_url", configured.base_url)).rstrip("/") != configured.base_url
    )
    return configured.model_dump(exclude_unset=True, exclude={"api_key_env", "api"} if moved else None)


def _ledger(root: Path, budget: BudgetLimits, configured: Path | str, results: Path | str) -> Path:
    """Return the ledger's path. It follows --results-dir only if there is no budget to evade."""
    if budget.ledger:
        return (root / Path(budget.ledger).expanduser()).resolve() / _LEDGER
    own = (configured if isinstance(configured, Path) else root / RESULTS) / _LEDGER
    if budget.model_fields_set or own.exists():
        return own
    return (results if isinstance(results, Path) else comparisons_folder(root)) / _LEDGER


def comparisons_folder(root: Path) -> Path:
    """Where `compare` keeps the results of a project that has no results folder."""
    return home() / "comparisons" / f"{slug(root.name)}-{digest(os.fsdecode(root))[:8]}"


def location(results: Path | str) -> Path | str:
    """Return the results' place as an absolute folder, or an S3 address without a closing slash."""
    # A `Path` made from an address has lost one of its two slashes.
    if address := re.fullmatch(r"([A-Za-z][A-Za-z0-9+]+):/+(.*?)/*", str(results)):
        if address[1].lower() != "s3" or not re.fullmatch(r"[^/@?]+(/[^?]*)?", address[2]):
            raise UsageError(
                "Results go to a folder or to s3://BUCKET/PREFIX. Put credentials and AWS_ENDPOINT_URL in variables."
            )
        return f"s3://{address[2]}"
    return _in_utf8(Path(results).expanduser().resolve())


def _in_utf8(path: Path) -> Path:
    """Return the path if it is UTF-8, which Arrow and Prefect require."""
    if (shown := os.fsencode(path).decode(errors="backslashreplace")) != str(path):
        raise UsageError(f"The path {shown} is not UTF-8. Rename the part with the odd bytes.")
    return path


def _enclosing_project(here: Path) -> Path:
    marks = (QUEUE, CONFIG, ".git")
    # A home folder under git (dotfiles) is nobody's project.
    folders = (folder for folder in (here, *here.parents) if folder != Path.home())
    return next((folder for folder in folders if any((folder / mark).exists() for mark in marks)), here)


def _root_of(queue: Path) -> Path:
    """Return the folder above `hypotheses`. A queue kept elsewhere belongs to the project that it is in."""
    if queue.parent.name == QUEUE.parent.name:
        return queue.parent.parent
    return _enclosing_project(queue.parent)


def _read_config(path: Path) -> tuple[dict[str, Any], dict[str, Any], Config]:
    """Return the defaults for hypotheses and the flows' own tables, both as written, and the validated rest."""
    data = parse_toml(read_text(path), path) if path.exists() else {}
    models = {
        name: registry.FLOWS[name].load("options") for name in data.keys() & registry.FLOWS.keys() - {"sweep"}
    }
    fields: dict[str, Any] = {name: (model, ...) for name, model in models.items() if model.has_table}
    with explaining(MalformedInput, f"{path}: "):
        config = (create_model("Config", __base__=Config, **fields) if fields else Config).model_validate(
            data
        )
    tables = {name: data.pop(name) for name in fields}
    return {key: value for key, value in data.items() if to_snake(key) not in _TABLES}, tables, config
