"""Reads a task's docker-compose.yaml, as long as it only describes the one container."""

import re
from pathlib import Path
from typing import Any

from research._util.text import some
from research.errors import MalformedInput, Rejected
from research.spec import yamlfile

NAME = "docker-compose.yaml"
_HARMLESS = ("container_name", "expose", "init", "labels", "pull_policy", "restart", "stdin_open", "tty")
_IDLE = re.compile(r"((/bin/)?(ba)?sh -c )?['\"]?(sleep infinity|tail -f /dev/null)['\"]?")
_CONTEXTS = (".", "./", "${CONTEXT_DIR}")
_LOGS = re.compile(r"\$\{HOST_(\w+)_PATH\}:\$\{ENV_\1_PATH\}")


def settings(text: str, path: Path) -> dict[str, Any]:
    """Return the file's settings, by their names in task.toml's [environment]."""
    data = yamlfile.parse(text, path)
    services = data.get("services") if isinstance(data, dict) else None
    if not isinstance(services, dict) or not isinstance(main := services.get("main") or {}, dict):
        raise MalformedInput(f"{path} must have `services`, with `main` in it.")
    if others := sorted(services.keys() - {"main"}):
        raise Rejected(f"{path} needs sidecar services ({some(others)}), which are not supported.")
    lacking = [key for key in data if key not in ("services", "version", "name") and not key.startswith("x-")]
    lacking += [key for key, value in main.items() if not _is_supported(key, value)]
    if lacking:
        raise Rejected(
            f"{path} sets {some(f'`{key}`' for key in lacking)}, which is not supported in that form."
        )
    found = {
        "docker_image": None if "build" in main or "$" in str(main.get("image")) else main.get("image"),
        "workdir": main.get("working_dir"),
        "network_mode": "no-network" if "network_mode" in main else None,
        "env": _variables(main.get("environment")),
    }
    return {key: value for key, value in found.items() if value}


def _is_supported(key: str, value: Any) -> bool:
    match key:
        case "network_mode":
            return bool(value == "none")
        case "build":
            return any(
                value in (c, {"context": c}, {"context": c, "dockerfile": "Dockerfile"}) for c in _CONTEXTS
            )
        case "command":
            return bool(_IDLE.fullmatch(" ".join(map(str, value)) if isinstance(value, list) else str(value)))
        case "volumes":
            return isinstance(value, list) and all(_LOGS.fullmatch(str(volume)) for volume in value)
        case "deploy":
            return bool(value == {"resources": {"limits": {"cpus": "${CPUS}", "memory": "${MEMORY}"}}})
        case "environment":  # Only a whole ${NAME} is filled in.
            values = map(str, _variables(value).values())
            return isinstance(value, list | dict) and all(
                re.fullmatch(r"[^$]*|\$\{\w+(:-[^$}]*)?\}", v) for v in values
            )
    return key in (*_HARMLESS, "image", "working_dir")


def _variables(given: object) -> dict[str, Any]:
    """Return the variables as a table. A name alone asks for the host's value, if there is one."""
    if isinstance(given, list):
        parts = (str(entry).partition("=") for entry in given)
        given = {name: value if equals else None for name, equals, value in parts}
    return {
        name: f"${{{name}:-}}" if value is None else str(value).lower() if isinstance(value, bool) else value
        for name, value in (given.items() if isinstance(given, dict) else ())
    }
