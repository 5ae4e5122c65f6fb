"""The settings of one sweep: flags and flow parameters, over the `[sweep]` table of `research.toml`."""

from typing import Annotated

from pydantic import Field, StrictBool, StrictInt

from research import limits
from research.spec.fields import Name, Seconds, Section
from research.spec.hypothesis import Count
from research.spec.settings import Dollars, Whole


class Options(Section):
    sandbox: Name | None = None
    results_dir: Name | None = None
    dask: Name | None = None
    notify: Name | None = None
    retest: StrictBool = True
    allow_unread: StrictBool = False
    jobs: Annotated[Count, Field(le=limits.JOBS)] = 1
    seed: Annotated[StrictInt, Field(ge=0, lt=2**63)] | None = None
    fresh: StrictBool = False
    alpha: Annotated[float, Field(gt=0, le=0.05)] = 0.05
    reps: Count | None = None
    max_reps: Annotated[StrictInt, Field(ge=5)] | None = None
    top_k: Count | None = None
    max_runs: Count | None = None
    max_time: Seconds | None = None
    max_usd: Dollars | None = None
    propose: Whole | None = None

    @property
    def sealed(self) -> dict[str, object]:
        """Those that can change a verdict. Budgets only decide how far tonight's sweep gets."""
        return self.model_dump(include={"seed", "alpha", "reps", "max_reps", "top_k", "allow_unread"})
