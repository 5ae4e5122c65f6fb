"""The one policy of all tasks: how they are cached and named."""

import json
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar, cast

from prefect import Task
from prefect.serializers import Serializer
from prefect.tasks import TaskRunNameCallbackWithParameters
from prefect.utilities.annotations import quote

import research
from research.frozen import Frozen, digest

P = ParamSpec("P")
R = TypeVar("R", bound=Frozen)


class ModelSerializer(Serializer):
    """Writes a `Frozen` model as JSON.

    Prefect's own JSON serializer builds any class that a `__class__` key names, and candidates choose some keys.
    """

    type: Literal["research-model"] = "research-model"

    def dumps(self, obj: Any) -> bytes:
        if not isinstance(
            obj, Frozen
        ):  # Prefect also stores the error of a failed task, and never reads it back.
            return json.dumps(str(obj)).encode()
        return f"{type(obj).__module__} {type(obj).__name__} {obj.model_dump_json()}".encode()

    def loads(self, blob: bytes) -> Frozen:
        module, name, data = blob.decode().split(" ", 2)
        model: Frozen = getattr(sys.modules[module], name).model_validate_json(data)
        return model


@cache
def _code_version() -> str:
    """Changes on any upgrade, also between releases, so that no entry outlives the code that made it."""
    sources = sorted(Path(research.__file__).parent.rglob("*.py"))
    return digest([(source.name, source.stat().st_mtime_ns) for source in sources])


class _Stage(Task[P, R]):
    """Keeps Prefect from searching a batch for futures, which takes longer than most stages do."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return Task.__call__(cast(Any, self), *map(quote, args), **kwargs)

    def submit(self, *args: Any, **kwargs: Any) -> Any:
        return Task.submit(cast(Any, self), *map(quote, args), **kwargs)


def stage(
    name: str, *, key: Callable[..., tuple[str, object]], title: Callable[..., str]
) -> Callable[[Callable[P, R]], Task[P, R]]:
    """`key` and `title` take the task's arguments.

    `key` gives a folder of the cache, and all that the result depends on.
    """

    def cache_key(_context: object, arguments: dict[str, Any]) -> str:
        folder, inputs = key(**arguments)
        return f"{folder}/{digest([name, _code_version(), inputs])}"

    def run_name(parameters: dict[str, Any]) -> str:
        return title(**parameters)

    return lambda function: _Stage(
        function,
        name=name,
        cache_key_fn=cache_key,
        task_run_name=cast(TaskRunNameCallbackWithParameters, run_name),
        persist_result=True,
        result_serializer=ModelSerializer(),
        retries=0,  # The one retry is for each run, and `runs.pool` makes it.
    )
