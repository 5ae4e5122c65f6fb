"""The options of the `bench` flow."""

from pathlib import Path
from typing import Annotated

from research.spec.flow_options import FlowOptions
from research.spec.option import Option


class BenchOptions(FlowOptions):
    positional = ("frozen",)
    shared = ("queue", "results_dir", "jobs", "fresh", "max_usd")
    frozen: Annotated[
        Path | None,
        Option(
            "A file that `research freeze` wrote. Nothing runs if an input has changed since.", is_flag=False
        ),
    ] = None
    constraints: Annotated[str | None, Option("A constraints file, or its @name.", "FILE")] = None
    baseline: Annotated[str | None, Option("A baseline's folder, or its @name.", "DIR")] = None
    partial: Annotated[bool, Option("Begin even if the budget might not cover every attempt.")] = False
