"""What makes a flow callable anywhere: a Prefect server, a place for the task cache, and a quiet terminal."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import httpx
from prefect import Flow
from prefect.context import FlowRunContext
from prefect.exceptions import ParameterTypeError
from prefect.settings import get_current_settings, temporary_settings
from prefect.states import Cancelled as CancelledState
from pydantic_core import to_jsonable_python
from research.flows.runtime.logs import drop_unsent, progress_in_the_ui, quiet

from research import server
from research._util import progress
from research.budget.account import Account
from research.budget.ledger import Amount
from research.errors import Cancelled, DiskFull, ResearchError, UsageError
from research.execution import caches
from research.sandbox import machine
from research.spec.project import Project

P = ParamSpec("P")
R = TypeVar("R")


_ANSWER: ContextVar[list[Any] | None] = ContextVar("answer")
"""Where a flow's function leaves its result for a plain call, which so gets it even if the server has gone."""


def _leave(answer: object) -> object:
    """What Prefect is to get. It searches that for futures, which takes longer than a cached sweep does.

    A function of its own, because Dask pickles a flow's body with all that it names.
    """
    place, context = _ANSWER.get(None), FlowRunContext.get()
    if place is not None:
        place.append(answer)
    is_deployed = context and context.flow_run and context.flow_run.deployment_id
    return None if place is not None or is_deployed else answer


class _ResearchFlow(Flow[P, R]):
    @property
    def result_storage(self) -> Path:
        """Tasks inherit it. It is looked up late, since RESEARCH_HOME can change after this module is imported."""
        return caches.tasks()

    @result_storage.setter
    def result_storage(self, _: object) -> None: ...

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Prefect's own imports FastAPI for this, which takes a twentieth of a cached sweep."""
        return dict(to_jsonable_python(parameters, fallback=lambda value: f"<{type(value).__name__}>"))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        answer: list[Any] = []
        token = _ANSWER.set(None if kwargs.get("return_state") else answer)
        try:
            # With Prefect's five retries, a dead server would hold up each call for a minute.
            with (
                machine.naming_a_full_disk(),
                connected(),
                quiet(),
                temporary_settings(set_defaults={"client.max_retries": 2}),
            ):
                returned = Flow.__call__(cast(Any, self), *args, **kwargs)
            return answer[0] if answer else returned
        except ParameterTypeError as error:
            raise UsageError(str(error)) from None
        except (ServerTrouble, DiskFull) as error:
            drop_unsent()
            if not answer:
                raise
            progress.say(f"{error} The results are stored, but Prefect still shows the flow as running.")
            return answer[0]
        finally:
            _ANSWER.reset(token)


def flow(name: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """Results are in the store, so Prefect keeps no copy of what a flow returns."""

    def decorate(function: Callable[P, R]) -> Flow[P, R]:
        @wraps(function)
        def body(*args: P.args, **kwargs: P.kwargs) -> Any:
            try:
                with quiet(), machine.naming_a_full_disk():  # A worker does not come through `__call__`.
                    machine.require_disk()
                    answer = function(*args, **kwargs)
            except Cancelled as error:
                return CancelledState(message=str(error), data=error)
            return _leave(answer)

        return _ResearchFlow(body, name=name, persist_result=False, retries=0)

    return decorate


class ServerTrouble(ResearchError):
    """The Prefect server does not answer, or refuses."""


@contextmanager
def connected() -> Iterator[None]:
    """With the server that the user configured, or else the local one, started if need be."""
    with _chosen_server():
        try:
            yield
        except httpx.HTTPError as error:
            raise _server_trouble(error) from None
        except RuntimeError as error:  # Prefect's first request wraps what went wrong in this.
            if isinstance(error.__cause__, httpx.HTTPError):
                raise _server_trouble(error.__cause__) from None
            raise


def _server_trouble(error: httpx.HTTPError) -> ServerTrouble:
    url = get_current_settings().api.url
    if not isinstance(error, httpx.HTTPStatusError):
        fix = (
            "Run the command again"
            if url and server.is_local(url)
            else "Start it, or unset PREFECT_API_URL to use a local one"
        )
        return ServerTrouble(f"No Prefect server answers at {url}. {fix}.")
    refused = error.response.status_code in (401, 403)
    fix = (
        "Set PREFECT_API_AUTH_STRING or PREFECT_API_KEY to its login"
        if refused
        else "Check PREFECT_API_URL, and the server's log"
    )
    return ServerTrouble(f"The Prefect server at {url} answered {error.response.status_code}. {fix}.")


@contextmanager
def _chosen_server() -> Iterator[None]:
    configured = get_current_settings().api.url
    if configured and not server.is_local(configured):
        yield
        return
    address = server.ensure()
    for name in ("no_proxy", "NO_PROXY"):
        hosts = os.environ.get(name) or os.environ.get(name.swapcase(), "")
        if server.HOST not in hosts.split(","):
            os.environ[name] = ",".join(filter(None, [hosts, server.HOST]))
    with temporary_settings(
        {
            "api.url": address.api_url,
            "api.auth_string": address.login,
            "client.server_version_check_enabled": False,
        }
    ):
        yield


@contextmanager
def spending(project: Project, name: str, cap: Amount | None = None) -> Iterator[Account]:
    """What every flow's body stands in: an account with the ledger, and its messages copied to the UI."""
    with progress_in_the_ui(), closing(Account(project, name, cap)) as account:
        yield account
