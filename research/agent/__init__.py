"""A small agent runtime: one flat loop, in which every request can be inspected."""

from research.agent.agent import Agent
from research.agent.context import ContextWindow
from research.agent.conversation import ConversationMemory
from research.agent.errors import ModelError, ToolError
from research.agent.hooks import Hooks
from research.agent.memory import PersistentMemory
from research.agent.messages import Message, Reply, ToolCall, ToolResult, Usage
from research.agent.meters import Meter
from research.agent.model import Model
from research.agent.results import Event, RunResult, Turn
from research.agent.router import Router
from research.agent.tools import Tool, tool

__all__ = [
    "Agent",
    "ContextWindow",
    "ConversationMemory",
    "Event",
    "Hooks",
    "Message",
    "Meter",
    "Model",
    "ModelError",
    "PersistentMemory",
    "Reply",
    "Router",
    "RunResult",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "Turn",
    "Usage",
    "tool",
]
