"""Inputs that a person typed as text, given the types that the team declares."""

from collections.abc import Mapping
from typing import Any

import msgspec

from mobpack_runtime.schemas import misfit_count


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


def _readings(text: str) -> list[Any]:
    """The likelier comes first."""
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return [text]
    if type(value) in (int, float) and msgspec.json.encode(value).decode() != text:
        return [text, value]
    return [value, text]
