"""Reading a value out of a model's reply."""

from typing import Any

import msgspec

from mobpack_runtime.errors import ModelError
from mobpack_runtime.schemas import schema_errors
from mobpack_runtime.store.journal import check_depth


def parse_json_reply(text: str) -> Any:
    """The reply as JSON, or else its first fenced block. Raises ModelError."""
    fenced = text.partition("```")[2].partition("\n")[2].partition("```")[0]
    for candidate in text, fenced:
        try:
            value = msgspec.json.decode(candidate)
            check_depth(value)
            return value
        except (msgspec.DecodeError, RecursionError):
            continue
    raise ModelError(f"the reply is not JSON: {text[:80]!r}", code="invalid_json")


def schema_mismatch(text: str, schema: dict[str, Any]) -> str:
    """What is wrong with the reply, or nothing."""
    try:
        return "; ".join(schema_errors(schema, parse_json_reply(text)))
    except ModelError as error:
        return str(error)
