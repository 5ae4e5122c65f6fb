"""The model that a project has configured. Every request to it is charged to the ledger."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from research._util.masker import Masker
from research.agent import Agent, ContextWindow, Hooks, Message, Model, ModelError, Tool
from research.agent.context import ContextOverflow
from research.agent.endpoint import SECRET_CHARS
from research.agent.errors import Fix
from research.budget.account import Account
from research.llm.choice import ROUTER_KEY
from research.spec.settings import ModelSettings

_KEYS = (ROUTER_KEY, "OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_MODEL_SETTINGS = {"base_url", "api", "api_key_env", "temperature", "max_output_tokens", "timeout"}
_AMPLE_CONTEXT = 40_000
_FIXES_IN_TOML = {
    Fix.LENGTH: "Raise maxOutputTokens in [model].",
    Fix.TURNS: "Raise maxTurns in [model].",
    Fix.SCHEMA: "Use a stronger model.",
    Fix.TOOL: "Use a stronger model.",
    Fix.REQUEST: "Use another model.",
}
"""The agent runtime's fixes, reworded for a user who can change only research.toml."""
M = TypeVar("M", bound=BaseModel)


def masker(settings: ModelSettings, secrets: Iterable[str] = ()) -> Masker:
    """Return a masker for secrets and API keys. A short key, such as a local server's dummy, is left alone."""
    keys = [key for key in (*_KEYS, settings.api_key_env) if key and len(os.getenv(key, "")) >= SECRET_CHARS]
    return Masker({name: value for name in (*secrets, *keys) if (value := os.environ.get(name))})


@dataclass(frozen=True)
class Adviser:
    """An adviser asks the model for one structured answer. No secret reaches the model, not even from a file."""

    settings: ModelSettings
    account: Account
    secrets: Sequence[str] = ()

    @property
    def name(self) -> str:
        return str(self.settings.name)

    def room(self, most: int) -> int:
        """Scale down `most`, a size that suits an ample context window, to suit the configured window."""
        return max(1, min(most, most * self.settings.context_tokens // _AMPLE_CONTEXT))

    def agent(self, system: str, tools: Sequence[Tool[..., Any]] = ()) -> Agent:
        mask = masker(self.settings, self.secrets)

        def masked(messages: list[Message], _tools: object) -> list[Message]:
            return [m | {"content": mask.text(m["content"])} if m.get("content") else m for m in messages]

        return Agent(
            name=self.name,
            model=Model(self.name, meter=self.account, **self.settings.model_dump(include=_MODEL_SETTINGS)),
            system=system,
            tools=tools,
            context=ContextWindow(
                self.settings.context_tokens + self.settings.max_output_tokens,
                reserved_output=self.settings.max_output_tokens,
            ),
            hooks=Hooks(before_llm_call=masked),
            max_turns=self.settings.max_turns,
        )

    def ask(self, system: str, prompt: str, output: type[M], tools: Sequence[Tool[..., Any]] = ()) -> M:
        try:
            result = self.agent(system, tools).run_sync(prompt, output=output)
        except ContextOverflow:
            tokens = f"{self.settings.context_tokens:,} tokens"
            raise ModelError(
                f"What {self.name} must read is over {tokens}. Raise contextTokens in [model]."
            ) from None
        except ModelError as error:
            if error.fix:
                error.args = (str(error).replace(error.fix, _FIXES_IN_TOML[error.fix]),)
            raise
        return result.output
