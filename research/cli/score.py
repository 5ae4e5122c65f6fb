"""The commands that read benchmarks: `score`, `audit`, `runs diff` and `runs unpack`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from research.cli.options import command, output_format
from research.cli.output import show
from research.cli.results import OUTPUT_FILE, results_at, where, write_output
from research.errors import Tainted

_threshold = click.option(
    "--threshold", default=1.0, metavar="REWARD", help="The least reward that passes. By default, 1."
)
_alpha = click.option(
    "--alpha", type=float, default=0.05, metavar="P", help="By default 0.05, which gives 95% intervals."
)
_report = click.option(
    "--report", type=OUTPUT_FILE, metavar="FILE", help="Also write an HTML page. With -, print only that."
)


def _constants(_context: click.Context, _option: click.Parameter, given: Sequence[str]) -> dict[str, float]:
    constants: dict[str, float] = {}
    for text in given:
        name, _, number = (part.strip() for part in text.rpartition("="))
        try:
            value = float(f"{number[:-1].strip()}e-2" if number.endswith("%") else number)
        except ValueError:
            name = ""
        if not name:
            raise click.BadParameter(f"{text!r} is not like paper=0.577 or paper=57.7%.")
        if constants.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} has two values. Give each its own name.")
    return constants


def _publish(path: Path, page: str) -> None:
    from research._util.progress import say

    write_output(path, page.encode())
    if str(path) != "-":
        say(f"Report: {path}")


@command
@click.argument("run", required=False)
@click.option(
    "-k",
    type=click.IntRange(min=1),
    multiple=True,
    metavar="K",
    help="Show pass@K. Repeatable. By default, K is the attempts at each task.",
)
@click.option(
    "--against-constant",
    "against",
    multiple=True,
    callback=_constants,
    metavar="NAME=VALUE",
    help="Compare the total, or the dataset called NAME, with a pass rate: paper=57.7%. Repeatable.",
)
@_threshold
@_alpha
@_report
@where
@output_format
def score(
    run: str | None,
    k: tuple[int, ...],
    against: dict[str, float],
    threshold: float,
    alpha: float,
    report: Path | None,
    style: str | None,
    **place: Any,
) -> None:
    """Score a benchmark: pass rates with intervals, and what is tainted.

    RUN is a unique part of a benchmark's id, its folder, or a job folder that Harbor wrote. By default, it is the
    last benchmark.
    """
    from research.bench.report import tables
    from research.bench.scores.score import score as compute_score
    from research.bench.stored import find

    found = find(run, results_at(place))
    result = compute_score(found, k=k, against=against, threshold=threshold, alpha=alpha)
    if report:
        from research.bench.report.page import score_page

        _publish(report, score_page(found, result))
    if str(report) != "-":
        show(result, tables.score(result), style)


@command
@click.argument("a")
@click.argument("b")
@_threshold
@_alpha
@_report
@where
@output_format
def diff(
    a: str, b: str, threshold: float, alpha: float, report: Path | None, style: str | None, **place: Any
) -> None:
    """Test whether benchmark B is better or worse than A.

    Each is a unique part of a benchmark's id, its folder, or a job folder that Harbor wrote. Both must be over the
    same tasks.
    """
    from research.bench.report import tables
    from research.bench.scores.diff import diff as compare
    from research.bench.stored import find

    results = results_at(place)
    result = compare(find(a, results), find(b, results), threshold=threshold, alpha=alpha)
    if report:
        from research.bench.report.page import diff_page

        _publish(report, diff_page(result))
    if str(report) != "-":
        show(result, tables.diff(result), style)


@command
@click.argument("run", required=False)
@click.option(
    "--policy",
    type=click.Choice(["report", "strict"], case_sensitive=False),
    default="report",
    help="strict exits 23 unless every attempt is clean. By default, it only reports.",
)
@where
@output_format
def audit(run: str | None, policy: str, style: str | None, **place: Any) -> None:
    """Look for forbidden lookups and missing traces in a benchmark.

    RUN is any unique part of a benchmark's id, its folder, or the folder of a Harbor job. By default, it is the
    newest benchmark.
    """
    from research.bench import stored
    from research.bench.audit import audit as audited
    from research.bench.report.audit import findings

    found = audited(stored.find(run, results_at(place)))
    show(found, findings(found), style)
    if policy == "strict" and (found.tainted or found.untraced or not found.clean):
        raise Tainted(
            f"{found.run_id} is not clean: {found.tainted:,} tainted and {found.untraced:,} untraced "
            f"of {len(found.attempts):,}."
        )


@command
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--run", metavar="RUN", help="By default, the newest benchmark.")
@click.option("--task", metavar="PATTERN", default="*", help="Only these tasks, such as 'text/*'.")
@where
def unpack(folder: Path, run: str | None, task: str, **place: Any) -> None:
    """Write each attempt of a benchmark as files: its result, trajectory and changes."""
    from research._util.text import count
    from research.bench import stored
    from research.bench.unpack import write

    written = write(stored.find(run, results_at(place)), folder, task)
    click.echo(f"Wrote {count(written, 'attempt')} to {folder}")
