"""The commands that freeze inputs, and run what is frozen."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from research.cli.options import command, flow_options, options, output_format
from research.cli.output import show, show_facts, shown
from research.cli.sweep import fail_on, run_verdict_flow
from research.errors import UsageError

FILE = click.Path(dir_okay=False, path_type=Path)


@command
@click.argument("source", metavar="SPEC", type=FILE, required=False)
@click.option("-o", "--output", type=FILE, help="By default, NAME.frozen.yaml beside SPEC.")
@click.option("--resolve/--no-resolve", default=True, help="Ask the endpoint which version the model is.")
@options("sandbox", "seed", "alpha", "reps", "max_reps", "top_k")
@output_format
def freeze(source: Path | None, output: Path | None, style: str | None, **settings: Any) -> None:
    """Pin every input of a benchmark or a queue, and seal it.

    SPEC is a benchmark's YAML or a queue's JSON: by default bench.yaml, or else the project's queue. The options
    from --sandbox on are for a queue.
    """
    from research import freezer
    from research.spec.project import Project

    if source is None:
        project = Project.locate()
        source = Path(project.show(next(project.root.glob("bench.yaml"), project.queue)))
    made = freezer.freeze(source, output, **settings)
    show_facts(dict(made), style)


@command
@click.argument("frozen", type=FILE, required=False)
@click.option("--explain", is_flag=True, help="Print the plan, and run nothing.")
@flow_options("bench", without=["queue"])
@fail_on
@output_format
def run(
    frozen: Path | None, explain: bool, style: str | None, fail_on: Sequence[str], **settings: Any
) -> int:
    """Run what was frozen, unless an input has drifted.

    FROZEN is by default the project's bench.frozen.yaml. The same command continues after an interruption.
    For a benchmark, --jobs is by default its concurrency.
    """
    from research.spec.frozen_file import FrozenFile

    if frozen and FrozenFile.read(frozen).flow == "sweep":
        return _run_queue(frozen, explain, style, fail_on, settings)
    if fail_on:
        raise UsageError("--fail-on is for a frozen queue. A benchmark has no verdicts: see --constraints.")
    from research.bench.benchmark import Benchmark

    shared = {name: settings[name] for name in ("results_dir", "jobs", "fresh", "max_usd")}
    benchmark = Benchmark.open(frozen, **shared)
    benchmark.check_edits(is_named=frozen is not None)
    if explain:
        from research.bench import dry_run

        show(*dry_run.explain(benchmark, settings["constraints"], settings["baseline"]), style)
        return 0
    from research import flows
    from research.bench.report import tables

    score = shown(lambda: flows.bench(benchmark.path, **settings), tables.score, style)
    return 0 if score.total.n_answered else 1


def _run_queue(
    frozen: Path, explain: bool, style: str | None, failing: Sequence[str], settings: dict[str, Any]
) -> int:
    from research.spec.frozen_file import FrozenFile
    from research.sweep import frozen_queue

    if given := [name for name in ("constraints", "baseline", "partial") if settings.pop(name)]:
        raise UsageError(f"--{given[0]} is for a benchmark, and {frozen} is a queue.")
    file = FrozenFile.read(frozen)
    if not explain:
        queue = frozen_queue.options(frozen, file)["queue"]
        return run_verdict_flow("sweep", style, failing, settings | {"queue": queue}, frozen=frozen)
    from research.freezer import explain_queue

    show_facts(explain_queue(frozen, file), style)
    return 0
