"""The git commands that the harness uses. None of them writes to the user's repository."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from research._util.text import brief
from research.errors import Rejected


def git(
    folder: Path,
    *arguments: str | Path,
    stdin: bytes = b"",
    ok: int = 0,
    env: Mapping[str, str] | None = None,
) -> bytes:
    """Return git's output, or raise `Rejected` with its reason. `ok` is another exit code that means success."""
    if shutil.which("git") is None:
        raise Rejected("git is not installed")
    # A hook or a CI job may export GIT_DIR and its kin, which would point git at another repository.
    kept = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith("GIT_CONFIG")}
    env = {**kept, "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **(env or {})}
    command: list[str | Path] = ["git", *arguments]
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, check=False, env=env)
    if done.returncode not in (0, ok):
        lines = done.stderr.decode(errors="replace").splitlines()
        raise Rejected(brief("; ".join(line.partition(": ")[2] or line for line in lines if line), 400))
    return done.stdout


def line(folder: Path, *arguments: str) -> str:
    return os.fsdecode(git(folder, *arguments)).removesuffix("\n")


def paths(output: bytes) -> list[str]:
    return [os.fsdecode(path) for path in output.split(b"\0") if path]


def commit_of(folder: Path, ref: str) -> str:
    try:
        return line(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except Rejected as error:
        raise Rejected(f"git finds no commit {ref!r}: {error}") from None


def head(folder: Path) -> str | None:
    try:
        return commit_of(folder, "HEAD")
    except Rejected:
        return None


def top(folder: Path) -> Path:
    return Path(line(folder, "rev-parse", "--show-toplevel"))


def prefix(folder: Path) -> str:
    """Return the folder's path within its repository, with a closing slash; empty at the top or outside one."""
    try:
        return line(folder, "rev-parse", "--show-prefix")
    except Rejected:
        return ""


def outside_any_repository(folder: Path) -> dict[str, str]:
    """Return the variables under which git treats the folder as plain files, whatever the user has configured."""
    return {
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }
