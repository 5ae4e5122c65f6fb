"""The `[model]`, `[budget]` and `[prices]` tables of `research.toml`."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, model_validator

from research.spec.fields import Name, Seconds, Section, Variable, folded
from research.spec.hypothesis import Count
from research.spec.option import Option


def _dollars(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number of dollars")
    return value.strip().removeprefix("$") if isinstance(value, str) else value


def _endpoint(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('must be an address such as "http://localhost:11434/v1"')
    if parts.username or parts.password or parts.query:
        raise ValueError("cannot hold a password or a query; name the key's variable in apiKeyEnv")
    return url.rstrip("/")


def _whole(value: object) -> object:
    """Turn a whole float into an integer, since TOML reads 5e6 as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _period(value: object) -> object:
    word = folded(value)
    return {"daily": "day", "weekly": "week", "monthly": "month"}.get(str(word), word)


Dollars = Annotated[float, BeforeValidator(_dollars), Field(ge=0, le=1e9)]
Whole = Annotated[StrictInt, Field(ge=0, le=10**15), BeforeValidator(_whole)]
Endpoint = Annotated[Name, AfterValidator(_endpoint)]


class ModelSettings(Section):
    name: Annotated[
        Name | None, Option("The model's name, or none. By default, the one in research.toml.")
    ] = None
    base_url: Annotated[
        Endpoint | None, Option("The model's endpoint, such as http://localhost:11434/v1.", "URL")
    ] = None
    api: Annotated[Literal["openai", "anthropic"], BeforeValidator(folded)] | None = None
    api_key_env: Annotated[
        Variable | None, Option("The name of the variable that holds the endpoint's key.", "VARIABLE")
    ] = None
    temperature: Annotated[
        Annotated[float, Field(ge=0, le=2)] | None, Option("The model's sampling temperature.", "T")
    ] = None
    max_output_tokens: Count = 8192
    context_tokens: Count = 100_000
    max_turns: Annotated[Count, Field(le=200)] = 12
    timeout: Seconds = 300.0
    lenses: Annotated[dict[Name, Name], Field(min_length=1, max_length=16)] | None = None
    explain: StrictBool = True

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        data = {"name": data} if isinstance(data, str) else data
        if isinstance(data, dict):
            if data.keys() & {"key", "api_key", "apiKey"}:
                raise ValueError("a key does not belong in a file; name its variable in apiKeyEnv")
            return {{"endpoint": "base_url", "model": "name"}.get(key, key): v for key, v in data.items()}
        return data


class BudgetLimits(Section):
    usd: Dollars | None = None
    tokens: Whole | None = None
    runs: Whole | None = None
    time: Seconds | None = None
    period: Annotated[Literal["day", "week", "month", "total"], BeforeValidator(_period)] = "total"
    run_usd: Dollars | None = None
    """The most that one sandbox run is expected to report as `cost_usd`."""
    ledger: Name | None = None


class Price(Section):
    """A model's price, in dollars for a million tokens."""

    input: Dollars
    output: Dollars
