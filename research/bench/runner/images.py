"""Pulls or builds a task's Docker image, and names it so that another machine can tell if it has the same."""

import re
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from docker import APIClient

from research._util.base_model import digest
from research._util.home import cache_lock
from research._util.progress import say
from research._util.text import brief
from research.bench.runner import contents, dockerfile
from research.bench.runner.task import ContainerSpec, Task
from research.errors import MalformedInput, Rejected, TransportError
from research.sandbox.docker import images
from research.sandbox.docker.engine import doing
from research.workspace import trees


class Image(NamedTuple):
    sealed: dict[str, Any]
    id: str | None
    """The image's id, or `None` if it is not on this machine yet."""


def named(api: APIClient, name: str, *, fetch: bool) -> Image:
    """Pin an image by its registry's digest, or else by its id, which saving and loading keep."""
    with doing(f"find the image {name}"):
        if (found := images.identify(api, name)) is None and not fetch:
            remote = api.inspect_distribution(name)["Descriptor"]["digest"]
            return Image({"image": name, "digest": remote}, None)
        found = found or images.pulled(api, name)
        known = api.inspect_image(found).get("RepoDigests") or []
    repository = re.sub(r"(:[^:/@]+)?(@.*)?$", "", name, count=1)
    own = [entry for entry in known if f"/{repository}".endswith(f"/{entry.partition('@')[0]}")]
    pinned = name if "@" in name else min(own or known or [found])
    return Image({"image": name, "digest": pinned.rpartition("@")[2]}, found)


def built(api: APIClient, task: Task, spec: ContainerSpec, *, build: bool) -> Image:
    path = task.folder / spec.folder / "Dockerfile"
    if task.files[f"{spec.folder}/Dockerfile"].startswith("link"):
        raise MalformedInput(f"{path} is a link. Put a copy in its place.")
    text = trees.read(task.tree, f"{spec.folder}/Dockerfile").decode("utf-8-sig", errors="replace")
    lines = dockerfile.instructions(text)
    bases = {name: named(api, name, fetch=build) for name in dockerfile.bases(lines, path)}
    key = digest(["task", contents.below(task.tree, spec.folder), [base.id for base in bases.values()]])
    tag = images.cached(key)
    with cache_lock(key), doing(f"build {path}"):
        if build and images.identify(api, tag) is None:
            if (feature := dockerfile.newer_feature(lines)) and not _has_buildkit():
                raise Rejected(
                    f"{path} needs BuildKit for {feature}. Install the `docker` command and its buildx plugin."
                )
            say(f"Building the image of {task.id}")
            make = _with_buildkit if feature else partial(_build, api)
            make(trees.folder(task.tree) / spec.folder, tag, spec.settings.build_timeout_sec, path)
        found = images.identify(api, tag)
    return Image({"from": {name: base.sealed["digest"] for name, base in bases.items()}}, found)


def _with_buildkit(context: Path, tag: str, seconds: float, path: Path) -> None:
    """Build with the `docker` command, since docker-py has only the older builder."""
    command = ["docker", "buildx", "build", "--load", "--progress=plain", "--tag", tag, str(context)]
    try:
        done = subprocess.run(
            command, capture_output=True, timeout=seconds, check=False, stdin=subprocess.DEVNULL
        )
    except subprocess.TimeoutExpired:
        raise _too_slow(path, seconds) from None
    if done.returncode:
        log = done.stderr[-600:].decode(errors="replace")
        raise TransportError(f"{path} does not build: {brief(log, 600)}")


def _has_buildkit() -> bool:
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "buildx", "version"], capture_output=True, check=False).returncode == 0


def _too_slow(path: Path, seconds: float) -> TransportError:
    return TransportError(f"{path} did not build in {seconds:g} s. Raise `build_timeout_sec`.")


def _build(api: APIClient, context: Path, tag: str, seconds: float, path: Path) -> None:
    deadline = time.monotonic() + seconds
    for _ in images.build_steps(api, context, str(path), tag=tag, timeout=int(seconds) + 1):
        if time.monotonic() > deadline:
            raise _too_slow(path, seconds)


def settings(api: APIClient, image: str) -> dict[str, Any]:
    with doing("describe an image"):
        return dict(api.inspect_image(image).get("Config") or {})
