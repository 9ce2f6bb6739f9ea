"""What a provider's complaint means, and whether to try again."""

import re
from typing import Any

import msgspec

from mobpack_runtime.errors import ModelError

_OVERFLOW = re.compile(
    r"context[ _](length|window)[ _]exceeded|exceed_context_size|maximum context length"
    r"|exceeds? (the )?(available |model's )?context|context size has been exceeded"
    r"|(prompt|input) (is )?too long|input token count.{0,40}exceeds|maximum model length",
    re.IGNORECASE,
)
# Gemini says the last two with 429, and speaks of "billing" even for a passing rate limit.
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance is too low|billing_error"
    r"|credits are depleted|monthly spending cap"
)
# Gemini and xAI answer a wrong key with 400.
_WRONG_KEY = re.compile(r"API key (not valid|expired)|(incorrect|invalid) API key", re.IGNORECASE)

# The `type` of an error with which `web serve --proxy` says that it could not reach the server.
PROXY_NETWORK_ERROR = "mobpack_proxy_network_error"

# An error inside HTTP 200 has a name where others have a status.
_STATUS_BY_NAME = {
    "invalid_request_error": 400,
    "INVALID_ARGUMENT": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "RESOURCE_EXHAUSTED": 429,
}
# Responses has many codes for input that it will never take.
_BAD_INPUT = re.compile(r"invalid_prompt|data_residency_mismatch|\w*(image|policy)\w*")


class Failure(ModelError):
    """One failed attempt. Its text is the server's, so it may hold the key."""

    def __init__(
        self, message: str, code: str = "bad_reply", *, retry: bool = True, status: int = 0
    ) -> None:
        super().__init__(message, code=code)
        self.retry = retry
        self.status = status
        self.wait: float | None = None  # what the server asked for, in seconds
        self.is_outage = False  # even if the server has answered no call yet


def _innermost(document: Any) -> dict[str, Any]:
    if isinstance(document, list) and document:  # Gemini wraps some errors in a list
        document = document[0]
    if not isinstance(document, dict):
        return {"message": document}
    return _innermost(document["error"]) if document.get("error") else document


def failure_from(body: bytes, status: int = 0) -> Failure:
    """Read an error's body, or with no `status` an error inside a stream."""
    text = body.decode(errors="replace")
    try:
        error = _innermost(msgspec.json.decode(body))
    except (ValueError, RecursionError):
        error = {}
    message = str(error.get("message") or error.get("detail") or text).strip()
    if error.get("type") == PROXY_NETWORK_ERROR:
        is_blocked = error.get("code") == "blocked"
        return Failure(message, "blocked" if is_blocked else "network_error", retry=not is_blocked)
    names = [str(error.get(field)) for field in ("code", "status", "type")]
    if status:
        message = f"HTTP {status}: {message or 'no reason given'}"
    else:
        status = _status_named_by(names)

    clues = " ".join([*names, message])
    code = _code_of(status, clues)
    retry = code in ("rate_limited", "provider_error")
    failure = Failure(message, code, retry=retry, status=status)
    if delay := re.search(r'"retryDelay":\s*"(\d{1,9}(?:\.\d+)?)s"', text):  # Gemini's Retry-After
        failure.wait = float(delay[1])
    return failure


def _status_named_by(names: list[str]) -> int:
    given = [int(name) for name in names if re.fullmatch(r"[45]\d\d", name)]
    given += [_STATUS_BY_NAME[name] for name in names if name in _STATUS_BY_NAME]
    if given:
        return given[0]
    return 400 if _BAD_INPUT.fullmatch(names[0][:100]) else 500


def _code_of(status: int, clues: str) -> str:
    if status == 402 or _NO_CREDIT.search(clues):
        return "out_of_credit"
    if status == 429:
        return "rate_limited"
    if status == 413 or _OVERFLOW.search(clues):  # llama.cpp may call an overflow 500
        return "context_overflow"
    if status in (401, 403) or _WRONG_KEY.search(clues):
        return "unauthorized"
    if status in (408, 409) or status >= 500:
        return "provider_error"
    return "bad_request"


def asked_wait(milliseconds: str | None, retry_after: str | None, now: float) -> float | None:
    """Seconds to wait by the headers `retry-after-ms` and `Retry-After`, if either can be read."""
    for value, unit in (milliseconds, 0.001), (retry_after, 1.0):
        if value and re.fullmatch(r"\s*\d+(\.\d+)?\s*", value):
            return float(value) * unit
    if not retry_after:
        return None
    from email.utils import parsedate_to_datetime  # slow to import, and seldom needed

    try:
        return max(parsedate_to_datetime(retry_after).timestamp() - now, 0.0)
    except (ValueError, OverflowError):
        return None
