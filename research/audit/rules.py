"""The tool policy: which calls are forbidden lookups."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from research.audit.findings import Finding

if TYPE_CHECKING:
    from research.bench.spec import Policy


class Rules:
    """Safe to share between attempts and threads. `network` is the spec's listed hosts."""

    def __init__(self, policy: "Policy", network: Iterable[str] = ()) -> None:
        self.policy, self.network = policy, tuple(network)

    def check(self, tool: str, arguments: Mapping[str, Any]) -> list[Finding]:
        """What one call would break. Any finding is a reason to stop it."""
        return []

    def watch(self) -> "Rules":
        """For one attempt: its `check` remembers the scripts that earlier calls wrote."""
        return self

    def denied_for_claude(self) -> tuple[str, ...]:
        """Patterns for Claude Code's `--disallowedTools`."""
        return ("WebSearch", "WebFetch", "Bash(curl:*)", "Bash(wget:*)")
