"""`sandbox-rep`, which is the same in every flow."""

import time
from collections.abc import Sequence
from typing import Any, cast

from prefect.runtime import flow_run
from prefect.settings import get_current_settings

from research.errors import TransportError
from research.execution import caches, pool
from research.execution.run import RunSpec, SandboxResults
from research.tasks.policy import stage

_SHARED_SECONDS = 0.5


class FailedInTransport(TransportError):
    """Fails the task run, so that Prefect shows it and does not cache it, and still carries its results."""

    def __init__(self, results: SandboxResults) -> None:
        super().__init__(results)
        self.results = results

    def __str__(self) -> str:
        return str(self.results.items[-1].error)


@stage(
    "sandbox-rep",
    key=lambda specs: (specs[0].slot.series, [(spec.subject, spec.slot, spec.scenario.id) for spec in specs]),
    title=lambda specs: (
        f"{specs[0].name}, and up to {len(specs) - 1} more short runs" if specs[1:] else specs[0].name
    ),
)
def sandbox_rep(specs: Sequence[RunSpec]) -> SandboxResults:
    """Run a command once, in a fresh sandbox. A crash or a timeout is a result.

    A task run costs twice what a sandbox does, so short runs can share one. It then makes them in turn, and
    leaves the rest after a failure or half a second.
    """
    deadline = time.monotonic() + _SHARED_SECONDS
    results = []
    for spec in specs:
        results.append(result := pool.run(spec))
        if result.status == "transport-error":
            raise FailedInTransport(SandboxResults(items=tuple(results)))
        if result.status != "ok" or result.unreadable or time.monotonic() > deadline:
            break
    return SandboxResults(items=tuple(results), flow_run_id=flow_run.id)


def n_cached(specs: Sequence[RunSpec]) -> int:
    """Return how many of the first specs `sandbox_rep` would answer from its cache: all, one or none."""
    settings = get_current_settings().tasks
    if settings.refresh_cache or settings.disable_caching:
        return 0
    key = cast(Any, sandbox_rep.cache_key_fn)
    return next(
        (n for n in (len(specs), 1) if (caches.tasks() / key(None, {"specs": specs[:n]})).exists()), 0
    )
