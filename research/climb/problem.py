"""What a search is to improve."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from numbers import Real
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, TypeAlias

from research.errors import Rejected, UsageError
from research.limits import ID_LENGTH
from research.spec.fields import slug
from research.spec.problems import read_text
from research.workspace.layers import inside

ScoreFunction: TypeAlias = Callable[[Path], float | Mapping[str, Any]]
SOLUTION = "solution.py"
TIME_LIMIT_S = 60
_BUNDLED = "research.climb.problems"


def bundled() -> list[str]:
    return [module.name.replace("_", "-") for module in iter_modules(import_module(_BUNDLED).__path__)]


class Problem:
    """A script to write, given `score`; a repository to change, given `workspace`; or else a bundled problem.

    `keys` are those of a hypothesis, such as `data`, `setup`, `sandbox_image`, `scenarios` and `mutable`.
    """

    def __init__(
        self,
        name: str,
        *,
        score: ScoreFunction | None = None,
        description: str = "",
        output: str | Path | Sequence[str] = (),
        higher_is_better: bool = True,
        time_limit_s: float | str = TIME_LIMIT_S,
        baseline: float | str | Path | None = None,
        holdout: ScoreFunction | Mapping[str, Any] | None = None,
        score_time_limit_s: float = 60,
        workspace: str | os.PathLike[str] | None = None,
        **keys: Any,
    ) -> None:
        self.name, self.id = str(name), slug(str(name))[:ID_LENGTH].strip("-") or "problem"
        self.score, self.holdout, self.description, self.keys = score, holdout, description, keys
        self.higher_is_better, self.time_limit_s = higher_is_better, time_limit_s
        self.score_time_limit_s = score_time_limit_s
        self.workspace = None if workspace is None else Path(workspace).expanduser().resolve()
        if isinstance(baseline, Real) and not isinstance(baseline, bool):  # NumPy's too.
            baseline = float(baseline)
        self.baseline = read_text(baseline) if isinstance(baseline, Path) else baseline
        outputs = [output] if isinstance(output, str | Path) else output
        try:
            self.outputs = tuple(inside(str(path).rstrip("/")) for path in outputs)
        except Rejected as error:
            raise UsageError(f"output: {error}. Name a file or folder that the solution writes.") from None
        for_scripts = output or baseline is not None or not higher_is_better or time_limit_s != TIME_LIMIT_S
        if score is None and workspace is None:
            if for_scripts or holdout or keys:
                raise UsageError(f"The problem {name!r} needs score=, or workspace= for a repository.")
            self._become_bundled()
        elif workspace is not None and (score or for_scripts or callable(holdout)):
            raise UsageError(
                "A repository is scored by its scenarios, so it takes no score, output, baseline, direction or time "
                "limit. Set `scenarios` and `metrics`, and give holdout= as a dict of `scenarios` and `data`."
            )
        elif score is not None:
            self._check_script()

    def _check_script(self) -> None:
        if not callable(self.score) or not (self.holdout is None or callable(self.holdout)):
            raise UsageError(
                "score and holdout must be functions that take a run's folder and return a number."
            )
        number = isinstance(self.baseline, int | float) and math.isfinite(self.baseline)
        if isinstance(self.baseline, bool) or not (number or isinstance(self.baseline, str | None)):
            raise UsageError(
                f"baseline is {self.baseline!r}. Give a score, a solution's source, or its Path."
            )
        if isinstance(self.baseline, str) and self.baseline.endswith(".py") and " " not in self.baseline:
            self.baseline = read_text(Path(self.baseline))
        if not (isinstance(self.score_time_limit_s, Real) and 0 < self.score_time_limit_s < math.inf):
            raise UsageError(f"score_time_limit_s is {self.score_time_limit_s!r}. Give seconds, above zero.")

    def _become_bundled(self) -> None:
        if self.id not in bundled():
            raise UsageError(
                f"There is no bundled problem {self.name!r}. Choose from {', '.join(bundled())}, or give score=."
            )
        own = self.description
        vars(self).update(vars(import_module(f"{_BUNDLED}.{self.id.replace('-', '_')}").PROBLEM))
        self.description = own or self.description

    def __repr__(self) -> str:
        return f"Problem({self.name!r})"
