"""The options that several flows share. The `[sweep]` table of `research.toml` holds their defaults."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StrictBool, StrictInt

from research import limits
from research.spec.fields import Name, Seconds, Section
from research.spec.hypothesis import Count
from research.spec.option import Option
from research.spec.settings import Dollars, Whole

MaxTime = Annotated[
    Seconds | None,
    Option(
        "Start no run after this long, such as 90s, 20m or 8h. The same command continues.",
        "TIME",
        accepts=float | str,
    ),
]
MaxUsd = Annotated[
    Dollars | None,
    Option(
        "The most dollars to spend this time, within the project's budget.", "DOLLARS", accepts=float | str
    ),
]


class Options(Section):
    sandbox: Annotated[
        Name | None,
        Option("docker, bubblewrap, or a plugin's name. By default, Docker for an image, else bubblewrap."),
    ] = None
    results_dir: Annotated[
        Name | None,
        Option(
            "Where results are kept: a folder, or s3://BUCKET/PREFIX. By default, research-results.",
            "DIR",
            accepts=str | Path,
        ),
    ] = None
    dask: Annotated[
        Name | None, Option("The address of a Dask scheduler whose workers are to make the runs.", "ADDRESS")
    ] = None
    notify: Annotated[
        Name | None, Option("A Prefect notification block, as TYPE/NAME, that gets the summary.", "BLOCK")
    ] = None
    retest: Annotated[
        StrictBool,
        Option(
            "Measure a decided change again once the workspace or the options have changed.",
            has_negation=True,
        ),
    ] = True
    allow_unread: Annotated[
        StrictBool, Option("Judge even if the command reads no code in a language that the change touches.")
    ] = False
    jobs: Annotated[
        Count,
        Field(le=limits.JOBS),
        Option(
            "How many runs at a time, each on its own cores. By default, one; for infer, up to 8.",
            flags=("-j",),
        ),
    ] = 1
    seed: Annotated[
        Annotated[StrictInt, Field(ge=0, lt=2**63)] | None,
        Option("Seeds the order of runs and each RESEARCH_SEED. By default, random and recorded."),
    ] = None
    fresh: Annotated[
        StrictBool, Option("Measure again what already has a verdict. It counts as another attempt.")
    ] = False
    alpha: Annotated[
        float,
        Field(gt=0, le=0.05),
        Option("The chance that a sweep names any false winner. By default, and at most, 0.05.", "P"),
    ] = 0.05
    reps: Annotated[
        Count | None,
        Option("A fixed number of confirmation rounds. By default, as many as the evidence needs."),
    ] = None
    max_reps: Annotated[
        Annotated[StrictInt, Field(ge=5)] | None,
        Option("The most confirmation rounds for one hypothesis. By default, 100."),
    ] = None
    top_k: Annotated[
        Count | None, Option("The most hypotheses to confirm. By default, all that are promising.")
    ] = None
    watch_runs: Annotated[
        Whole,
        Field(le=limits.WATCH_RUNS),
        Option("The most further runs in which a winner is watched for stalls. By default, 60."),
    ] = 60
    rebuild: Annotated[
        StrictBool,
        Option("Try a small gain in compiled code again in 8 builds with other layouts.", has_negation=True),
    ] = True
    max_runs: Annotated[
        Count | None, Option("Stop within this many sandbox runs. The same command continues.")
    ] = None
    max_time: MaxTime = None
    max_usd: MaxUsd = None
    propose: Annotated[
        Whole | None,
        Option(
            "First append this many proposals, from parameter spaces and the model. By default, 4 with a model."
        ),
    ] = None

    @property
    def sealed(self) -> dict[str, object]:
        """The options that can change a verdict. Budgets only decide how far tonight's sweep gets."""
        names = {"seed", "alpha", "reps", "max_reps", "top_k", "allow_unread", "watch_runs", "rebuild"}
        return self.model_dump(include=names)

    @property
    def follow_ups(self) -> dict[str, Any]:
        """The statistical settings of the rounds that follow a win."""
        return {"watch_runs": self.watch_runs} | ({} if self.rebuild else {"layouts": 0})
