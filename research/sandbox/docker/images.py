"""The user's images, and derived ones that add a workspace so that each container gets a copy-on-write view."""

import io
import re
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any

from docker import APIClient
from docker.errors import APIError, ImageNotFound

from research._util.base_model import digest
from research._util.home import cache_lock, state_dir
from research._util.progress import say
from research._util.text import brief
from research.errors import TransportError
from research.sandbox.contract import WORKDIR
from research.sandbox.docker.engine import doing
from research.spec.hypothesis import is_dockerfile
from research.workspace import dates, trees

REPOSITORY = "research-cache"


def cached(key: str) -> str:
    return f"{REPOSITORY}:{key}"


def identify(api: APIClient, name: str) -> str | None:
    try:
        return str(api.inspect_image(name)["Id"])
    except ImageNotFound:
        return None


def provide(api: APIClient, image: str, tree: str) -> str:
    """Return the image's id, after pulling or building it if it is not there."""
    return _build(api, str(PurePosixPath(image)), tree) if is_dockerfile(image) else pulled(api, image)


def pulled(api: APIClient, image: str) -> str:
    with doing(f"get the image {image}"):
        if identify(api, image) is None:
            say(f"Pulling the image {image}")
            try:
                steps = api.pull(image, stream=True, decode=True)
                problems = [step["error"] for step in steps if "error" in step]
            except APIError as error:
                problems = [str(error.explanation)]
            if problems:
                raise TransportError(
                    f"Docker has no image {image} and could not pull it ({brief(problems[0], 300)}). "
                    "Check the name, or pull or build it yourself."
                )
        return str(api.inspect_image(image)["Id"])


def _build(api: APIClient, dockerfile: str, tree: str) -> str:
    if dockerfile not in trees.listing(tree):
        raise TransportError(f"The workspace has no {dockerfile}. Check `sandboxImage`, and .gitignore.")
    tag = cached(digest(["build", dockerfile, tree]))
    with doing(f"build {dockerfile}"):
        if identify(api, tag) is None:
            say(f"Building the image from {dockerfile}")
            for _ in build_steps(api, trees.folder(tree), dockerfile, dockerfile=dockerfile, tag=tag):
                pass
        return str(api.inspect_image(tag)["Id"])


def build_steps(api: APIClient, context: Path, label: str, **options: Any) -> Iterator[None]:
    """Build an image, and yield after each message of the engine. An error calls the Dockerfile `label`."""
    log = ""
    for step in api.build(str(context), forcerm=True, rm=True, decode=True, **options):
        log = (log + step.get("stream", ""))[-400:]
        if "error" in step:
            raise TransportError(
                f"{label} does not build: {brief(step['error'], 300)} Output: {brief(log, 400)}"
            )
        yield


def pack(tree: str, file: IO[bytes], *, under: str = ".", is_layer: bool = False) -> None:
    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        if is_layer and not member.isdir():
            member.mtime = dates.of_changed(tree, member.name.removeprefix(f"{under}/"))
        return member

    with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as archive:
        archive.add(trees.folder(tree), arcname=under, filter=plain)


def packed_layer(layer: str) -> bytes:
    buffer = io.BytesIO()
    pack(layer, buffer, is_layer=True)
    return buffer.getvalue()


def packed_texts(texts: Mapping[str, str | None]) -> bytes:
    """Return a tar archive of executable texts at their absolute paths, with a link to /dev/null for `None`."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in texts.items():
            member = tarfile.TarInfo(path.lstrip("/"))
            member.mode, member.size = 0o755, len(content := (text or "").encode())
            if text is None:
                member.type, member.linkname = tarfile.SYMTYPE, "/dev/null"
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def with_workspace(api: APIClient, image: str, tree: str, labels: dict[str, str]) -> str:
    key = digest(["workspace", image, tree])
    with cache_lock(key), doing("copy the workspace into an image"):
        if identify(api, cached(key)) is None:
            container = api.create_container(image, entrypoint=["sh"], labels=labels, network_disabled=True)
            try:
                with tempfile.TemporaryFile(dir=state_dir("scratch")) as archive:
                    pack(tree, archive, under=WORKDIR.lstrip("/"))
                    archive.seek(0)
                    api.put_archive(container, "/", archive)
                api.commit(container, REPOSITORY, key)
            finally:
                api.remove_container(container, force=True, v=True)
    return cached(key)


def remove_old(api: APIClient, age: float) -> None:
    for image in api.images(REPOSITORY):
        tags = [tag for tag in image["RepoTags"] or () if re.fullmatch(cached("[0-9a-f]{64}"), tag)]
        for tag in tags if image["Created"] <= time.time() - age else ():
            with suppress(APIError):  # A container uses it, or another process removed it.
                api.remove_image(tag)
