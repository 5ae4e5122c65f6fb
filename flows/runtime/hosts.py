"""Where `sandbox-rep` runs: this machine, or a Dask cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager

from prefect import Task

from research.errors import ResearchError
from research.execution import pool
from research.execution.run import RunSpec, SandboxResults
from research.sandbox import backends, machine
from research.sandbox.contract import Runtime, RuntimeRequest
from research.spec.options import Options

RunTask = Task[[Sequence[RunSpec]], SandboxResults]
Finished = Callable[[Callable[[], SandboxResults]], None]
"""A callback for a task run's end. It is called from any thread, with a function that gives the results or raises."""


class HostLost(Exception):
    """A run has no result because its host went away."""


class Hosts(ABC):
    @property
    @abstractmethod
    def slots(self) -> Mapping[str, int]:
        """How many runs at a time each host that is still there takes."""

    @abstractmethod
    def pin(self, override: str | None, request: RuntimeRequest) -> Runtime: ...

    @abstractmethod
    def serving(self, series: str, backend_names: Collection[str]) -> AbstractContextManager[None]:
        """Run the series' executors. On leaving, for any reason, none of its sandboxes is left."""

    @abstractmethod
    def submit(self, host: str, task: RunTask, specs: Sequence[RunSpec], finished: Finished) -> None: ...

    @abstractmethod
    def check(self, host: str, spec: RunSpec) -> None:
        """Raise if the cause of a transport error would fail every further run too."""


class ThisMachine(Hosts):
    def __init__(self, jobs: int) -> None:
        self._slots = {machine.name(): jobs}

    @property
    def slots(self) -> Mapping[str, int]:
        return self._slots

    def pin(self, override: str | None, request: RuntimeRequest) -> Runtime:
        return backends.pin(override, request)

    @contextmanager
    def serving(self, series: str, backend_names: Collection[str]) -> Iterator[None]:
        for name in backend_names:
            backends.backend(name).tidy()
        pool.start(series, sum(self._slots.values()))
        try:
            yield
        finally:
            pool.stop(series)

    def submit(self, host: str, task: RunTask, specs: Sequence[RunSpec], finished: Finished) -> None:
        future = task.submit(specs)
        future.add_done_callback(lambda _: finished(future.result))

    def check(self, host: str, spec: RunSpec) -> None:
        backends.require_working(spec.runtime.backend)


@contextmanager
def connect(options: Options) -> Iterator[Hosts]:
    if options.dask is None:
        yield ThisMachine(options.jobs)
        return
    try:
        from research.flows.runtime.cluster import Cluster
    except ModuleNotFoundError:
        raise ResearchError(
            'A Dask cluster needs the extra. In a clone, run: pip install ".[dask]"'
        ) from None
    with Cluster.connect(options.dask, options.jobs) as cluster:
        yield cluster
