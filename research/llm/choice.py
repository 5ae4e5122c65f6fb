"""Which model a flow uses, if any."""

import os

from research.errors import UsageError
from research.spec.project import Project
from research.spec.settings import ModelSettings

NO_MODEL = "none"
ROUTER = "https://router.tangle.tools/v1"
ROUTER_KEY = "TANGLE_API_KEY"
ROUTER_MODEL = "anthropic/claude-sonnet-4"


def chosen_model(project: Project, *, key_is_enough: bool = False) -> ModelSettings | None:
    """Return the configured model, if any. The router's key alone selects one only if `key_is_enough`."""
    settings = project.model
    if settings.name and settings.name.lower() == NO_MODEL:
        return None
    has_router = bool(os.environ.get(ROUTER_KEY, "").strip()) and settings.api_key_env in (None, ROUTER_KEY)
    if settings.name:
        is_anthropics = settings.api == "anthropic" or (
            settings.name.lower().startswith("claude-") and os.environ.get("ANTHROPIC_BASE_URL")
        )
        by_default = not (settings.base_url or os.environ.get("OPENAI_BASE_URL") or is_anthropics)
    elif settings.base_url not in (None, ROUTER):
        raise UsageError(
            f"Name the model to use at {settings.base_url}: pass --model, or set `name` in [model]."
        )
    elif not (by_default := key_is_enough) or not has_router:
        return None
    if has_router and (by_default or settings.base_url == ROUTER):
        routed = {"name": settings.name or ROUTER_MODEL, "base_url": ROUTER, "api_key_env": ROUTER_KEY}
        return settings.model_copy(update=routed | {"api": "openai"})
    return settings
