"""The base of all data that passes between tasks, processes and the store."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python

_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=to_jsonable_python)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


def canonical(value: object) -> str:
    """Return the value as ASCII JSON, with sorted keys and no spaces."""
    return _ENCODER.encode(value)


def digest(value: object) -> str:
    """Return the SHA-256 of the value's canonical JSON. Seals and cache keys are made of these."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()
