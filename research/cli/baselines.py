"""The commands for baselines, constraints and their names."""

from pathlib import Path
from typing import Any

import click

from research.cli.bench import FILE
from research.cli.options import Command, options, output_format
from research.cli.output import show, show_facts

_KIND = click.Choice(["baseline", "constraints"], case_sensitive=False)


def _root() -> Path:
    from research.spec.project import Project

    return Project.locate().root


@click.group()
def baseline() -> None:
    """Promote a benchmark to a baseline, or verify one."""


@baseline.command(cls=Command)
@click.argument("run", required=False)
@click.option("--name", metavar="NAME", help="Register it as @NAME.")
@click.option("--to", type=click.Path(file_okay=False, path_type=Path), help="By default, baselines/RUN.")
@click.option("--force", is_flag=True, help="Also if it is unfinished or not clean, or the name is taken.")
@options("constraints", "queue", "results_dir", of="bench")
@output_format
def promote(
    run: str | None,
    name: str | None,
    to: Path | None,
    force: bool,
    constraints: str | None,
    style: str | None,
    **place: Any,
) -> None:
    """Copy a benchmark, by default the newest, to a folder that later ones are compared with."""
    from research.bench.baselines import promotion
    from research.spec.project import Project

    project = Project.locate(**place)
    folder, record = promotion.promote(project, run, to, name, constraints, force=force)
    facts = record.model_dump(include={"run_id", "seal", "forced"})
    show_facts({"baseline": project.show(folder), **facts}, style)


@baseline.command
@click.argument("reference", metavar="BASELINE")
@output_format
def verify(reference: str, style: str | None) -> None:
    """Check that a baseline, a folder or an @name, is what was promoted."""
    from research.bench.baselines import aliases, promotion

    record, _ = promotion.verify(aliases.resolve("baseline", reference, _root()))
    show_facts({"ok": True, **record.model_dump(include={"run_id", "seal", "promoted_at", "forced"})}, style)


@click.group()
def constraints() -> None:
    """Check a spec against pinned values and a baseline."""


@constraints.command(cls=Command)
@click.argument("spec", type=FILE)
@options("constraints", "baseline", of="bench")
@output_format
def check(spec: Path, constraints: str | None, baseline: str | None, style: str | None) -> int:
    """Exit with 12 unless SPEC, frozen or not, has the pinned values and differs only where it may."""
    from research.freezer import check_constraints
    from research.report.tables import Table

    found = check_constraints(spec, constraints, baseline)
    show(found, Table(["constraints"], [[line] for line in found.violations or ["All hold."]]), style)
    return 0 if found.ok else 12


@click.group()
def registry() -> None:
    """Give baselines and constraints an @name."""


@registry.command
@click.argument("kind", type=_KIND)
@click.argument("name")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--force", is_flag=True, help="Also if the name is taken.")
def add(kind: Any, name: str, path: Path, force: bool) -> None:
    """Register a baseline's folder or a constraints file."""
    from research.bench.baselines import aliases, constraints, promotion

    if kind == "baseline":
        promotion.verify(path)
    else:
        constraints.read(path, _root())
    aliases.assign(kind, name, path, _root(), replace=force)


@registry.command
@click.argument("kind", type=_KIND)
@click.argument("name")
def remove(kind: Any, name: str) -> None:
    """Forget a name. What it points at stays."""
    from research.bench.baselines import aliases

    aliases.assign(kind, name, None, _root())


@registry.command
@click.argument("kind", type=_KIND)
@click.argument("name")
def resolve(kind: Any, name: str) -> None:
    """Print the path that a name stands for."""
    from research.bench.baselines import aliases

    click.echo(aliases.resolve(kind, f"@{name.removeprefix('@')}", _root()))


@registry.command("list")
@output_format
def list_names(style: str | None) -> None:
    """List all names."""
    from research.bench.baselines import aliases
    from research.report.tables import Table

    rows = [(kind, f"@{name}", path) for kind, names in aliases.read(_root()) for name, path in names.items()]
    header = ("kind", "name", "path")
    show([dict(zip(header, row, strict=True)) for row in rows], Table(header, rows), style)
