"""The tool policy: which calls are forbidden lookups."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from research._util.allowlist import AllowList
from research.bench.audit import catalog
from research.bench.audit.scan import ParsedPolicy
from research.errors import UsageError

if TYPE_CHECKING:
    from research.bench.audit.watch import Scanner, Watch
    from research.bench.spec import Policy

_ENDINGS = ("com", "org", "net", "io", "co", "ai", "dev", "edu", "gov")


class Rules:
    """A policy's rules, which attempts and threads can share. `network` lists the spec's allowed hosts."""

    def __init__(self, policy: "Policy", network: Iterable[str] = ()) -> None:
        self._commands = [_words(command) for command in policy.forbid]
        forbidden: dict[str, list[list[str]]] = {}
        for program, *rest in self._commands:
            forbidden.setdefault(catalog.program(program), []).append(rest)
        self.policy = ParsedPolicy(frozenset(map(_rule, policy.allow)), forbidden, AllowList(network))

    def watch(self, left: Iterable[tuple[str, bytes]] = ()) -> "Watch":
        """Return a checker for one attempt, which remembers the scripts that earlier calls wrote."""
        from research.bench.audit.watch import Watch  # The parsers load only when there is a call to read.

        return Watch(self._scanner, left)

    @cached_property
    def _scanner(self) -> "Scanner":
        from research.bench.audit.watch import Scanner

        return Scanner(self.policy)

    def denied_for_claude(self) -> tuple[str, ...]:
        """Return patterns for Claude Code's `--disallowedTools`.

        These can have no exceptions, so they leave out what would also stop loopback or a listed host.
        """
        listed = [pattern.host for pattern in self.policy.hosts.patterns]
        endings = [end for end in _ENDINGS if not any(host.endswith(f".{end}") for host in listed)]
        packages = sorted({s for name in catalog.DATA_PACKAGES for s in (name, name.replace("-", "_"))})
        prefixes = {
            catalog.NPM: [
                f"{tool} {verb}" for tool, verbs in catalog.NPM_INSTALLS.items() for verb in sorted(verbs)
            ],
            catalog.DATASETS: [
                *sorted(catalog.DATA_PROGRAMS),
                *(f"{pip} install {name}" for pip in ("pip", "pip3") for name in packages),
            ],
            # A comma or a bracket would end the pattern, and a star would match more than the audit does.
            catalog.FORBID: [
                line for line in map(" ".join, self._commands) if not re.search(r"[(),*]", line)
            ],
        }
        patterns = {rule: [f"Bash({prefix} *)" for prefix in found] for rule, found in prefixes.items()}
        patterns[catalog.WEB] = ["WebSearch"] if listed else ["WebSearch", "WebFetch"]
        patterns[catalog.DOWNLOAD] = [
            f"Bash({program} *https://*.{end}{path})"
            for program in ("curl", "wget", "git clone")
            for end in endings
            for path in ("", "/*")
        ]
        return tuple(p for rule, found in patterns.items() if rule not in self.policy.lifted for p in found)


def _rule(name: str) -> str:
    if (rule := re.sub(r"[\s_]+", "-", name.strip().lower())) not in catalog.LIFTABLE:
        raise UsageError(
            f"policy.allow: there is no rule {name[:80]!r}. Give any of {', '.join(catalog.LIFTABLE)}."
        )
    return rule


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    if not words or not posixpath.basename(words[0]):
        raise UsageError(
            f"policy.forbid: {command[:80]!r} is not a command. Write its first words, as in `git log`."
        )
    return words
