"""Runs a task's tests, and reads their rewards."""

import io
import json
import math
import posixpath
import tarfile
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from research import limits
from research._util.text import brief
from research.bench.runner.config import Artifact
from research.bench.runner.container import AttemptContainer, ContainerFault
from research.bench.runner.task import TaskStep
from research.sandbox.contract import Outcome

_LOGS = "/logs/verifier"


def install(container: AttemptContainer, step: TaskStep) -> None:
    """Put the tests in place, after emptying the verifier's folders."""
    container.put(step.tests, "/tests", emptying=[_LOGS, "/tests"] if step.tests else [_LOGS])


def test(
    container: AttemptContainer, step: TaskStep, hosts: Sequence[str], env: Mapping[str, str]
) -> Outcome:
    if not step.tests:
        container.sandbox.act_as()
        container.sandbox.run(["chmod", "+x", "/tests/test.sh"], timeout=60)
    container.act_as(step.verifier.user, hosts)
    return container.sandbox.run(
        [container.shell, "-c", "/tests/test.sh 2>&1"],
        timeout=step.verifier.timeout_sec,
        env=env,
        keep=16_000,
    )


def rewards(container: AttemptContainer) -> dict[str, float]:
    found = container.read(f"{_LOGS}/reward.json", f"{_LOGS}/reward.txt", most=limits.REWARD_BYTES)
    if found is None:
        raise ContainerFault(f"it wrote no {_LOGS}/reward.txt or reward.json")
    path, text = found[0], found[1].decode("utf-8-sig", errors="replace")
    is_json = path.endswith(".json")
    try:
        given = json.loads(text) if is_json else {"reward": float(text)}
        if 0 < len(given) <= limits.REWARDS and all(math.isfinite(value) for value in given.values()):
            return {name: float(value) for name, value in given.items()}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    wanted = f"an object of 1 to {limits.REWARDS:,} finite numbers" if is_json else "a finite number"
    raise ContainerFault(f"{path} holds {brief(text, 80)!r}, and not {wanted}")


def copy_artifacts(source: AttemptContainer, target: AttemptContainer, artifacts: Sequence[Artifact]) -> None:
    """Copy the agent's work into a verifier's own sandbox, where each folder replaces what was there."""
    places = {
        "/logs/artifacts": (),
        **{posixpath.normpath(posixpath.join(source.workdir, a.source)): a.exclude for a in artifacts},
    }
    for place, exclude in places.items():
        archive, is_folder = _sanitized(source.archive(place, exclude), PurePosixPath(place), exclude)
        if archive:
            target.unpack(archive, emptying=[place] if is_folder else [])


def _sanitized(packed: bytes, place: PurePosixPath, exclude: Sequence[str]) -> tuple[bytes, bool]:
    """Repack only the files, folders and links that stay within `place`, since the agent may have replaced tar."""
    buffer, links, is_folder = io.BytesIO(), set[PurePosixPath](), False
    patterns = [f"*/{pattern.removeprefix('./').strip('/')}/*" for pattern in exclude]
    if not packed:
        return b"", False
    try:
        with (
            tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as source,
            tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as target,
        ):
            for member in source:
                path = PurePosixPath("/", member.name)
                leads_to = PurePosixPath(posixpath.normpath(path.parent / member.linkname))
                if ".." in path.parts or not path.is_relative_to(place) or links & {path, *path.parents}:
                    continue
                inner = f"/{path.relative_to(place)}/"
                if any(fnmatchcase(inner, pattern) for pattern in patterns):
                    continue
                copy = tarfile.TarInfo(str(path).lstrip("/"))
                copy.mode, copy.mtime = member.mode & 0o777 | 0o644, member.mtime
                if member.isdir():
                    copy.type, copy.mode, is_folder = tarfile.DIRTYPE, 0o777, True
                    target.addfile(copy)
                elif member.issym() and path != place and leads_to.is_relative_to(place):
                    copy.type, copy.linkname = tarfile.SYMTYPE, posixpath.relpath(leads_to, path.parent)
                    links.add(path)
                    target.addfile(copy)
                elif (member.isreg() or member.islnk()) and not member.issparse():
                    content = file.read() if (file := source.extractfile(member)) else b""
                    copy.size = len(content)
                    target.addfile(copy, io.BytesIO(content))
                if buffer.tell() > limits.EXPORT_BYTES:
                    raise ContainerFault(f"{place} is over {limits.EXPORT_BYTES // limits.MIB} MiB")
    except (tarfile.TarError, KeyError, ValueError, RecursionError) as error:
        raise ContainerFault(f"{place} cannot be copied to the verifier: {error}") from None
    return buffer.getvalue(), is_folder
