"""Flow parameters, described once for Python, the Prefect UI and the command line's help."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from research.help import HELP

Queue = Annotated[Path | None, Field(description=HELP["queue"])]
ResultsDir = Annotated[str | Path | None, Field(description=HELP["results_dir"])]
Sandbox = Annotated[str | None, Field(description=HELP["sandbox"])]
Jobs = Annotated[int | None, Field(description=HELP["jobs"])]
Dask = Annotated[str | None, Field(description=HELP["dask"])]
Notify = Annotated[str | None, Field(description=HELP["notify"])]
Retest = Annotated[bool | None, Field(description=HELP["retest"])]
Propose = Annotated[int | None, Field(description=HELP["propose"], ge=0)]
Seed = Annotated[int | None, Field(description=HELP["seed"])]
Fresh = Annotated[bool, Field(description=HELP["fresh"])]
Alpha = Annotated[float | None, Field(description=HELP["alpha"])]
Reps = Annotated[int | None, Field(description=HELP["reps"])]
MaxReps = Annotated[int | None, Field(description=HELP["max_reps"])]
TopK = Annotated[int | None, Field(description=HELP["top_k"])]
MaxRuns = Annotated[int | None, Field(description=HELP["max_runs"])]
MaxTime = Annotated[float | str | None, Field(description=HELP["max_time"])]
Proposals = Annotated[int | None, Field(description=HELP["n_proposals"], gt=0)]
MaxUsd = Annotated[float | None, Field(description=HELP["max_usd"])]
Model = Annotated[str | None, Field(description=HELP["model"])]
BaseUrl = Annotated[str | None, Field(description=HELP["base_url"])]
ApiKeyEnv = Annotated[str | None, Field(description=HELP["api_key_env"])]
Temperature = Annotated[float | None, Field(description=HELP["temperature"])]


def described(name: str) -> object:
    return Field(description=HELP[name])
