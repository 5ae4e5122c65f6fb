"""The one policy of all tasks: how they are cached and named."""

import json
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar, cast

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.serializers import Serializer
from prefect.tasks import TaskRunNameCallbackWithParameters

import research
from research._util.base_model import Frozen, digest
from research.tasks.prefect_internals import LeanTask

P = ParamSpec("P")
R = TypeVar("R", bound=Frozen)
T = TypeVar("T")


class ModelSerializer(Serializer):
    """Writes a `Frozen` model as JSON.

    Prefect's own JSON serializer builds any class that a `__class__` key names, and candidates choose some keys.
    """

    type: Literal["research-model"] = "research-model"

    def dumps(self, obj: Any) -> bytes:
        # Prefect also stores the error of a failed task, and never reads it back.
        if not isinstance(obj, Frozen):
            return json.dumps(str(obj)).encode()
        return f"{type(obj).__module__} {type(obj).__name__} {obj.model_dump_json()}".encode()

    def loads(self, blob: bytes) -> Frozen:
        module, name, data = blob.decode().split(" ", 2)
        model: Frozen = getattr(sys.modules[module], name).model_validate_json(data)
        return model


@cache
def _code_version() -> str:
    """Return a hash that changes on any upgrade, so that no cached result outlives the code that made it."""
    sources = sorted(Path(research.__file__).parent.rglob("*.py"))
    return digest([(source.name, source.stat().st_mtime_ns) for source in sources])


def stage(
    name: str, *, key: Callable[..., tuple[str, object]], title: Callable[..., str]
) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Make a function a cached task. `key` and `title` take its arguments.

    `key` gives a folder of the cache, and all that the result depends on.
    """

    def cache_key(_context: object, arguments: dict[str, Any]) -> str:
        folder, inputs = key(**arguments)
        return f"{folder}/{digest([name, _code_version(), inputs])}"

    return lambda function: LeanTask(
        function,
        name=name,
        cache_key_fn=cache_key,
        task_run_name=_named(title),
        persist_result=True,
        result_serializer=ModelSerializer(),
        retries=0,  # The one retry is for each run, and `execution.pool` makes it.
    )


def step(name: str, *, title: Callable[..., str]) -> Callable[[Callable[P, T]], Task[P, T]]:
    """Make a function an uncached task, for work that asks a model, or reads the host or the ledger."""
    return lambda function: LeanTask(
        function,
        name=name,
        task_run_name=_named(title),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=0,
    )


def _named(title: Callable[..., str]) -> TaskRunNameCallbackWithParameters:
    def run_name(parameters: dict[str, Any]) -> str:
        return title(**parameters)

    return cast(TaskRunNameCallbackWithParameters, run_name)
