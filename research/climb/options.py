"""The options of the `climb` flow, which are also the `[climb]` table of `research.toml`."""

from typing import Annotated, Any

from pydantic import StrictBool, StrictStr

from research.spec.fields import Name
from research.spec.flow_options import AFTER_A_WIN, MODEL, FlowOptions
from research.spec.hypothesis import Count
from research.spec.option import Option
from research.spec.options import MaxTime, MaxUsd


class ClimbOptions(FlowOptions):
    positional = ("problem",)
    shared = (
        "queue",
        "results_dir",
        "sandbox",
        "jobs",
        "seed",
        "fresh",
        "check",
        *AFTER_A_WIN,
        *MODEL,
        "temperature",
    )
    has_table = True
    problem: Annotated[
        Name | None,
        Option(
            "A bundled problem's name, or a file.py or module:attribute that makes one. By default, the project.",
            is_flag=False,
        ),
    ] = None
    agent: Annotated[
        Name | None,
        Option(
            "claude-code, codex, a model's name, file.py:function, or none. By default, the project's model."
        ),
    ] = None
    climber: Annotated[
        Name | None,
        Option(
            "A file.py:attribute or module:attribute that holds a Climber with your own policies.",
            "FILE:NAME",
        ),
    ] = None
    evaluations: Annotated[
        Count | None,
        Option("The most times to run and score a program, with the confirmation. By default, 50."),
    ] = None
    max_time: MaxTime = None
    max_usd: MaxUsd = None
    learning: Annotated[
        StrictBool, Option("Carry lessons from one search to the next.", has_negation=True)
    ] = False
    description: StrictStr = ""
    holdout: dict[str, Any] | None = None
