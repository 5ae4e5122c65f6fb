"""The home folder, in which the harness keeps its own state."""

import os
from functools import lru_cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from research._util.base_model import digest


@lru_cache(maxsize=8)
def _resolved(chosen: str | None, _user_home: str | None) -> Path:
    return Path(chosen or user_data_path("research-harness")).expanduser().resolve()


def home() -> Path:
    return _resolved(os.environ.get("RESEARCH_HOME"), os.environ.get("HOME"))


def state_dir(*parts: str) -> Path:
    """Return a folder under the home, made on demand. It is private, since it holds code and a password."""
    path = home().joinpath(*parts)
    if not path.is_dir():
        (home() / parts[0]).mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(parents=True, exist_ok=True)
    return path


def cache_note(key: object) -> Path:
    """Return the path of the small cache file for this key."""
    return state_dir("cache", "notes") / digest(key)


def cache_lock(key: str) -> FileLock:
    """Return the lock that lets one process at a time make the cache entry with this key."""
    return FileLock(state_dir("cache", "locks") / key)
