"""Inputs that a person typed as text, given the types that the team declares."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from mobpack_runtime.schemas import misfit_count

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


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


def _readings(text: str) -> list[Any]:
    """The likelier comes first."""
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return [text]
    if type(value) in (int, float) and msgspec.json.encode(value).decode() != text:
        return [text, value]
    return [value, text]
