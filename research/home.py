"""Where the harness keeps its own state."""

import os
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    return Path(os.environ.get("RESEARCH_HOME") or user_data_path("research-harness")).expanduser().resolve()


def state_dir(*parts: str) -> Path:
    """A folder under the home, made on demand. It holds source code and a password, so it is private."""
    top = home() / parts[0]
    top.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = top.joinpath(*parts[1:])
    path.mkdir(parents=True, exist_ok=True)
    return path
