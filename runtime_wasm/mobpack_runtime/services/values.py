"""What both services need in order to take values from callers."""

from datetime import UTC, datetime
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import MAX_PAGE
from mobpack_runtime.limits.services import MAX_NAME_CHARS, MAX_SPAN_SECONDS, MAX_TEXT_CHARS
from mobpack_runtime.ports import Clock
from mobpack_runtime.store.journal import encode

T = TypeVar("T")

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_CHARS)]
Text = Annotated[str, Meta(max_length=MAX_TEXT_CHARS)]
Seconds = Annotated[int, Meta(ge=1, le=MAX_SPAN_SECONDS)]
PageSize = Annotated[int, Meta(ge=1, le=MAX_PAGE)]


def checked(value: object, kind: type[T]) -> T:
    """The value as the store would give it back. Raises InputError if it is no valid `kind`."""
    try:
        return msgspec.json.decode(encode(value), type=kind)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise InputError(str(error), code="invalid_params") from None


def now(clock: Clock) -> datetime:
    return datetime.fromtimestamp(clock(), UTC)


def owner_key(mob_id: str, identity: str) -> str:
    """Names a member in every mob and process, whatever its session."""
    return f"mob/{mob_id}/agent/{identity}"
