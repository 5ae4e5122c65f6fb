"""Tools to give an agent. It has none of them unless you pass it."""

from research.agent.toolbox.files import file_tools

__all__ = ["file_tools"]
