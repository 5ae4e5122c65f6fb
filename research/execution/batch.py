"""What a flow hands to the dispatcher."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from research.execution.run import RunSpec, SandboxResult


@dataclass(eq=False)
class Batch:
    """Runs to start in order. The callbacks get a run's index in `specs`."""

    specs: Sequence[RunSpec]
    take: Callable[[int, SandboxResult], None]
    is_wanted: Callable[[int], bool] = lambda _: True
    """Asked just before a run starts, since an earlier result can make it pointless."""
    close: Callable[[], None] = lambda: None
    """Called once no more results will come, also after an interruption."""
    on_one_host: bool = False
    """True if the runs are compared with each other. If their host is lost, so is the rest of the batch."""
    shares_task_runs: bool = True
    """True if short runs may share a task run. That is quicker, but a run is then cached only with the same others."""
