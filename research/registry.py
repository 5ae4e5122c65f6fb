"""The one place where a flow is registered.

The command line, the Python interface, the deployments, the store and the reports all learn of a flow from here.
Its parts are named as `module:attribute`, so that a process imports only the flow that it uses.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal


@dataclass(frozen=True)
class FlowEntry:
    name: str
    function: str
    """The Prefect flow."""
    options: str
    """The flow's subclass of `FlowOptions`."""
    report: str = "research.report.page:plain"
    """The function that renders a stored study as HTML."""
    listing: str = "research.report.listings:verdicts"
    """The function that gives a stored study's rows and their table, for `research runs show`."""
    tables: Mapping[str, str] = field(default_factory=dict)
    """The Arrow schemas of the flow's own tables that `Results` offers, by name."""
    has_verdicts: bool = False
    """True if a finished study has a verdicts.parquet."""
    takes_turns: bool = False
    """True if a study locks the whole results folder, because it counts the attempts of all before it."""
    deployment: str | None = None
    """The description of the flow's on-demand deployment, if `research deploy` should make one."""

    def load(self, part: Literal["function", "options", "report", "listing"]) -> Any:
        return resolve_name(getattr(self, part))


FLOWS: dict[str, FlowEntry] = {}


def register(name: str, function: str, options: str, **more: Any) -> None:
    FLOWS[name] = FlowEntry(name, function, options, **more)


def entry(name: str) -> FlowEntry:
    """Return the flow's entry. A stored study of an unknown flow gets the defaults, so that it still opens."""
    return FLOWS.get(name) or FlowEntry(name, "", "")


def schema(table: str) -> Any:
    return resolve_name(next(flow.tables[table] for flow in FLOWS.values() if table in flow.tables))


def _register_sweep(name: str, module: str = "sweep", **more: Any) -> None:
    register(
        name,
        f"research.flows.{module}_flow:{name}",
        f"research.sweep.options:{name.title()}Options",
        report="research.sweep.report.page:render",
        has_verdicts=True,
        takes_turns=name != "propose",
        **more,
    )


_register_sweep("sweep", deployment="Sweeps the queue now, as `research sweep` does.")
_register_sweep("screen")
_register_sweep("validate")
_register_sweep("compare", "compare")
_register_sweep("plan", "plan")
_register_sweep("propose", "propose")
register(
    "bench",
    "research.flows.bench_flow:bench",
    "research.bench.options:BenchOptions",
    report="research.bench.report.page:render",
    deployment="Runs a frozen benchmark, as `research run` does.",
)
register(
    "infer",
    "research.flows.infer_flow:infer",
    "research.infer.options:InferOptions",
    report="research.infer.report.page:render",
    listing="research.infer.report.tables:listing",
    tables={"invariants": "research.infer.tables:INVARIANTS"},
    deployment="Infers a P program's invariants, as `research infer` does.",
)
register(
    "climb",
    "research.flows.climb_flow:climb",
    "research.climb.options:ClimbOptions",
    report="research.climb.report.page:render",
    tables={"candidates": "research.climb.tables:CANDIDATES"},
    has_verdicts=True,
    deployment="Searches for a better program, as `research climb` does.",
)
