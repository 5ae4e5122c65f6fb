"""Schedules, work pools and deployments, installed as `research.deployments`."""

import research.flows  # noqa: F401  It must be the first to import Prefect.
from research.deployments.register import deploy

__all__ = ["deploy"]
