"""The lookup of a coding agent by its name and settings."""

import os
import ssl
from collections.abc import Iterable
from pathlib import Path

from research._util.allowlist import Pattern
from research.agent import endpoint
from research.coding import installation
from research.coding.agent import CodingAgent, CodingSettings
from research.coding.claude import ClaudeCode
from research.coding.codex import Codex
from research.coding.program import AgentProgram
from research.errors import ResearchError, UsageError

PROGRAMS: dict[str, AgentProgram] = {program.name: program for program in (ClaudeCode(), Codex())}
NAMES = tuple(PROGRAMS)
_CERTIFICATES = f"{installation.PLACE}/certificates.pem"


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
    found = installation.find(program, executable)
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
