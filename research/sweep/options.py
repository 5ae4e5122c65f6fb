"""The options of `sweep` and of the flows that are parts or forms of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from research.spec.flow_options import AFTER_A_WIN, MODEL, FlowOptions
from research.spec.hypothesis import Count
from research.spec.option import Option

FEWEST_ROUNDS = 3
_WHERE = ("queue", "results_dir", "sandbox", "jobs", "dask", "seed")
_CAPS = ("max_runs", "max_time", "max_usd")
_TEST = ("alpha", "reps", "max_reps")


class ScreenOptions(FlowOptions):
    shared = (*_WHERE, "fresh", "top_k", "check", *_CAPS)


class ValidateOptions(FlowOptions):
    shared = (*ScreenOptions.shared, *_TEST, *AFTER_A_WIN, *MODEL)


class SweepOptions(FlowOptions):
    shared = (*ValidateOptions.shared, "temperature", "propose", "retest", "notify")
    frozen: Annotated[
        Path | None,
        Option(
            "A queue that `research freeze` wrote. Nothing runs if an input has changed since.", is_flag=False
        ),
    ] = None


class PlanOptions(FlowOptions):
    shared = (*_WHERE, *_TEST, "top_k", "max_time")
    rounds: Annotated[
        int, Field(ge=FEWEST_ROUNDS), Option("How many pairs of baseline runs to make. By default, 12.")
    ] = 12


class ProposeOptions(FlowOptions):
    shared = ("queue", "seed", "results_dir", "sandbox", *MODEL, "temperature", "max_usd")
    n_proposals: Annotated[
        Count | None,
        Option(
            "How many to append. By default, 4 from a model, and a grid of up to 64 or else 16 samples.",
            flags=("-n",),
        ),
    ] = None


class CompareOptions(FlowOptions):
    """The options of `compare`. The queue's validation checks most of them, once they are in a hypothesis."""

    positional = ("base", "head", "command")
    shared = (
        "allow_unread",
        "results_dir",
        "sandbox",
        "jobs",
        "seed",
        "fresh",
        "check",
        *_TEST,
        *AFTER_A_WIN,
        *_CAPS,
    )
    base: Annotated[str, Option("The revision to compare with.", is_flag=False)]
    head: Annotated[
        str | None, Option("The revision to judge. By default, the working tree.", is_flag=False)
    ] = None
    command: Annotated[
        Sequence[str], Option("The command to measure. By default, research.toml's scenarios.", is_flag=False)
    ] = ()
    repository: Annotated[
        Path | None, Option("The folder to run in. By default, the current one.", is_flag=False)
    ] = None
    merge_base: Annotated[
        bool,
        Option("Compare with where HEAD left BASE (the default), or with BASE itself.", has_negation=True),
    ] = True
    setup: Annotated[
        Sequence[Sequence[str]], Option("Run this once for each side, untimed. Can be repeated.", "COMMAND")
    ] = ()
    setup_network: Annotated[bool, Option("Let the set-up reach the network.")] = False
    image: Annotated[str | None, Option("Run in this Docker image, or Dockerfile.")] = None
    metric: Annotated[
        str | None, Option("wall_s (the default), cpu_s, max_rss_mb, or one that the command prints.")
    ] = None
    direction: Annotated[
        str | None, Option("Of a printed metric: higher-is-better or lower-is-better.", "WAY")
    ] = None
    metrics_from: Annotated[
        str | None, Option("pytest-benchmark, criterion, hyperfine, or a .json file.", "SOURCE")
    ] = None
    timeout: Annotated[
        float | str | None, Option("Of one run. By default, 15m.", "TIME", accepts=float | str)
    ] = None
    tolerance: Annotated[
        float | str | None,
        Option("A slowdown that does not fail the check, such as 2%.", "SIZE", accepts=float | str),
    ] = None
