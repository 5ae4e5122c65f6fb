"""The lookup of a coding agent by its name and settings, and of its installed files."""

import hashlib
import os
import platform
import re
import shutil
import ssl
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from research._util.allowlist import Pattern
from research._util.base_model import digest
from research.agent import endpoint
from research.coding.agent import CodingAgent, CodingSettings
from research.coding.claude import ClaudeCode
from research.coding.codex import Codex
from research.coding.program import AgentProgram
from research.errors import ResearchError, UsageError

PROGRAMS: dict[str, AgentProgram] = {program.name: program for program in (ClaudeCode(), Codex())}
NAMES = tuple(PROGRAMS)
PLACE = "/opt/research-agent"
_CERTIFICATES = f"{PLACE}/certificates.pem"
_BUNDLE = "codex-package.json"
_BUNDLE_PARTS = (_BUNDLE, "bin/codex*", "codex-path", "codex-resources")
_NPM_PLATFORM = {"x86_64": "linux-x64", "aarch64": "linux-arm64"}.get(platform.machine(), "other")


def locate(
    name: str,
    *,
    model: str | None = None,
    allowed_tools: Iterable[str] | None = None,
    denied_tools: Iterable[str] | None = None,
    max_turns: int | None = None,
    base_url: str | None = None,
    executable: str | Path | None = None,
) -> CodingAgent:
    """Find an agent without running it. Raise if it or its credential is missing, or it cannot honour a setting."""
    if (program := PROGRAMS.get(name.strip().lower())) is None:
        raise UsageError(f"There is no coding agent {name[:80]!r}. Use {' or '.join(NAMES)}.")
    if max_turns is not None and (type(max_turns) is not int or max_turns < 1):
        raise UsageError(f"max_turns is {max_turns!r}. Give a whole number above zero.")
    if model is not None and not (model.strip() and model.strip().isprintable()):
        raise UsageError(f"model is {model[:80]!r}. Give a model's name, or leave it out.")
    url = endpoint.locate(model or "", base_url, program.api, key="", key_env=None).url
    if url.query:
        raise UsageError(f"The base URL has a query, which {program.name} would not keep. Take it out.")
    settings = CodingSettings(
        model=model and model.strip(),
        allowed_tools=None if allowed_tools is None else _tools(allowed_tools),
        denied_tools=_tools(denied_tools or ()),
        max_turns=max_turns,
        base_url=str(url).rstrip("/"),
    )
    program.check(settings)
    found = _installation(program, executable)
    secret = next((key for key in program.credentials if os.environ.get(key, "").strip()), None)
    if secret is None:
        raise ResearchError(
            f"{program.name} has no credential. Set {' or '.join(program.credentials)}. "
            "A login that is kept in your home does not reach the sandbox."
        )
    env, mounts = program.env(settings), dict(found.mounts)
    # Many images, such as ubuntu, have no certificates.
    if url.scheme == "https" and (trusted := ssl.get_default_verify_paths().cafile):
        env[program.certificates_variable] = _CERTIFICATES
        mounts[_CERTIFICATES] = Path(trusted).resolve()
    host = Pattern(Pattern.parse(url.host).host, url.port or (443 if url.scheme == "https" else 80))
    return CodingAgent(
        **dict(settings),
        name=program.name,
        command=found.command,
        secrets=(secret,),
        env=env,
        network=(str(host),),
        mounts=mounts,
        binary_hash=found.hash(),
    )


def _tools(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({name.strip() for name in ([names] if isinstance(names, str) else names)}))


class Installation(NamedTuple):
    command: tuple[str, ...]
    mounts: dict[str, Path]

    def hash(self) -> str:
        hashes = {
            f"{place}/{file.relative_to(source)}": _hash(file, file.stat().st_size, file.stat().st_ctime_ns)
            for place, source in self.mounts.items()
            for file in (source.rglob("*") if source.is_dir() else [source])
            if file.is_file() and not file.is_symlink()
        }
        return digest(hashes)


@lru_cache(maxsize=4096)
def _hash(file: Path, *_version: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _installation(program: AgentProgram, executable: str | Path | None) -> Installation:
    """Return the mounts that bring the installed program, and no other files, into a sandbox."""
    install = f"`npm install -g {program.package}`"
    found = shutil.which(Path(executable or program.executable).expanduser())
    if found is None and executable:
        raise UsageError(f"{executable} is no executable file. Give the path of {program.executable}.")
    if found is None:
        raise ResearchError(f"{program.executable} is not on the PATH. Install it with {install}.")
    path = Path(found).resolve()
    with path.open("rb") as file:
        start = file.readline(256)
    if not start.startswith((b"\x7fELF", b"#!")):
        raise ResearchError(
            f"{path} is no Linux program, so a sandbox cannot run it. Install it again with {install} "
            "or, on another system, give a Linux build as `executable`."
        )
    if re.match(rb"#!.*\bnode\b", start):
        return _script(path, program.executable)
    if path.parent.name == "bin" and (path.parent.parent / _BUNDLE).is_file():
        return _bundle(path.parent.parent, path.name)
    return Installation((f"{PLACE}/{program.executable}",), {f"{PLACE}/{program.executable}": path})


def _bundle(folder: Path, name: str) -> Installation:
    """Mount a bundle part by part, since it may have been unpacked into a folder that holds other things."""
    parts = [part for pattern in _BUNDLE_PARTS for part in sorted(folder.glob(pattern))]
    mounts = {f"{PLACE}/{part.relative_to(folder)}": part for part in [*parts, folder / "bin" / name]}
    return Installation((f"{PLACE}/bin/{name}",), mounts)


def _script(path: Path, name: str) -> Installation:
    """Mount a Node script, with its package only if that is in node_modules: another may be the user's home."""
    inside = re.match(r".*/node_modules/((?:@[^/]+/)?[^/]+)(?=/)", os.fspath(path))
    source, package = (Path(inside[0]), inside[1]) if inside else (path, name)
    mounts = {f"{PLACE}/node_modules/{package}": source}
    # npm puts a package's native part inside it or beside it.
    native = f"{package}-{_NPM_PLATFORM}"
    for folder in (source / "node_modules" / native, source.with_name(Path(native).name)) if inside else ():
        if bundle := next(folder.glob(f"vendor/*/{_BUNDLE}"), None):
            # The script only starts this, which needs neither node nor the image's libraries.
            return _bundle(bundle.parent.resolve(), name)
        if folder.is_dir() and not folder.is_relative_to(source):
            mounts[f"{PLACE}/node_modules/{native}"] = folder.resolve()
    if (node := shutil.which("node")) is None:
        raise ResearchError(f"{path} needs node, which is not on the PATH. Install Node.js.")
    script = Path(PLACE, "node_modules", package, path.relative_to(source))
    return Installation((f"{PLACE}/node", str(script)), mounts | {f"{PLACE}/node": Path(node).resolve()})
