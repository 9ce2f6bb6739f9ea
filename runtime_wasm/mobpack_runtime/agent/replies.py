"""Reading a value out of a model's reply."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec

from mobpack_runtime.errors import ModelError
from mobpack_runtime.schemas import schema_errors
from mobpack_runtime.store.journal import check_depth

_FENCE = "```"
_OBJECT_START = re.compile(r"\{\s*[\"']")
_OBJECT_OR_ARRAY_START = re.compile(r"\{\s*[\"']|\[\s*(?:[]\[{\"'\d-]|true|false|null)")
_decode_prefix = json.JSONDecoder().raw_decode


def parse_json_reply(text: str) -> Any:
    """The reply as JSON, or else its first fenced block. Raises ModelError.

    Stored replies are read with this, so only `schema_mismatch` may be stricter.
    """
    fenced = text.partition(_FENCE)[2].partition("\n")[2].partition(_FENCE)[0]
    for candidate in text, fenced:
        try:
            value = msgspec.json.decode(candidate)
            check_depth(value)
            return value
        except (msgspec.DecodeError, RecursionError):
            continue
    raise ModelError(f"the reply is not JSON: {text[:80]!r}", code="invalid_json")


def schema_mismatch(text: str, schema: dict[str, Any]) -> str:
    """What to ask the model to mend, or nothing.

    Under the empty schema, words that are no JSON are left to the step's own retries.
    """
    try:
        value = parse_json_reply(text)
    except ModelError as error:
        return str(error) if schema or not text.strip() else ""
    if _has_rival(text, value):
        return "the reply holds more than one JSON value, and they differ"
    return "; ".join(schema_errors(schema, value)) if schema else ""


def _has_rival(text: str, value: object) -> bool:
    """Whether the words round a fenced value offer another, even a malformed one."""
    if _FENCE not in text or _canonical(text) is not None:
        return False
    before, _, rest = text.partition(_FENCE)
    label, _, rest = rest.partition("\n")
    prose = "\n".join([before, label, rest.partition(_FENCE)[2]])
    wanted = msgspec.json.encode(value, order="sorted")
    # Beside an object, "[1]" is more likely a footnote than an answer.
    start = _OBJECT_OR_ARRAY_START if isinstance(value, list) else _OBJECT_START
    words: list[str] = []
    done = 0
    while found := start.search(prose, done):
        words.append(prose[done : found.start()])
        try:
            _, done = _decode_prefix(prose, found.start())
        except (ValueError, RecursionError):
            return True
        if _canonical(prose[found.start() : done]) != wanted:
            return True
    words.append(prose[done:])
    parts = "\n".join(words).replace(_FENCE, "\n").splitlines()
    return any(_canonical(part) not in (None, wanted) for part in parts)


def _canonical(text: str) -> bytes | None:
    """JSON in a form that is the same for equal values, or None for other text."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.encode(msgspec.json.decode(text), order="sorted")
    return None
