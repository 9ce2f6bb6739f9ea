"""How an interface finds its own words for what to do about an error."""

from collections.abc import Callable, Mapping
from typing import Any

from mobpack_signing.errors import MobpackError

Facts = Mapping[str, Any]
# By the error's `case`, or by its code if it has none.
RemedyTable = Mapping[str, str | Callable[[Facts], str]]


def remedy_in(table: RemedyTable, error: MobpackError) -> str:
    """Empty if the table has none."""
    remedy = table.get(str(error.facts.get("case", error.code)), "")
    if isinstance(remedy, str):
        return remedy
    try:
        return remedy(error.facts)
    except (KeyError, TypeError):  # a server or a host of another version sends other facts
        return ""


def with_remedy(table: RemedyTable, error: MobpackError) -> str:
    """The error's message, and then the remedy."""
    message = str(error)
    remedy = remedy_in(table, error)
    if not remedy:
        return message
    if "\n" in message:
        return f"{message}\n{remedy}"
    return f"{message.removesuffix('.')}. {remedy}"
