"""Ready-made tools. An agent has none of them unless you pass them."""

from research.agent.toolbox.arithmetic import calculator
from research.agent.toolbox.commands import sandbox_tools
from research.agent.toolbox.fetch import fetch_url
from research.agent.toolbox.files import file_tools
from research.agent.toolbox.folder_sandbox import FolderSandbox, open_sandbox
from research.agent.toolbox.measures import convert_units, current_time
from research.agent.toolbox.search import web_search

__all__ = [
    "FolderSandbox",
    "calculator",
    "convert_units",
    "current_time",
    "fetch_url",
    "file_tools",
    "open_sandbox",
    "sandbox_tools",
    "web_search",
]
