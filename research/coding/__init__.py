"""Claude Code and Codex, run inside a sandbox. docs/reference/coding-agents.md describes them for users."""

from research.coding.agent import CodingAgent
from research.coding.locator import NAMES, locate
from research.coding.procedure import read
from research.coding.transcript import Transcript, TranscriptStep

__all__ = ["NAMES", "CodingAgent", "Transcript", "TranscriptStep", "locate", "read"]
