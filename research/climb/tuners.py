"""Tuners choose values for declared parameters, with no model call."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from research.climb.parameters import Parameter, Value
from research.errors import UsageError
from research.spec import space as spaces

_DRAWS = 200


class Trial(NamedTuple):
    values: dict[str, Value]
    score: float | None
    """The score, signed so that higher is better. It is `None` if the trial failed or is not scored yet."""


class Tuner(ABC):
    @abstractmethod
    def ask(self, space: Mapping[str, Parameter], trials: Sequence[Trial], seed: int) -> dict[str, Value]:
        """Return the next values to try. Depend on nothing but the arguments, so that a search can resume."""


class RandomSearch(Tuner):
    def ask(self, space: Mapping[str, Parameter], trials: Sequence[Trial], seed: int) -> dict[str, Value]:
        chance, tried = random.Random(seed), [trial.values for trial in trials]
        draws = (
            {name: parameter.at(chance.random()) for name, parameter in space.items()} for _ in range(_DRAWS)
        )
        return next((values for values in draws if values not in tried), tried[0] if tried else {})


class TPE(Tuner):
    """Optuna's tree-structured Parzen estimator, which tries more where scores were good."""

    def __init__(self, *, startup_trials: int = 8) -> None:
        self.startup_trials = startup_trials
        _optuna()

    def ask(self, space: Mapping[str, Parameter], trials: Sequence[Trial], seed: int) -> dict[str, Value]:
        optuna = _optuna()
        kinds = {name: _distribution(optuna.distributions, parameter) for name, parameter in space.items()}
        sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=self.startup_trials)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        optuna.logging.set_verbosity(verbosity)
        worst = min((trial.score for trial in trials if trial.score is not None), default=0)
        for values, score in trials:
            with suppress(ValueError):  # The program's own values can lie outside the space.
                value = worst if score is None else score
                study.add_trial(optuna.trial.create_trial(params=values, distributions=kinds, value=value))
        asked: dict[str, Value] = study.ask(kinds).params
        is_new = all(asked != trial.values for trial in trials)
        return asked if is_new else RandomSearch().ask(space, trials, seed)


def _optuna() -> Any:
    try:
        import optuna
    except ModuleNotFoundError:
        raise UsageError('The TPE tuner needs the extra. In a clone, run: pip install ".[optuna]"') from None
    return optuna


def _distribution(kinds: Any, parameter: Parameter) -> Any:
    span = parameter.range
    if span is None:
        return kinds.CategoricalDistribution(parameter.choices)
    if spaces.is_whole(span):
        return kinds.IntDistribution(span.min, span.max, log=span.log, step=span.step or 1)
    return kinds.FloatDistribution(span.min, span.max, log=span.log, step=span.step)
