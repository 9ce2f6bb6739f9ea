"""From a file's bytes to plain data, and from plain data to types.

A function here that cannot give a result reports why and returns None.
"""

import json
import math
import re
import tomllib
import unicodedata
from typing import Any, TypeVar

import msgspec

from mobpack_runtime.limits.definitions import MAX_NESTING
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.layout import is_toml_file
from mobpack_signing.untrusted_toml import has_long_key

T = TypeVar("T")

_TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep; flatten it"
_SURROGATE = "[\ud800-\udfff]"


def read_text(data: bytes, at: Location, report: Report) -> str | None:
    """The same text, whatever line ends and form of accents it was saved with."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        report.error("invalid_encoding", at, f"line {line} is not UTF-8; save the file as UTF-8")
        return None
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def read_document(path: str, data: bytes, report: Report) -> dict[str, Any] | None:
    """The top-level table of a `.toml` or `.lock` file, or of any other file as JSON."""
    text = read_text(data, (path,), report)
    if text is None:
        return None
    report.texts[path] = text
    return (parse_toml if is_toml_file(path) else parse_json)(text, (path,), report)


def parse_toml(text: str, at: Location, report: Report) -> dict[str, Any] | None:
    try:
        if has_long_key(text, MAX_NESTING):
            raise RecursionError
        return plain_table(tomllib.loads(text), at, report)
    except RecursionError:
        report.error("too_deep", at, _TOO_DEEP)
    except ValueError as error:
        escape = "Unescaped '\\'" in str(error) or "hex value" in str(error)
        remedy = "; write a path with / or put it in single quotes" if escape else ""
        remedy = remedy or _lookalike(text, str(error))
        report.error("invalid_syntax", at, f"is not valid TOML: {error}{remedy}")
    return None


def _lookalike(text: str, error: str) -> str:
    """Names a character that came with pasted text and looks like a space or a quote."""
    if not (place := re.search(r"line (\d+), column (\d+)\)$", error)):
        return ""
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    if found.isascii():
        return ""
    import unicodedata

    return f"; {unicodedata.name(found, ascii(found))} stands there, so retype that character"


def parse_json(text: str, at: Location, report: Report) -> dict[str, Any] | None:
    try:
        return plain_table(json.loads(text, object_pairs_hook=_without_repeats), at, report)
    except RecursionError:
        report.error("too_deep", at, _TOO_DEEP)
    except ValueError as error:
        report.error("invalid_syntax", at, f"is not valid JSON: {error}")
    return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {quote(key)} appears twice in one object; remove one")
        table[key] = value
    return table


def plain_table(document: object, at: Location, report: Report) -> dict[str, Any] | None:
    """`document`, if it is a table of limited depth that JSON can hold."""
    if not isinstance(document, dict):
        report.error("invalid_type", at, "must hold one object, written {...}")
        return None
    sound = True
    pending: list[tuple[Location, Any]] = [(at, document)]
    while pending:
        where, container = pending.pop()
        if len(where) - len(at) >= MAX_NESTING:
            report.error("too_deep", where[: len(at) + 4], _TOO_DEEP)
            return None
        keyed = isinstance(container, dict)
        for key, value in container.items() if keyed else enumerate(container):
            if keyed and (not isinstance(key, str) or _fault(key)):
                report.error("invalid_value", where, f"the key {key!a} is not valid text")
                sound = False
            elif isinstance(value, dict | list | tuple):
                pending.append(((*where, key), value))
            elif fault := _fault(value):
                report.error("invalid_value", (*where, key), fault)
                sound = False
    return document if sound else None


def _fault(value: object) -> str | None:
    if isinstance(value, str):
        whole = value.isascii() or not re.search(_SURROGATE, value)
        return None if whole else "holds half of a surrogate pair; write the whole character"
    if isinstance(value, int):
        return None if -(2**63) <= value < 2**64 else "is too large; use a 64-bit number"
    if isinstance(value, float):
        return None if math.isfinite(value) else "must be a finite number"
    if value is None:
        return None
    return f"is a {type(value).__name__}, which JSON cannot hold; put it in quotes"


def convert(table: dict[str, Any], kind: type[T], at: Location, report: Report) -> T:
    """`table` as a `kind`. What does not fit is reported and replaced, so checks can go on."""
    if not report.thorough:
        try:
            return msgspec.convert(table, kind)
        except msgspec.ValidationError:
            pass  # msgspec names only the first fault
    from mobpack_runtime.team.definition.shapes import repair

    return msgspec.convert(repair(table, kind, at, report), kind)


def read_as(path: str, data: bytes, kind: type[T], report: Report) -> T | None:
    table = read_document(path, data, report)
    return None if table is None else convert(table, kind, (path,), report)
