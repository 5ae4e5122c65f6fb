"""The deployments that a project gets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from prefect import Flow

from research import flows, registry

NIGHTLY_CRON = "0 2 * * *"
NIGHTLY_PROPOSALS = 16


@dataclass(frozen=True, kw_only=True)
class Definition:
    flow: Flow[..., Any]
    name: str
    description: str
    scheduled: bool = False
    parameters: dict[str, Any] = field(default_factory=dict)

    def defaults(self, earlier: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the deployment's parameters. The limits and the model given to `deploy` are only the sweep's."""
        own = self.flow.parameters.properties.keys()
        shared = own if self.flow.name == "sweep" else own & {"queue", "results_dir", "sandbox", "jobs"}
        kept = {name: value for name, value in earlier.items() if name in own}
        return self.parameters | kept | {name: value for name, value in given.items() if name in shared}

    @property
    def entrypoint(self) -> str:
        """The flow's import path, so that a worker needs the package and no checkout."""
        return f"research.flows.{self.flow.fn.__name__}"


DEFINITIONS = (
    Definition(
        flow=flows.sweep,
        name="nightly",
        description="Appends proposals, then measures what has no settled verdict.",
        scheduled=True,
        parameters={"propose": NIGHTLY_PROPOSALS, "retest": False},
    ),
    *(
        Definition(flow=entry.load("function"), name="on-demand", description=entry.deployment)
        for entry in registry.FLOWS.values()
        if entry.deployment
    ),
)
