"""Claude Code and Codex, run inside a sandbox. docs/coding-agents.md describes them for users."""

from research.coding.agent import CodingAgent
from research.coding.locating import NAMES, locate
from research.coding.procedure import read
from research.coding.transcript import Step, Tokens, Transcript

__all__ = ["NAMES", "CodingAgent", "Step", "Tokens", "Transcript", "locate", "read"]
