"""The decision procedure: given the runs so far, the next rounds or the verdicts. See docs/reference/statistics.md."""

from research.stats.conclusions import conclude
from research.stats.describe import bootstrap_mean_diff_ci, cohens_d
from research.stats.forecasts import Forecast, forecast
from research.stats.model import (
    MIN_ROUNDS,
    Candidate,
    Conclusion,
    Effect,
    Measure,
    Observation,
    Outcome,
    Round,
    RoundStage,
    Sample,
    ScaleName,
    Settings,
    Stage,
    Threshold,
    Value,
)
from research.stats.noise import Noise, assess_noise
from research.stats.outcomes import winners
from research.stats.schedule import next_rounds, watch_seconds
from research.stats.simulation import Simulation, simulate

__all__ = [
    "MIN_ROUNDS",
    "Candidate",
    "Conclusion",
    "Effect",
    "Forecast",
    "Measure",
    "Noise",
    "Observation",
    "Outcome",
    "Round",
    "RoundStage",
    "Sample",
    "ScaleName",
    "Settings",
    "Simulation",
    "Stage",
    "Threshold",
    "Value",
    "assess_noise",
    "bootstrap_mean_diff_ci",
    "cohens_d",
    "conclude",
    "forecast",
    "next_rounds",
    "simulate",
    "watch_seconds",
    "winners",
]
