"""Inputs that a person typed as text, given the types that the team declares."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from mobpack_runtime.schemas import misfit_count, validator_of

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

YES_OR_NO = {"y": True, "yes": True, "n": False, "no": False}


def typed_params(schema: dict[str, Any] | None, texts: Mapping[str, str]) -> dict[str, Any]:
    """Each value is read as JSON or kept as text, whichever the schema takes.

    Where it takes both, JSON wins, but for a bare number whose digits would change.
    """
    readings = {name: _readings(text) for name, text in texts.items()}
    values = {name: candidates[0] for name, candidates in readings.items()}
    if schema is None:
        return values
    for name, candidates in readings.items():
        values[name] = min(
            candidates, key=lambda value: misfit_count(schema, values | {name: value})
        )
    return values


def typed_value(validator: "Validator", text: str) -> Any:
    """One value, read as each of `typed_params` is."""
    return min(_readings(text), key=lambda value: sum(1 for _ in validator.iter_errors(value)))


def typed_answer(schema: dict[str, Any] | None, text: str) -> object:
    """What `text` means as the whole answer to a question."""
    if schema is None:
        return text
    if schema.get("type") == "boolean" and text.lower() in YES_OR_NO:
        return YES_OR_NO[text.lower()]
    return typed_value(validator_of(schema), text)


def _readings(text: str) -> list[Any]:
    """The likelier comes first."""
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return [text]
    if type(value) in (int, float) and msgspec.json.encode(value).decode() != text:
        return [text, value]
    return [value, text]
