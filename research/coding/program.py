"""What differs from one coding agent to the next."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from research.agent.endpoint import Api
from research.coding.agent import CodingAgent, CodingSettings
from research.coding.events import Event
from research.coding.transcript import Transcript


class AgentProgram(ABC):
    name: ClassVar[str]
    executable: ClassVar[str]
    package: ClassVar[str]
    """The name of the program's package on npm."""
    api: ClassVar[Api]
    credentials: ClassVar[tuple[str, ...]]
    """The variables that may hold its credential. The first that is set is used."""
    certificates_variable: ClassVar[str]
    records: ClassVar[str | None] = None
    """A script that prints, as JSON lines, what the program keeps in files and leaves out of its stream."""

    @abstractmethod
    def check(self, settings: CodingSettings) -> None:
        """Raise `UsageError` for a setting that it would not honour."""

    @abstractmethod
    def env(self, settings: CodingSettings) -> dict[str, str]: ...

    @abstractmethod
    def arguments(self, agent: CodingAgent, max_usd: float | None) -> list[str]: ...

    def stdin(self, prompt: str) -> str:
        return prompt

    @abstractmethod
    def transcript(
        self, settings: CodingSettings, stream: Sequence[Event], records: Sequence[Event]
    ) -> Transcript: ...
