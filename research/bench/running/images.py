"""A task's Docker image: pulled or built, and named so that another machine can tell if it has the same."""

import re
import time
from pathlib import Path
from typing import Any, NamedTuple

from docker import APIClient
from filelock import FileLock

from research.bench.running import contents
from research.bench.running.task import Site, Task
from research.errors import MalformedInput, Rejected, TransportError
from research.frozen import digest
from research.home import state_dir
from research.progress import say
from research.sandbox.docker import images
from research.sandbox.docker.engine import doing
from research.text import brief
from research.workspace import trees

_BUILDKIT = {
    "a here-document": r"^(RUN|COPY|ADD)\s[^'\"]*(?<!<)<<-?['\"]?[A-Za-z_]",
    "a flag of RUN": r"^RUN\s+--",
    "a newer flag of COPY or ADD": r"^(COPY|ADD)\s+(--\S+\s+)*--(?!from=|chown=)",
}
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")


class Image(NamedTuple):
    sealed: dict[str, Any]
    id: str | None
    """`None` if it is not on this machine yet."""


def named(api: APIClient, name: str, *, fetch: bool) -> Image:
    """A registry's digest if it came from one, and otherwise its id, which saving and loading keep."""
    with doing(f"find the image {name}"):
        if (found := images.identify(api, name)) is None and not fetch:
            return Image(
                {"image": name, "digest": api.inspect_distribution(name)["Descriptor"]["digest"]}, None
            )
        found = found or images.pulled(api, name)
        known = api.inspect_image(found).get("RepoDigests") or []
    repository = re.sub(r"(:[^:/@]+)?(@.*)?$", "", name, count=1)
    own = [entry for entry in known if f"/{repository}".endswith(f"/{entry.partition('@')[0]}")]
    pinned = name if "@" in name else min(own or known or [found])
    return Image({"image": name, "digest": pinned.rpartition("@")[2]}, found)


def built(api: APIClient, task: Task, site: Site, *, build: bool) -> Image:
    path = task.folder / site.folder / "Dockerfile"
    if task.files[f"{site.folder}/Dockerfile"].startswith("link"):
        raise MalformedInput(f"{path} is a link. Put a copy in its place.")
    text = trees.read(task.tree, f"{site.folder}/Dockerfile").decode("utf-8-sig", errors="replace")
    bases = {name: named(api, name, fetch=build) for name in _bases(text, path)}
    key = digest(["task", contents.below(task.tree, site.folder), [base.id for base in bases.values()]])
    with FileLock(state_dir("cache", "locks") / key), doing(f"build {path}"):
        if build and images.identify(api, images.cached(key)) is None:
            say(f"Building the image of {task.id}")
            _build(api, trees.folder(task.tree) / site.folder, key, site.settings.build_timeout_sec, path)
        found = images.identify(api, images.cached(key))
    return Image({"from": {name: base.sealed["digest"] for name, base in bases.items()}}, found)


def _bases(text: str, path: Path) -> list[str]:
    """The images that a Dockerfile starts or copies from."""
    code = "\n".join(line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#"))
    lines = [line.strip() for line in re.sub(r"\\[ \t]*\n", "", code).splitlines()]
    for feature, pattern in _BUILDKIT.items():
        if any(re.search(pattern, line, re.IGNORECASE) for line in lines):
            raise Rejected(
                f"{path} needs BuildKit for {feature}, which the harness does not support. "
                "Build it with `docker build`, and name the image as `docker_image`."
            )
    arguments: dict[str, str] = {}
    stages: list[str] = []
    found: list[str] = []
    for word, *rest in map(str.split, filter(None, lines)):
        plain = [part for part in rest if not part.startswith("--")]
        sources = [part[7:] for part in rest if part.startswith("--from=")] if word.upper() == "COPY" else []
        if word.upper() == "ARG" and not stages:
            pairs = (part.partition("=") for part in rest)
            arguments |= {name: _expanded(value, arguments) for name, _, value in pairs}
        for source in plain[:1] if word.upper() == "FROM" else sources:
            name = _expanded(source, arguments)
            if name.lower() not in (*stages, "scratch") and not name.isdigit():
                found.append(name)
        if word.upper() == "FROM":
            stages.append(plain[2].lower() if len(plain) > 2 else "")
    if not stages or "" in found:
        raise MalformedInput(f"{path} names no image to start from. Add a line such as `FROM ubuntu:24.04`.")
    return found


def _expanded(text: str, arguments: dict[str, str]) -> str:
    return _VARIABLE.sub(lambda use: arguments.get(use[1] or use[2]) or use[3] or "", text.strip("\"'"))


def _build(api: APIClient, context: Path, key: str, seconds: float, path: Path) -> None:
    deadline, log = time.monotonic() + seconds, ""
    steps = api.build(
        str(context), tag=images.cached(key), forcerm=True, rm=True, decode=True, timeout=int(seconds) + 1
    )
    for step in steps:
        log = (log + step.get("stream", ""))[-400:]
        if "error" in step:
            raise TransportError(
                f"{path} does not build: {brief(step['error'], 300)} Output: {brief(log, 400)}"
            )
        if time.monotonic() > deadline:
            raise TransportError(f"{path} did not build in {seconds:g} s. Raise `build_timeout_sec`.")


def settings(api: APIClient, image: str) -> dict[str, Any]:
    with doing("describe an image"):
        return dict(api.inspect_image(image).get("Config") or {})
