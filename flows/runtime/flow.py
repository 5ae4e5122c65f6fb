"""The `flow` decorator, which makes a function of a flow's options a Prefect flow that can be called anywhere."""

import copy
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature
from typing import Any, TypeVar, cast

from prefect import Flow, State
from prefect.context import FlowRunContext
from prefect.exceptions import ParameterTypeError
from prefect.settings import temporary_settings
from prefect.states import Cancelled as CancelledState

from research import registry
from research._util import progress
from research.errors import Cancelled, DiskFull, UsageError
from research.flows.runtime.connection import ServerTrouble, connected
from research.sandbox import machine
from research.spec.flow_options import FlowOptions
from research.tasks.prefect_internals import LeanFlow, drop_unsent_events, quiet

Chosen = TypeVar("Chosen", bound=FlowOptions)
R = TypeVar("R")


class _ResearchFlow(LeanFlow[R]):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the flow, and return its answer even if the server has gone by then."""
        answers: list[R] = []
        call: Any = copy.copy(self)
        if not kwargs.get("return_state"):
            call.fn = _answering_to(answers, self.fn)
        try:
            # With Prefect's five retries, a dead server would hold up each call for a minute.
            with (
                machine.naming_a_full_disk(),
                connected(),
                quiet(),
                temporary_settings(set_defaults={"client.max_retries": 2}),
            ):
                returned = Flow.__call__(call, *args, **kwargs)
        except ParameterTypeError as error:
            raise UsageError(str(error)) from None
        except (ServerTrouble, DiskFull) as error:
            drop_unsent_events()
            if not answers:
                raise
            progress.say(f"{error} The results are stored, but Prefect still shows the flow as running.")
        return answers[0] if answers else returned


def _answering_to(answers: list[R], function: Callable[..., R]) -> Callable[..., Any]:
    """Keep the answer from Prefect, which would search it for futures for longer than a cached sweep takes."""

    @wraps(function)
    def body(*args: Any, **kwargs: Any) -> Any:
        answer = function(*args, **kwargs)
        return answer if isinstance(answer, State) else answers.append(answer)

    return body


def _is_deployed() -> bool:
    """True if a worker runs the flow, so that nobody receives its answer."""
    context = FlowRunContext.get()
    return bool(context and context.flow_run and context.flow_run.deployment_id)


def _signature(options: type[FlowOptions]) -> Signature:
    return Signature(
        [
            Parameter(
                name,
                Parameter.POSITIONAL_OR_KEYWORD if name in options.positional else Parameter.KEYWORD_ONLY,
                default=Parameter.empty if option.field.is_required() else None,
                annotation=option.annotation,
            )
            for name, option in options.declared().items()
        ]
    )


def flow(name: str) -> Callable[[Callable[[Chosen], R]], Flow[..., R]]:
    """The flow's parameters are the options that are registered under this name."""
    options = registry.FLOWS[name].load("options")
    signature = _signature(options)

    def decorate(function: Callable[[Chosen], R]) -> Flow[..., R]:
        def body(*args: Any, **kwargs: Any) -> Any:
            try:
                with quiet(), machine.naming_a_full_disk():  # A worker does not come through `__call__`.
                    machine.require_disk()
                    answer = function(options.parse(signature.bind(*args, **kwargs).arguments))
            except Cancelled as error:
                return CancelledState(message=str(error), data=error)
            return None if _is_deployed() else answer

        for attribute in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(body, attribute, getattr(function, attribute))
        body.__annotations__ = {each.name: each.annotation for each in signature.parameters.values()}
        cast(Any, body).__signature__ = signature
        # The results are in the store, so Prefect keeps no copy of what a flow returns.
        return _ResearchFlow(body, name=name, persist_result=False, retries=0)

    return decorate
