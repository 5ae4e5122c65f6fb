"""What each failure of an endpoint means: its kind, its fix, and whether to ask again."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from research.agent.endpoint import Endpoint
from research.agent.errors import ModelError

PAUSE_SECONDS = 1.0
"""The wait before a retry, when the server names no time."""
MAX_RETRY_AFTER_SECONDS = 60
_STATUS_OF_TYPE = {"rate_limit_error": 429, "authentication_error": 401, "invalid_request_error": 400}


def of_status(endpoint: Endpoint, status: int, body: str, headers: Mapping[str, str]) -> ModelError:
    said = _said(endpoint, body)
    start = f"{endpoint} answered {status}" + (f": {said}." if said else ".")
    if 300 <= status < 400:
        target = endpoint.quote(headers.get("location", "another address").partition("?")[0])
        return ModelError(
            f"{endpoint} redirects to {target}. Redirects are not followed: fix base_url.", "request"
        )
    if status in (401, 403):
        fix = "Check the key in" if endpoint.key else "No key was sent. Give one in"
        return ModelError(f"{start} {fix} {endpoint.key_env or 'api_key or through api_key_env'}.", "auth")
    if status == 402 or "insufficient_quota" in body:
        return ModelError(f"{start} Add credit to the account.", "auth")
    if status == 404:
        return ModelError(
            f"{start} Check the model's name, and base_url, which usually ends in /v1.", "request"
        )
    if status not in (408, 429) and status < 500:
        return ModelError(f"{start} Change the request or the model's settings.", "request")
    pause: float | None = _retry_after(headers)
    fix = "Try later, or send fewer requests at once." if status == 429 else "Try later."
    if pause and pause > MAX_RETRY_AFTER_SECONDS:
        fix = f"It asks for a wait of {pause:,.0f} s, over the limit of {MAX_RETRY_AFTER_SECONDS} s. {fix}"
        pause = None
    return ModelError(f"{start} {fix}", "rate-limited" if status == 429 else "server", retry_after=pause)


def in_reply(endpoint: Endpoint, reply: dict[str, Any]) -> ModelError:
    """Return the error that a reply reports after the status 200, as in a stream."""
    error = reply["error"] if isinstance(reply["error"], dict) else {}
    status = error.get("code")
    if not (isinstance(status, int) and 400 <= status < 600):
        status = _STATUS_OF_TYPE.get(str(error.get("type")), 500)
    return of_status(endpoint, status, json.dumps(reply), {})


def unreachable(endpoint: Endpoint, error: Exception) -> ModelError:
    cause = endpoint.quote(str(error)) or "no answer"
    fix = "Check the address, and that the server is running."
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        fix = "Check the address. To trust a private authority, set SSL_CERT_FILE to its certificate."
    return ModelError(
        f"Cannot connect to {endpoint} ({cause}). {fix}", "unreachable", retry_after=PAUSE_SECONDS
    )


def timed_out(endpoint: Endpoint, seconds: float) -> ModelError:
    message = f"{endpoint} gave no whole reply within {seconds:g} s. Raise the model's timeout, or try later."
    return ModelError(message, "timeout", retry_after=0)


def broke_off(endpoint: Endpoint, cause: str) -> ModelError:
    said = endpoint.quote(cause) or "connection lost"
    message = f"The reply from {endpoint} broke off ({said}). Try later."
    return ModelError(message, "server", retry_after=PAUSE_SECONDS)


def too_large(endpoint: Endpoint, mib: int) -> ModelError:
    return ModelError(f"The reply from {endpoint} is over the limit of {mib} MiB. Check base_url.", "invalid")


def not_the_api(endpoint: Endpoint, body: str) -> ModelError:
    if not body.strip():
        return ModelError(f"{endpoint} sent an empty reply. Try later.", "empty", retry_after=PAUSE_SECONDS)
    return ModelError(
        f"The reply from {endpoint} does not fit the {endpoint.api} API: {_said(endpoint, body)}. "
        "Check api and base_url, which usually ends in /v1.",
        "invalid",
        retry_after=PAUSE_SECONDS,
    )


def _said(endpoint: Endpoint, body: str) -> str:
    if body.lstrip().startswith("<"):
        title = re.search(r"<title>([^<]*)", body, re.IGNORECASE)
        return "an HTML page" + (f' titled "{endpoint.quote(title[1])}"' if title else "")
    with suppress(ValueError, RecursionError):
        value = json.loads(body)
        for key in ("error", "detail", "message"):
            if isinstance(value, dict) and value.get(key):
                value = value[key]
        body = value if isinstance(value, str) else json.dumps(value)
    return endpoint.quote(body).rstrip(".")


def _retry_after(headers: Mapping[str, str]) -> float:
    text = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    if not (then := _date(text)):
        return PAUSE_SECONDS
    now = _date(headers.get("date", "")) or datetime.now(UTC)  # The server's clock, in case ours differs.
    return max(0.0, (then - now).total_seconds())


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
